"""Batch, group and layer norm, and their gradients. A *factor* is the reciprocal of a standard deviation."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ..._graph import norms
from ..._graph.norms import by_channel, for_each_channel

aten = torch.ops.aten


def _all_but_channels(x: Any) -> tuple[int, ...]:
    return 0, *range(2, x.ndim)


def _affine(x: Any, weight: Any, bias: Any) -> tuple[Any, Any]:
    return 1 if weight is None else by_channel(weight, x), 0 if bias is None else by_channel(bias, x)


def _batch_norm_in_eval(x: Any, weight: Any, bias: Any, mean: Any, variance: Any, _: float, epsilon: float) -> Any:
    """The other two results are the statistics that training would save."""
    bias, nothing = np.zeros(mean.shape) if bias is None else bias, np.zeros(0, x.dtype)
    return norms.by_statistics(x, 1 if weight is None else weight, bias, mean, variance, epsilon), nothing, nothing


def _batch_norm(
    x: Any, weight: Any, bias: Any, old_mean: Any, old_variance: Any, trains: bool, momentum: float, epsilon: float
) -> tuple[Any, ...]:
    """The result, the batch's mean and factor, and the new running statistics if it has any."""
    if not trains:
        return *_batch_norm_in_eval(x, weight, bias, old_mean, old_variance, momentum, epsilon), old_mean, old_variance
    (centred, mean, variance), (scale, shift) = norms.moments(x, _all_but_channels(x)), _affine(x, weight, bias)
    factor, count = 1 / np.sqrt(variance + epsilon), x.size // x.shape[1]
    results = centred * (factor * scale) + shift, mean.ravel(), factor.ravel()
    if old_mean is None:
        return results
    unbiased = variance.ravel() * (momentum * count / (count - 1))
    return *results, old_mean * (1 - momentum) + mean.ravel() * momentum, old_variance * (1 - momentum) + unbiased


def _means(gradient: Any, x: Any, mean: Any, axes: tuple[int, ...]) -> tuple[Any, Any]:
    """The mean of the gradient, and that of its products with the centred input."""
    return gradient.mean(axes, keepdims=True), (gradient * (x - mean)).mean(axes, keepdims=True)


def _batch_norm_gradients(
    gradient: Any, x: Any, weight: Any, old_mean: Any, old_variance: Any, mean: Any, factor: Any,
    trains: bool, epsilon: float, _: Sequence[bool],
) -> tuple[Any, Any, Any]:  # fmt: skip
    if not trains:
        mean, factor = old_mean, 1 / np.sqrt(old_variance + epsilon)
    mean, factor, count = by_channel(mean, x)[None], by_channel(factor, x)[None], x.size // x.shape[1]
    plain, centred = _means(gradient, x, mean, _all_but_channels(x))
    of_standardised = gradient - plain - (x - mean) * (centred * factor * factor) if trains else gradient
    of_x = of_standardised * (factor * _affine(x, weight, None)[0])
    return of_x, (centred * factor).ravel() * count, plain.ravel() * count


def _group_norm(x: Any, weight: Any, bias: Any, n: int, c: int, cells: int, groups: int, epsilon: float) -> Any:
    return norms.by_groups(x, groups, *_affine(x, weight, bias), epsilon)


def _group_norm_gradients(
    gradient: Any, x: Any, mean: Any, factor: Any, weight: Any, n: int, c: int, cells: int, groups: int, _: Any
) -> tuple[Any, Any, Any]:
    mean, factor, scale = for_each_channel(mean, x), for_each_channel(factor, x), _affine(x, weight, None)[0]
    plain, centred = _means(gradient, x, mean, tuple(range(2, x.ndim)))
    level, slope = (for_each_channel(norms.group_means(each * scale, groups), x) for each in (plain, centred))
    of_x = gradient * (scale * factor) - (x - mean) * (slope * factor**3) - level * factor
    return of_x, (centred * factor).sum(0).ravel() * cells, plain.sum(0).ravel() * cells


def _last_axes(x: Any, shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(range(x.ndim - len(shape), x.ndim))


def _layer_norm(x: Any, shape: Sequence[int], weight: Any, bias: Any, epsilon: float) -> tuple[Any, Any, Any]:
    y, mean, factor = norms.standardised(x, _last_axes(x, shape), epsilon)
    y = y if weight is None else y * weight
    return y if bias is None else y + bias, mean, factor


def _layer_norm_gradients(
    gradient: Any, x: Any, shape: Sequence[int], mean: Any, factor: Any, weight: Any, bias: Any, _: Any
) -> tuple[Any, Any, Any]:
    scaled, batch = gradient if weight is None else gradient * weight, tuple(range(x.ndim - len(shape)))
    level, slope = _means(scaled, x, mean, _last_axes(x, shape))
    of_x = (scaled - level - (x - mean) * (slope * factor * factor)) * factor
    return of_x, (gradient * (x - mean) * factor).sum(batch), gradient.sum(batch)


OPERATORS: dict[Any, Callable[..., Any]] = {
    aten._native_batch_norm_legit_functional.default: _batch_norm,
    aten._native_batch_norm_legit.no_stats: lambda x, weight, bias, *rest: _batch_norm(
        x, weight, bias, None, None, *rest
    ),
    aten._native_batch_norm_legit_no_training.default: _batch_norm_in_eval,
    aten.native_batch_norm_backward.default: _batch_norm_gradients,
    aten.native_group_norm.default: _group_norm,
    aten.native_group_norm_backward.default: _group_norm_gradients,
    aten.native_layer_norm.default: _layer_norm,
    aten.native_layer_norm_backward.default: _layer_norm_gradients,
}
