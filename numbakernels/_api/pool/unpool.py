"""Max unpooling, which puts pooled values back where they were found."""

from __future__ import annotations

from numpy.typing import ArrayLike

from ..._operations.unpooling import UnpoolArguments
from ..docstrings import documented
from ..public import described, operation_without_alias
from ..signatures import Array, Padding, PerAxis
from . import POOLING

_UNPOOLING = {
    **POOLING,
    "indices": """array_like of int
        Of the shape of `x`: where each value goes, as a flat index within its plane. -1 is skipped.""",
    "output_size": """int or sequence of int, optional
        The size of the result's spatial axes. By default it follows from the window, the stride and the padding.""",
}
_RESULT = """ndarray
    `(*batch, C, $outputs)` if channels come first. It has the dtype of `x`."""


@operation_without_alias
@documented(_UNPOOLING, returns=_RESULT)
def max_unpool1d(
    x: ArrayLike,
    /,
    indices: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    output_size: PerAxis | None = None,
    *,
    layout: str = "NCW",
    out: Array | None = None,
) -> Array:
    """Undo `max_pool1d`: put each value where its index points, and zeros elsewhere.

    Examples
    --------
    >>> nk.max_unpool1d([5, 3], [1, 3], 2)
    array([0, 5, 0, 3])
    """
    arguments = 1, kernel_size, stride, padding, output_size, layout
    return described(UnpoolArguments.checked, arguments, {"x": x, "indices": indices}, out)


@operation_without_alias
@documented(_UNPOOLING, returns=_RESULT)
def max_unpool2d(
    x: ArrayLike,
    /,
    indices: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    output_size: PerAxis | None = None,
    *,
    layout: str = "NCHW",
    out: Array | None = None,
) -> Array:
    """Undo `max_pool2d`: put each value where its index points, and zeros elsewhere.

    Examples
    --------
    >>> nk.max_unpool2d([[5, 8]], [[1, 6]], 2)
    array([[0, 5, 0, 0],
           [0, 0, 8, 0]])
    """
    arguments = 2, kernel_size, stride, padding, output_size, layout
    return described(UnpoolArguments.checked, arguments, {"x": x, "indices": indices}, out)


@operation_without_alias
@documented(_UNPOOLING, returns=_RESULT)
def max_unpool3d(
    x: ArrayLike,
    /,
    indices: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    output_size: PerAxis | None = None,
    *,
    layout: str = "NCDHW",
    out: Array | None = None,
) -> Array:
    """Undo `max_pool3d`: put each value where its index points, and zeros elsewhere.

    Examples
    --------
    >>> nk.max_unpool3d([[[7]]], [[[1]]], (1, 1, 2))
    array([[[0, 7]]])
    """
    arguments = 3, kernel_size, stride, padding, output_size, layout
    return described(UnpoolArguments.checked, arguments, {"x": x, "indices": indices}, out)
