"""Convolution and transposed convolution."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._backends.arrays import headroom, is_known_finite
from .._operations.convolution import ConvolutionArguments
from .._operations.transposed import TransposedArguments
from .public import Call, at_rank

PerAxis = int | Sequence[int]
Padding = int | str | Sequence[int | Sequence[int]]
Activation = str | tuple[float | str, float] | None


def _conv(
    rank: int,
    x: ArrayLike,
    /,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    layout: str | None = None,
    padding_mode: str = "zeros",
    activation: Activation = None,
    residual: ArrayLike | None = None,
    weight_layout: str = "OIHW",
    algorithm: str = "auto",
    out: np.ndarray | None = None,
) -> Call:
    """Cross-correlate `x` with `weight`, and return `activation(sum + bias + residual)`.

    >>> nk.conv1d([1, 2, 3, 4], [1, 10], padding="same")
    array([21, 32, 43,  4])

    `weight` is `(out_channels, in_channels // groups, *kernel)`, or has spatial axes only and filters
    every plane alike. `padding` is an integer, an integer or `(before, after)` per axis, "valid",
    "same", "same_lower" or "full". For many calls with the same weights, use a `ConvPlan`.
    """
    arguments = rank, stride, padding, dilation, groups, layout, padding_mode, activation, weight_layout, algorithm
    operands = {"x": x, "weight": weight, "bias": bias, "residual": residual}
    return ConvolutionArguments.checked, (*arguments, headroom(x, bias, residual)), operands, out


def _conv_transpose(
    rank: int,
    x: ArrayLike,
    /,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    *,
    layout: str | None = None,
    out: np.ndarray | None = None,
) -> Call:
    """The adjoint of a convolution: each input cell adds a scaled copy of the kernel to the result.

    >>> nk.conv_transpose1d([1, 2], [1, 10, 100], stride=2)
    array([  1,  10, 102,  20, 200])

    `weight` is `(in_channels, out_channels // groups, *kernel)`. `padding` crops the result, and
    "same" leaves `size * stride` cells.
    """
    arguments = rank, stride, padding, output_padding, groups, dilation, layout, headroom(x, bias)
    return (
        TransposedArguments.checked,
        (*arguments, is_known_finite(weight)),
        {"x": x, "weight": weight, "bias": bias},
        out,
    )


conv1d, conv2d, conv3d = (at_rank(_conv, rank) for rank in (1, 2, 3))
conv_transpose1d, conv_transpose2d, conv_transpose3d = (at_rank(_conv_transpose, rank) for rank in (1, 2, 3))
