"""Pooling and unpooling."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from .._operations.pooling import PoolArguments
from .._operations.unpooling import UnpoolArguments
from .conv import Padding, PerAxis
from .public import Call, at_rank


def _max_pool(
    rank: int,
    x: ArrayLike,
    /,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    layout: str | None = None,
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: np.ndarray | None = None,
) -> Call:
    """The largest value in each window. Padding is ignored, and NaN wins unless `nan_policy="omit"`.

    >>> nk.max_pool1d([1, 5, 2, 3], 2, return_indices=True)
    (array([5, 3]), array([1, 3]))

    Indices are flat within one plane. A float window with no input cell gives -inf and index -1.
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = "max", return_indices, rank, windows, layout, nan_policy, algorithm
    return PoolArguments.of_extreme, arguments, {"x": x}, out


def _min_pool(
    rank: int,
    x: ArrayLike,
    /,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    layout: str | None = None,
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: np.ndarray | None = None,
) -> Call:
    """The smallest value in each window, under the rules of max pooling.

    >>> nk.min_pool1d([1, 5, 2, 3], 2)
    array([1, 2])
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = "min", return_indices, rank, windows, layout, nan_policy, algorithm
    return PoolArguments.of_extreme, arguments, {"x": x}, out


def _avg_pool(
    rank: int,
    x: ArrayLike,
    /,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
    *,
    dilation: PerAxis = 1,
    zero_point: int = 0,
    layout: str | None = None,
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: np.ndarray | None = None,
) -> Call:
    """The average of each window.

    >>> nk.avg_pool1d([1.0, 2.0, 3.0, 4.0], 3, 2, 1, ceil_mode=True, count_include_pad=False)
    array([1.5, 3. , 4. ])

    Integers keep their dtype and round half to even; a counted padding cell is worth `zero_point`.
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = count_include_pad, divisor_override, zero_point, rank, windows, layout, nan_policy, algorithm
    return PoolArguments.of_average, arguments, {"x": x}, out


def _lp_pool(
    rank: int,
    x: ArrayLike,
    /,
    norm_type: float,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    ceil_mode: bool = False,
    *,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    layout: str | None = None,
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: np.ndarray | None = None,
) -> Call:
    """`sum(abs(x) ** p) ** (1 / p)` over each window, for a positive or infinite `p = norm_type`.

    >>> nk.lp_pool1d([3, -4], 2, 2)
    array([5.])
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = "lp", norm_type, True, rank, windows, layout, nan_policy, algorithm
    return PoolArguments.of_norm, arguments, {"x": x}, out


def _rms_pool(
    rank: int,
    x: ArrayLike,
    /,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    dilation: PerAxis = 1,
    layout: str | None = None,
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: np.ndarray | None = None,
) -> Call:
    """The root of the average of the squares in each window.

    >>> nk.rms_pool1d([1, -7], 2)
    array([5.])
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = "rms", 2, count_include_pad, rank, windows, layout, nan_policy, algorithm
    return PoolArguments.of_norm, arguments, {"x": x}, out


def _adaptive_avg_pool(
    rank: int,
    x: ArrayLike,
    /,
    output_size: int | Sequence[int | None] | None,
    *,
    layout: str | None = None,
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: np.ndarray | None = None,
) -> Call:
    """Average down to `output_size`. 1 is global pooling, and None keeps an axis.

    >>> nk.adaptive_avg_pool1d([1.0, 2.0, 3.0], 2)
    array([1.5, 2.5])
    """
    arguments = True, None, 0, rank, (output_size,), layout, nan_policy, algorithm
    return PoolArguments.of_average, arguments, {"x": x}, out


def _adaptive_max_pool(
    rank: int,
    x: ArrayLike,
    /,
    output_size: int | Sequence[int | None] | None,
    return_indices: bool = False,
    *,
    layout: str | None = None,
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: np.ndarray | None = None,
) -> Call:
    """Take maxima down to `output_size`. 1 is global pooling, and None keeps an axis.

    >>> nk.adaptive_max_pool1d([1, 3, 2], 1)
    array([3])
    """
    arguments = "max", return_indices, rank, (output_size,), layout, nan_policy, algorithm
    return PoolArguments.of_extreme, arguments, {"x": x}, out


def _max_unpool(
    rank: int,
    x: ArrayLike,
    /,
    indices: ArrayLike,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    output_size: PerAxis | None = None,
    *,
    layout: str | None = None,
    out: np.ndarray | None = None,
) -> Call:
    """Put each value where its index points, and zeros elsewhere. An index of -1 is skipped.

    >>> nk.max_unpool1d([5, 3], [1, 3], 2)
    array([0, 5, 0, 3])
    """
    arguments = rank, kernel_size, stride, padding, output_size, layout
    return UnpoolArguments.checked, arguments, {"x": x, "indices": indices}, out


max_pool1d, max_pool2d, max_pool3d = (at_rank(_max_pool, rank) for rank in (1, 2, 3))
min_pool1d, min_pool2d, min_pool3d = (at_rank(_min_pool, rank) for rank in (1, 2, 3))
avg_pool1d, avg_pool2d, avg_pool3d = (at_rank(_avg_pool, rank) for rank in (1, 2, 3))
lp_pool1d, lp_pool2d, lp_pool3d = (at_rank(_lp_pool, rank) for rank in (1, 2, 3))
rms_pool1d, rms_pool2d, rms_pool3d = (at_rank(_rms_pool, rank) for rank in (1, 2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = (
    at_rank(_adaptive_avg_pool, rank) for rank in (1, 2, 3)
)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = (
    at_rank(_adaptive_max_pool, rank) for rank in (1, 2, 3)
)
max_unpool1d, max_unpool2d, max_unpool3d = (at_rank(_max_unpool, rank) for rank in (1, 2, 3))
