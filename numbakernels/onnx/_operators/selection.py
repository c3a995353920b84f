"""The operators whose result's shape depends on their input's values. They can run on constants only."""

from collections.abc import Callable
from typing import Any

import numpy as np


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
    first, second = np.split(boxes, 2, -1)
    corners = (first - second / 2, first + second / 2) if center_point_box else (first, second)
    lows, highs = np.minimum(*corners), np.maximum(*corners)
    areas, selected = (highs - lows).prod(-1), []
    for image, label in np.ndindex(scores.shape[:2]):
        left = np.argsort(-scores[image, label], stable=True)
        left = left if least_score is None else left[scores[image, label, left] > least_score]
        for _ in range(0 if most is None else most.item()):
            if not left.size:
                break
            best, others = (image, left[0]), (image, left[1:])
            selected.append((image, label, left[0]))
            shared = (np.minimum(highs[best], highs[others]) - np.maximum(lows[best], lows[others])).clip(0).prod(-1)
            overlaps = shared / (areas[best] + areas[others] - shared)
            left = left[1:][~(overlaps > (0 if most_overlap is None else most_overlap))]
    return np.array(selected, np.int64).reshape(-1, 3)


OPERATORS: dict[str, Callable[..., Any]] = {
    "NonZero": lambda x: np.argwhere(x).T,
    "Compress": lambda x, condition, axis=None: np.compress(condition, x, axis),
    "Unique": _unique,
    "NonMaxSuppression": _non_max_suppression,
}
