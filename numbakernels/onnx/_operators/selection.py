"""The operators whose result's shape depends on their input's values. They run on real arrays."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._backends import host
from ..._operations.suppression import SuppressionArguments


def _unique(x: np.ndarray, axis: int | None = None, sorted: int = 1) -> tuple[np.ndarray, ...]:
    values, firsts, inverse, counts = np.unique(x, True, True, True, axis)
    order = np.arange(len(firsts)) if sorted else np.argsort(firsts)
    return np.take(values, order, axis), firsts[order], np.argsort(order)[inverse.ravel()], counts[order]


def _non_max_suppression(
    boxes: np.ndarray,
    scores: np.ndarray,
    most: Any = None,
    most_overlap: Any = None,
    least_score: Any = None,
    center_point_box: int = 0,
) -> np.ndarray:
    if scores.ndim != 3 or boxes.shape != (len(scores), scores.shape[2], 4):
        raise ValueError("boxes must be (images, boxes, 4), and scores (images, classes, boxes).")
    if not 0 <= (overlap := 0.0 if most_overlap is None else most_overlap.item()) <= 1:
        raise ValueError(f"iou_threshold must lie from 0 to 1, got {overlap}.")
    first, second = np.split(np.ascontiguousarray(boxes.transpose(0, 2, 1)), 2, 1)
    ends = (first - second / 2, first + second / 2) if center_point_box else (first, second)
    corners = np.concatenate([np.minimum(*ends), np.maximum(*ends)], 1)
    limits = 0 if most is None else max(most.item(), 0), overlap, None if least_score is None else least_score.item()
    picks = host.run(SuppressionArguments, limits, {"corners": corners, "scores": scores}, None)
    images, labels, _ = places = np.nonzero(picks >= 0)
    return np.stack([images, labels, picks[places]], 1)


OPERATORS: dict[str, Callable[..., Any]] = {
    "NonZero": lambda x: np.argwhere(x).T,
    "Compress": lambda x, condition, axis=None: np.compress(condition, x, axis),
    "Unique": _unique,
    "NonMaxSuppression": _non_max_suppression,
}
