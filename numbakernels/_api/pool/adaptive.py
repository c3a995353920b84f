"""Adaptive pooling, in which the caller gives the result's size and the windows follow from it."""

from __future__ import annotations

from typing import Literal, overload

from numpy.typing import ArrayLike

from ..._operations.pooling import PoolArguments
from ..docstrings import documented
from ..public import described, operation
from ..signatures import Array, OutputSize, ValuesAndIndices
from . import AVERAGES, EXTREMES, POOLING


@operation
@documented(POOLING, returns=AVERAGES)
def adaptive_avg_pool1d(
    x: ArrayLike,
    /,
    output_size: OutputSize,
    *,
    layout: str = "NCW",
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """Average a signal down to a given size.

    Examples
    --------
    >>> nk.adaptive_avg_pool1d([1.0, 2.0, 3.0], 2)
    array([1.5, 2.5])
    """
    arguments = True, None, 0, 1, (output_size,), layout, nan_policy, algorithm
    return described(PoolArguments.of_average, arguments, {"x": x}, out)


@operation
@documented(POOLING, returns=AVERAGES)
def adaptive_avg_pool2d(
    x: ArrayLike,
    /,
    output_size: OutputSize,
    *,
    layout: str = "NCHW",
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """Average an image down to a given size.

    Examples
    --------
    >>> nk.adaptive_avg_pool2d([[1.0, 5, 2, 3], [4, 0, 8, 6]], (1, 2))
    array([[2.5 , 4.75]])
    """
    arguments = True, None, 0, 2, (output_size,), layout, nan_policy, algorithm
    return described(PoolArguments.of_average, arguments, {"x": x}, out)


@operation
@documented(POOLING, returns=AVERAGES)
def adaptive_avg_pool3d(
    x: ArrayLike,
    /,
    output_size: OutputSize,
    *,
    layout: str = "NCDHW",
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """Average a volume down to a given size.

    Examples
    --------
    >>> nk.adaptive_avg_pool3d(np.arange(16.0).reshape(2, 2, 4), 1)
    array([[[7.5]]])
    """
    arguments = True, None, 0, 3, (output_size,), layout, nan_policy, algorithm
    return described(PoolArguments.of_average, arguments, {"x": x}, out)


# fmt: off
@overload
def adaptive_max_pool1d(
    x: ArrayLike, /, output_size: OutputSize, return_indices: Literal[False] = False, *, layout: str = "NCW",
    nan_policy: str = "propagate", algorithm: str = "auto", out: Array | None = None,
) -> Array: ...
@overload
def adaptive_max_pool1d(
    x: ArrayLike, /, output_size: OutputSize, return_indices: Literal[True] = ..., *, layout: str = "NCW",
    nan_policy: str = "propagate", algorithm: str = "auto", out: Array | None = None,
) -> ValuesAndIndices: ...
@overload
def adaptive_max_pool1d(
    x: ArrayLike, /, output_size: OutputSize, return_indices: bool = ..., *, layout: str = "NCW",
    nan_policy: str = "propagate", algorithm: str = "auto", out: Array | None = None,
) -> Array | ValuesAndIndices: ...
# fmt: on
@operation
@documented(POOLING, returns=EXTREMES)
def adaptive_max_pool1d(
    x: ArrayLike,
    /,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    layout: str = "NCW",
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array | ValuesAndIndices:
    """Take maxima of a signal down to a given size.

    Examples
    --------
    >>> nk.adaptive_max_pool1d([1.0, 2.0, 3.0], 2)
    array([2., 3.])
    """
    arguments = "max", return_indices, 1, (output_size,), layout, nan_policy, algorithm
    return described(PoolArguments.of_extreme, arguments, {"x": x}, out)


# fmt: off
@overload
def adaptive_max_pool2d(
    x: ArrayLike, /, output_size: OutputSize, return_indices: Literal[False] = False, *, layout: str = "NCHW",
    nan_policy: str = "propagate", algorithm: str = "auto", out: Array | None = None,
) -> Array: ...
@overload
def adaptive_max_pool2d(
    x: ArrayLike, /, output_size: OutputSize, return_indices: Literal[True] = ..., *, layout: str = "NCHW",
    nan_policy: str = "propagate", algorithm: str = "auto", out: Array | None = None,
) -> ValuesAndIndices: ...
@overload
def adaptive_max_pool2d(
    x: ArrayLike, /, output_size: OutputSize, return_indices: bool = ..., *, layout: str = "NCHW",
    nan_policy: str = "propagate", algorithm: str = "auto", out: Array | None = None,
) -> Array | ValuesAndIndices: ...
# fmt: on
@operation
@documented(POOLING, returns=EXTREMES)
def adaptive_max_pool2d(
    x: ArrayLike,
    /,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    layout: str = "NCHW",
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array | ValuesAndIndices:
    """Take maxima of an image down to a given size.

    Examples
    --------
    >>> nk.adaptive_max_pool2d([[1.0, 5, 2, 3], [4, 0, 8, 6]], (1, 2))
    array([[5., 8.]])
    """
    arguments = "max", return_indices, 2, (output_size,), layout, nan_policy, algorithm
    return described(PoolArguments.of_extreme, arguments, {"x": x}, out)


# fmt: off
@overload
def adaptive_max_pool3d(
    x: ArrayLike, /, output_size: OutputSize, return_indices: Literal[False] = False, *, layout: str = "NCDHW",
    nan_policy: str = "propagate", algorithm: str = "auto", out: Array | None = None,
) -> Array: ...
@overload
def adaptive_max_pool3d(
    x: ArrayLike, /, output_size: OutputSize, return_indices: Literal[True] = ..., *, layout: str = "NCDHW",
    nan_policy: str = "propagate", algorithm: str = "auto", out: Array | None = None,
) -> ValuesAndIndices: ...
@overload
def adaptive_max_pool3d(
    x: ArrayLike, /, output_size: OutputSize, return_indices: bool = ..., *, layout: str = "NCDHW",
    nan_policy: str = "propagate", algorithm: str = "auto", out: Array | None = None,
) -> Array | ValuesAndIndices: ...
# fmt: on
@operation
@documented(POOLING, returns=EXTREMES)
def adaptive_max_pool3d(
    x: ArrayLike,
    /,
    output_size: OutputSize,
    return_indices: bool = False,
    *,
    layout: str = "NCDHW",
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array | ValuesAndIndices:
    """Take maxima of a volume down to a given size.

    Examples
    --------
    >>> nk.adaptive_max_pool3d(np.arange(16.0).reshape(2, 2, 4), 1)
    array([[[15.]]])
    """
    arguments = "max", return_indices, 3, (output_size,), layout, nan_policy, algorithm
    return described(PoolArguments.of_extreme, arguments, {"x": x}, out)
