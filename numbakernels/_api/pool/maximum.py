"""Max pooling."""

from __future__ import annotations

from typing import Literal, overload

from numpy.typing import ArrayLike

from ..._operations.pooling import PoolArguments
from ..docstrings import documented
from ..public import described, operation
from ..signatures import Array, Padding, PerAxis, ValuesAndIndices
from . import EXTREMES, POOLING


# fmt: off
@overload
def max_pool1d(
    x: ArrayLike, /, kernel_size: PerAxis, stride: PerAxis | None = None, padding: Padding = 0, dilation: PerAxis = 1,
    ceil_mode: bool = False, return_indices: Literal[False] = False, *, layout: str = "NCW",
    nan_policy: str = "propagate", algorithm: str = "auto", out: Array | None = None,
) -> Array: ...
@overload
def max_pool1d(
    x: ArrayLike, /, kernel_size: PerAxis, stride: PerAxis | None = None, padding: Padding = 0, dilation: PerAxis = 1,
    ceil_mode: bool = False, return_indices: Literal[True] = ..., *, layout: str = "NCW",
    nan_policy: str = "propagate", algorithm: str = "auto", out: Array | None = None,
) -> ValuesAndIndices: ...
@overload
def max_pool1d(
    x: ArrayLike, /, kernel_size: PerAxis, stride: PerAxis | None = None, padding: Padding = 0, dilation: PerAxis = 1,
    ceil_mode: bool = False, return_indices: bool = ..., *, layout: str = "NCW",
    nan_policy: str = "propagate", algorithm: str = "auto", out: Array | None = None,
) -> Array | ValuesAndIndices: ...
# fmt: on
@operation
@documented(POOLING, returns=EXTREMES)
def max_pool1d(
    x: ArrayLike,
    /,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    layout: str = "NCW",
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array | ValuesAndIndices:
    """The largest value in each window of a signal. Padding is ignored.

    Examples
    --------
    >>> nk.max_pool1d([1, 5, 2, 3], 2)
    array([5, 3])
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = "max", return_indices, 1, windows, layout, nan_policy, algorithm
    return described(PoolArguments.of_extreme, arguments, {"x": x}, out)


# fmt: off
@overload
def max_pool2d(
    x: ArrayLike, /, kernel_size: PerAxis, stride: PerAxis | None = None, padding: Padding = 0, dilation: PerAxis = 1,
    ceil_mode: bool = False, return_indices: Literal[False] = False, *, layout: str = "NCHW",
    nan_policy: str = "propagate", algorithm: str = "auto", out: Array | None = None,
) -> Array: ...
@overload
def max_pool2d(
    x: ArrayLike, /, kernel_size: PerAxis, stride: PerAxis | None = None, padding: Padding = 0, dilation: PerAxis = 1,
    ceil_mode: bool = False, return_indices: Literal[True] = ..., *, layout: str = "NCHW",
    nan_policy: str = "propagate", algorithm: str = "auto", out: Array | None = None,
) -> ValuesAndIndices: ...
@overload
def max_pool2d(
    x: ArrayLike, /, kernel_size: PerAxis, stride: PerAxis | None = None, padding: Padding = 0, dilation: PerAxis = 1,
    ceil_mode: bool = False, return_indices: bool = ..., *, layout: str = "NCHW",
    nan_policy: str = "propagate", algorithm: str = "auto", out: Array | None = None,
) -> Array | ValuesAndIndices: ...
# fmt: on
@operation
@documented(POOLING, returns=EXTREMES)
def max_pool2d(
    x: ArrayLike,
    /,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    layout: str = "NCHW",
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array | ValuesAndIndices:
    """The largest value in each window of an image. Padding is ignored.

    Examples
    --------
    >>> nk.max_pool2d([[1, 5, 2, 3], [4, 0, 8, 6]], 2)
    array([[5, 8]])
    >>> nk.max_pool2d([[1, 5, 2, 3], [4, 0, 8, 6]], 2, return_indices=True)
    (array([[5, 8]]), array([[1, 6]]))
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = "max", return_indices, 2, windows, layout, nan_policy, algorithm
    return described(PoolArguments.of_extreme, arguments, {"x": x}, out)


# fmt: off
@overload
def max_pool3d(
    x: ArrayLike, /, kernel_size: PerAxis, stride: PerAxis | None = None, padding: Padding = 0, dilation: PerAxis = 1,
    ceil_mode: bool = False, return_indices: Literal[False] = False, *, layout: str = "NCDHW",
    nan_policy: str = "propagate", algorithm: str = "auto", out: Array | None = None,
) -> Array: ...
@overload
def max_pool3d(
    x: ArrayLike, /, kernel_size: PerAxis, stride: PerAxis | None = None, padding: Padding = 0, dilation: PerAxis = 1,
    ceil_mode: bool = False, return_indices: Literal[True] = ..., *, layout: str = "NCDHW",
    nan_policy: str = "propagate", algorithm: str = "auto", out: Array | None = None,
) -> ValuesAndIndices: ...
@overload
def max_pool3d(
    x: ArrayLike, /, kernel_size: PerAxis, stride: PerAxis | None = None, padding: Padding = 0, dilation: PerAxis = 1,
    ceil_mode: bool = False, return_indices: bool = ..., *, layout: str = "NCDHW",
    nan_policy: str = "propagate", algorithm: str = "auto", out: Array | None = None,
) -> Array | ValuesAndIndices: ...
# fmt: on
@operation
@documented(POOLING, returns=EXTREMES)
def max_pool3d(
    x: ArrayLike,
    /,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    layout: str = "NCDHW",
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array | ValuesAndIndices:
    """The largest value in each window of a volume. Padding is ignored.

    Examples
    --------
    >>> nk.max_pool3d(np.arange(16.0).reshape(2, 2, 4), 2)
    array([[[13., 15.]]])
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = "max", return_indices, 3, windows, layout, nan_policy, algorithm
    return described(PoolArguments.of_extreme, arguments, {"x": x}, out)
