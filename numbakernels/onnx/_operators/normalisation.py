"""Normalisations and softmax, from reductions and arithmetic."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np


def _by_channel(values: Any, x: Any) -> Any:
    return values.reshape(-1, *[1] * (x.ndim - 2))


def _widened(x: Any) -> Any:
    return x.astype(np.promote_types(x.dtype, np.float32), copy=False)


def _standardised(x: Any, axes: range, epsilon: float) -> tuple[Any, Any, Any]:
    """In float32 at least. Also the mean, and the reciprocal of the deviation."""
    wide = _widened(x)
    mean = wide.mean(tuple(axes), keepdims=True)
    factor = 1 / np.sqrt(np.square(wide - mean).mean(tuple(axes), keepdims=True) + epsilon)
    return (wide - mean) * factor, mean, factor


def _batch_norm(
    x: Any,
    scale: Any,
    bias: Any,
    mean: Any,
    variance: Any,
    *,
    outputs: int,
    epsilon: float = 1e-5,
    momentum: float = 0,
    training_mode: int = 0,
) -> Any:
    if training_mode or outputs > 1:
        return NotImplemented
    factor = scale / np.sqrt(variance.astype(float) + epsilon)
    return x * _by_channel(factor.astype(x.dtype), x) + _by_channel((bias - mean * factor).astype(x.dtype), x)


def _instance_norm(x: Any, scale: Any, bias: Any, epsilon: float = 1e-5) -> Any:
    y = _standardised(x, range(2, x.ndim), epsilon)[0]
    return (y * _by_channel(scale, x) + _by_channel(bias, x)).astype(x.dtype, copy=False)


def _layer_norm(
    x: Any, scale: Any, bias: Any = None, axis: int = -1, epsilon: float = 1e-5, stash_type: int = 1
) -> Any:
    y, *statistics = _standardised(x, range(axis % x.ndim, x.ndim), epsilon)
    y = y * scale if bias is None else y * scale + bias
    return y.astype(x.dtype, copy=False), *(each.astype(np.float32, copy=False) for each in statistics)


def _softmax(shifted: Any, axis: int) -> Any:
    return (odds := np.exp(shifted)) / odds.sum(axis, keepdims=True)


def _log_softmax(shifted: Any, axis: int) -> Any:
    return shifted - np.log(np.exp(shifted).sum(axis, keepdims=True))


def _along_axis(function: Callable[[Any, int], Any]) -> Callable[..., Any]:
    """Before opset 13, all the axes from `axis` on count as one."""

    def run(x: Any, *, opset: int, axis: int | None = None) -> Any:
        if not x.size:
            return x
        lines, axis = _widened(x), (-1 if opset >= 13 else 1) if axis is None else axis
        if opset < 13:
            lines, axis = lines.reshape(*x.shape[:axis], math.prod(x.shape[axis:])), -1
        return function(lines - lines.max(axis, keepdims=True), axis).reshape(x.shape).astype(x.dtype, copy=False)

    return run


OPERATORS: dict[str, Callable[..., Any]] = {
    "BatchNormalization": _batch_norm,
    "InstanceNormalization": _instance_norm,
    "LayerNormalization": _layer_norm,
    "Softmax": _along_axis(_softmax),
    "LogSoftmax": _along_axis(_log_softmax),
}
