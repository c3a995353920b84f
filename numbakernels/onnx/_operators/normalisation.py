"""Normalisations, softmax and the classification losses, written with reductions and arithmetic."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..._graph.nodes import Reshape
from ..._graph.norms import by_groups, by_statistics, for_each_channel, log_softmax, moments, softmax, standardised
from ..._graph.numpy_steps import numpy_step
from ..._graph.values import Value
from ..._operations.arguments import one_of
from .._types import cast, dtype_of
from .common import along, like


def _from_axis(axis: int, x: Any) -> tuple[int, ...]:
    return tuple(range(normalize_axis_index(axis, x.ndim), x.ndim))


def _batch_norm(
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    *,
    outputs: int,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
) -> Any:
    """Before opset 14, extra outputs mean training. The last two are the batch's statistics, as in ONNX Runtime."""
    if not training_mode and outputs == 1:
        return by_statistics(x, scale, bias, mean, variance, epsilon)
    own_mean, own_variance = (each.ravel() for each in moments(x, (0, *range(2, x.ndim)))[1:])
    return (
        by_statistics(x, scale, bias, own_mean, own_variance, epsilon),
        like(mean, mean * momentum + own_mean * (1 - momentum)),
        like(variance, variance * momentum + own_variance * (1 - momentum)),
        own_mean,
        1 / np.sqrt(own_variance + epsilon),
    )


def _instance_norm(x: Any, scale: Any, bias: Any, epsilon: float = 1e-5) -> Any:
    """Exporters write a group norm as this, between two reshapes. Then it takes the image from before the first."""
    if scale.shape != bias.shape or scale.shape != x.shape[1:2]:
        raise ValueError(f"scale and B must have one value for each channel, got {scale.shape} and {bias.shape}.")
    if not x.size:
        return x
    image = x
    if isinstance(x, Value) and isinstance(x.node, Reshape):
        source: Any = x.new_array(x.node.inputs[0])
        image = source if source.ndim > 2 and source.shape[0] == x.shape[0] and not source.shape[1] % x.shape[1] else x
    return _group_norm(image, scale, bias, num_groups=x.shape[1], epsilon=epsilon).reshape(x.shape)


def _group_norm(x: Any, scale: Any, bias: Any, *, num_groups: int, epsilon: float = 1e-5, stash_type: int = 1) -> Any:
    """Before opset 21, the scale and the bias are for whole groups."""
    scale, bias = (for_each_channel(like(x, each), x) for each in (scale, bias))
    return by_groups(x, num_groups, scale, bias, epsilon)[0]


def _layer_norm(
    x: Any, scale: Any, bias: Any = None, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    y, *statistics = standardised(x, _from_axis(axis, x), epsilon)
    return y * scale if bias is None else y * scale + bias, *(cast(each, dtype_of(stash_type)) for each in statistics)


def _rms_norm(x: Any, scale: Any, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1) -> Any:
    return like(scale, x / np.sqrt(np.square(x).mean(_from_axis(axis, x), keepdims=True) + epsilon)) * scale


def _mean_variance_norm(x: Any, axes: Any = (0, 2, 3), epsilon: float = 1e-9) -> Any:
    centred, _, variance = moments(x, tuple(axes or range(x.ndim)))
    return centred / (np.sqrt(variance) + epsilon)


def _lp_norm(x: Any, axis: int = -1, p: int = 2) -> Any:
    """A line whose norm is zero gives zeros, as in ONNX Runtime."""
    if p not in (1, 2):
        raise ValueError(f"p must be 1 or 2, got {p}.")
    norm = np.abs(x).sum(axis, keepdims=True) if p == 1 else np.sqrt(np.square(x).sum(axis, keepdims=True))
    return x / np.where(norm == 0, np.inf, norm)


def _local_response_norm(x: Any, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1) -> Any:
    if size < 1:
        raise ValueError(f"size must be positive, got {size}.")
    before, after = (min(reach, x.shape[1]) for reach in ((size - 1) // 2, size // 2))
    squares = np.pad(np.square(x), [(0, 0), (before, after), *[(0, 0)] * (x.ndim - 2)])
    total = sum(squares[:, first : first + x.shape[1]] for first in range(before + after + 1))
    return x / (bias + alpha / size * total) ** beta


def _hardmax(x: Any, axis: int) -> Any:
    return like(x, np.argmax(x, axis, keepdims=True) == along(axis, x.ndim, np.arange(x.shape[axis])))


def _along_axis(function: Callable[[Any, int], Any]) -> Callable[..., Any]:
    """Before opset 13, all the axes from `axis` on count as one."""

    def run(x: Any, *, opset: int, axis: int | None = None) -> Any:
        if not x.size:
            return x
        lines, axis = x, (-1 if opset >= 13 else 1) if axis is None else axis
        if opset < 13:
            lines, axis = x.reshape(*x.shape[:axis], math.prod(x.shape[axis:])), -1
        return function(lines, axis).reshape(x.shape)

    return run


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
    logarithms = OPERATORS["LogSoftmax"](scores, opset=13, axis=1)
    return _likelihood_loss(logarithms, labels, weight, **attributes), logarithms


OPERATORS: dict[str, Callable[..., Any]] = {
    "BatchNormalization": _batch_norm,
    "InstanceNormalization": _instance_norm,
    "GroupNormalization": _group_norm,
    "LayerNormalization": _layer_norm,
    "RMSNormalization": _rms_norm,
    "MeanVarianceNormalization": _mean_variance_norm,
    "LpNormalization": _lp_norm,
    "LRN": _local_response_norm,
    "Softmax": _along_axis(softmax),
    "LogSoftmax": _along_axis(log_softmax),
    "Hardmax": _along_axis(_hardmax),
    "NegativeLogLikelihoodLoss": _likelihood_loss,
    "SoftmaxCrossEntropyLoss": _cross_entropy_loss,
}
