"""The gradients of pools."""

from __future__ import annotations

from collections.abc import Sequence

from numpy.typing import ArrayLike

from ..._operations.pool_gradients import AverageGradientArguments, MaximumGradientArguments
from ..docstrings import documented
from ..pool import POOLING
from ..public import described, operation_without_alias
from ..signatures import Array, Padding, PerAxis
from . import GRADIENTS, INPUT_GRADIENT

_POOLS = {
    **POOLING,
    **GRADIENTS,
    "indices": """array_like of int
        What the forward call gave under `return_indices=True`. -1 is skipped.""",
}


@operation_without_alias
@documented(_POOLS, returns=INPUT_GRADIENT)
def max_pool1d_input(
    input_size: Sequence[int],
    indices: ArrayLike,
    grad_output: ArrayLike,
    *,
    layout: str = "NCW",
    out: Array | None = None,
) -> Array:
    """The gradient of `max_pool1d`, or of any pool that gives indices. Overlapping windows add up.

    Examples
    --------
    >>> _, indices = nk.max_pool1d([1, 9, 2, 3], 2, 1, return_indices=True)
    >>> nk.grad.max_pool1d_input((4,), indices, [1, 10, 100])
    array([  0.,  11.,   0., 100.])
    """
    operands = {"indices": indices, "grad_output": grad_output}
    return described(MaximumGradientArguments.checked, (1, input_size, layout), operands, out)


@operation_without_alias
@documented(_POOLS, returns=INPUT_GRADIENT)
def max_pool2d_input(
    input_size: Sequence[int],
    indices: ArrayLike,
    grad_output: ArrayLike,
    *,
    layout: str = "NCHW",
    out: Array | None = None,
) -> Array:
    """The gradient of `max_pool2d`, or of any pool that gives indices. Overlapping windows add up.

    Examples
    --------
    >>> nk.grad.max_pool2d_input((2, 3), [[1, 1]], [[5, 8]])
    array([[ 0., 13.,  0.],
           [ 0.,  0.,  0.]])
    """
    operands = {"indices": indices, "grad_output": grad_output}
    return described(MaximumGradientArguments.checked, (2, input_size, layout), operands, out)


@operation_without_alias
@documented(_POOLS, returns=INPUT_GRADIENT)
def max_pool3d_input(
    input_size: Sequence[int],
    indices: ArrayLike,
    grad_output: ArrayLike,
    *,
    layout: str = "NCDHW",
    out: Array | None = None,
) -> Array:
    """The gradient of `max_pool3d`, or of any pool that gives indices. Overlapping windows add up.

    Examples
    --------
    >>> nk.grad.max_pool3d_input((1, 1, 2), [[[1]]], [[[7]]])
    array([[[0., 7.]]])
    """
    operands = {"indices": indices, "grad_output": grad_output}
    return described(MaximumGradientArguments.checked, (3, input_size, layout), operands, out)


@operation_without_alias
@documented(_POOLS, returns=INPUT_GRADIENT)
def avg_pool1d_input(
    input_size: Sequence[int],
    grad_output: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    dilation: PerAxis = 1,
    layout: str = "NCW",
    out: Array | None = None,
) -> Array:
    """The gradient of `avg_pool1d`.

    Examples
    --------
    >>> nk.grad.avg_pool1d_input((3,), [2, 10], 2, 1)
    array([1., 6., 5.])
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = input_size, count_include_pad, divisor_override, 1, windows, layout
    return described(AverageGradientArguments.checked, arguments, {"grad_output": grad_output}, out)


@operation_without_alias
@documented(_POOLS, returns=INPUT_GRADIENT)
def avg_pool2d_input(
    input_size: Sequence[int],
    grad_output: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    dilation: PerAxis = 1,
    layout: str = "NCHW",
    out: Array | None = None,
) -> Array:
    """The gradient of `avg_pool2d`.

    Examples
    --------
    >>> nk.grad.avg_pool2d_input((2, 4), [[4, 8]], 2)
    array([[1., 1., 2., 2.],
           [1., 1., 2., 2.]])
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = input_size, count_include_pad, divisor_override, 2, windows, layout
    return described(AverageGradientArguments.checked, arguments, {"grad_output": grad_output}, out)


@operation_without_alias
@documented(_POOLS, returns=INPUT_GRADIENT)
def avg_pool3d_input(
    input_size: Sequence[int],
    grad_output: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    dilation: PerAxis = 1,
    layout: str = "NCDHW",
    out: Array | None = None,
) -> Array:
    """The gradient of `avg_pool3d`.

    Examples
    --------
    >>> nk.grad.avg_pool3d_input((1, 1, 3), [[[6]]], (1, 1, 2))
    array([[[3., 3., 0.]]])
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = input_size, count_include_pad, divisor_override, 3, windows, layout
    return described(AverageGradientArguments.checked, arguments, {"grad_output": grad_output}, out)


@operation_without_alias
@documented(_POOLS, returns=INPUT_GRADIENT)
def adaptive_avg_pool1d_input(
    input_size: Sequence[int], grad_output: ArrayLike, *, layout: str = "NCW", out: Array | None = None
) -> Array:
    """The gradient of `adaptive_avg_pool1d`.

    Examples
    --------
    >>> nk.grad.adaptive_avg_pool1d_input((3,), [2, 10])
    array([1., 6., 5.])
    """
    return described(AverageGradientArguments.adaptive, (1, input_size, layout), {"grad_output": grad_output}, out)


@operation_without_alias
@documented(_POOLS, returns=INPUT_GRADIENT)
def adaptive_avg_pool2d_input(
    input_size: Sequence[int], grad_output: ArrayLike, *, layout: str = "NCHW", out: Array | None = None
) -> Array:
    """The gradient of `adaptive_avg_pool2d`.

    Examples
    --------
    >>> nk.grad.adaptive_avg_pool2d_input((2, 2), [[8]])
    array([[2., 2.],
           [2., 2.]])
    """
    return described(AverageGradientArguments.adaptive, (2, input_size, layout), {"grad_output": grad_output}, out)


@operation_without_alias
@documented(_POOLS, returns=INPUT_GRADIENT)
def adaptive_avg_pool3d_input(
    input_size: Sequence[int], grad_output: ArrayLike, *, layout: str = "NCDHW", out: Array | None = None
) -> Array:
    """The gradient of `adaptive_avg_pool3d`.

    Examples
    --------
    >>> nk.grad.adaptive_avg_pool3d_input((1, 1, 4), [[[2, 6]]])
    array([[[1., 1., 3., 3.]]])
    """
    return described(AverageGradientArguments.adaptive, (3, input_size, layout), {"grad_output": grad_output}, out)
