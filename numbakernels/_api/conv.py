"""Convolution and transposed convolution."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._backends import backend_for
from .._lowering.convolution import Settings
from .._lowering.filters import Filter, as_operand
from .._lowering.transposed import convolve_transposed
from .public import at_rank

PerAxis = int | Sequence[int]
Padding = int | str | Sequence[int | Sequence[int]]
Activation = str | tuple[float, float] | None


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
) -> Any:
    """Cross-correlate `x` with `weight`, and return `activation(sum + bias + residual)`.

    >>> nk.conv1d([1, 2, 3, 4], [1, 10], padding="same")
    array([21, 32, 43,  4])

    `weight` is `(out_channels, in_channels // groups, *kernel)`, or has spatial axes only and filters
    every plane alike. `padding` is an integer, an integer or `(before, after)` per axis, "valid",
    "same", "same_lower" or "full". For many calls with the same weights, use a `ConvPlan`.
    """
    settings = Settings.checked(rank, stride, padding, dilation, groups, layout, padding_mode, activation, algorithm)
    backend = backend_for(x)
    arrays = backend.as_array("weight", weight), as_operand("bias", bias, backend.as_array)
    return backend.convolve(settings, Filter.checked(*arrays, rank, weight_layout), x, residual, out)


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
) -> np.ndarray:
    """The adjoint of a convolution: each input cell adds a scaled copy of the kernel to the result.

    >>> nk.conv_transpose1d([1, 2], [1, 10, 100], stride=2)
    array([  1,  10, 102,  20, 200])

    `weight` is `(in_channels, out_channels // groups, *kernel)`. `padding` crops the result, and
    "same" leaves `size * stride` cells.
    """
    settings = Settings.checked(rank, stride, padding, dilation, groups, layout, "zeros", None, "auto")
    return convolve_transposed(settings, x, weight, bias, output_padding, out)


conv1d, conv2d, conv3d = (at_rank(_conv, rank) for rank in (1, 2, 3))
conv_transpose1d, conv_transpose2d, conv_transpose3d = (at_rank(_conv_transpose, rank) for rank in (1, 2, 3))
