"""Losses."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._operations.arguments import one_of
from ..._graph.numpy_steps import numpy_step
from . import normalisation


@numpy_step
def _likelihood_loss(
    x: np.ndarray, target: np.ndarray, weight: Any = None, ignore_index: int | None = None, reduction: str = "mean"
) -> np.ndarray:
    counts = np.ones(target.shape, bool) if ignore_index is None else target != ignore_index
    classes = np.where(counts, target, 0)
    weights = np.where(counts, x.dtype.type(1) if weight is None else weight[classes], 0)
    losses = np.where(counts, -np.take_along_axis(x, classes[:, None], 1)[:, 0] * weights, 0)
    if (reduction := one_of("reduction", reduction, ("none", "sum", "mean"))) == "none":
        return losses
    return losses.sum() if reduction == "sum" else losses.sum() / weights.sum()


def _cross_entropy_loss(scores: Any, labels: Any, weight: Any = None, **attributes: Any) -> Any:
    logarithms = normalisation.OPERATORS["LogSoftmax"](scores, opset=13, axis=1)
    return _likelihood_loss(logarithms, labels, weight, **attributes), logarithms


OPERATORS: dict[str, Callable[..., Any]] = {
    "NegativeLogLikelihoodLoss": _likelihood_loss,
    "SoftmaxCrossEntropyLoss": _cross_entropy_loss,
}
