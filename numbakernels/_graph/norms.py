"""The NumPy-style code for norms and softmax that ONNX's and PyTorch's operators share. Channels are on axis 1."""

from typing import Any

import numpy as np

from .numpy_steps import are_known

_NEAR_ZERO = 16  # in standard deviations. Folding a mean this small into the bias loses at most four bits.


def by_channel(values: Any, x: Any) -> Any:
    """One value for each channel, in the dtype of `x` and in a shape that broadcasts against it."""
    return values.astype(x.dtype, copy=False).reshape(-1, *[1] * (x.ndim - 2))


def for_each_channel(values: Any, x: Any) -> Any:
    """Repeats each group's value, along the last axis, for its channels. The result broadcasts against `x`."""
    *batch, groups = values.shape
    repeated = np.broadcast_to(values[..., None], (*batch, groups, x.shape[1] // groups))
    return repeated.reshape(*batch, x.shape[1], *[1] * (x.ndim - 2))


def group_means(x: Any, groups: int) -> Any:
    """`(batch, groups)`. It splits only the channels' means, so its pass over `x` fills vectors in either layout."""
    return x.mean(tuple(range(2, x.ndim))).reshape(x.shape[0], groups, x.shape[1] // groups).mean(2)


def by_groups(x: Any, groups: int, scale: Any, bias: Any, epsilon: float) -> tuple[Any, Any, Any]:
    """A group norm, with each group's mean and the reciprocal of its standard deviation."""
    centred = x - for_each_channel(mean := group_means(x, groups), x)
    factor = 1 / np.sqrt(group_means(np.square(centred), groups) + epsilon)
    return centred * (for_each_channel(factor, x) * scale) + bias, mean, factor


def moments(x: Any, axes: tuple[int, ...]) -> tuple[Any, Any, Any]:
    """The centred values, their mean and their variance. Centring first keeps the variance right far from zero."""
    mean = x.mean(axes, keepdims=True)
    return (centred := x - mean), mean, np.square(centred).mean(axes, keepdims=True)


def standardised(x: Any, axes: tuple[int, ...], epsilon: float) -> tuple[Any, Any, Any]:
    """The standardised values, the mean, and the reciprocal of the standard deviation."""
    centred, mean, variance = moments(x, axes)
    return centred * (factor := 1 / np.sqrt(variance + epsilon)), mean, factor


def by_statistics(x: Any, scale: Any, bias: Any, mean: Any, variance: Any, epsilon: float) -> Any:
    """A batch norm by given statistics. Constant ones become a scale and a shift, which a convolution can absorb."""
    deviation = np.sqrt(variance.astype(float) + epsilon)
    factor = scale / deviation
    if are_known(mean, deviation) and (np.abs(mean) <= _NEAR_ZERO * deviation).all():
        return x * by_channel(factor, x) + by_channel(bias - mean * factor, x)
    return (x - by_channel(mean, x)) * by_channel(factor, x) + by_channel(bias, x)


def softmax(x: Any, axis: int) -> Any:
    return (odds := np.exp(x - x.max(axis, keepdims=True))) / odds.sum(axis, keepdims=True)


def log_softmax(x: Any, axis: int) -> Any:
    return (shifted := x - x.max(axis, keepdims=True)) - np.log(np.exp(shifted).sum(axis, keepdims=True))
