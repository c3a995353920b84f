"""Average pooling."""

from __future__ import annotations

from numpy.typing import ArrayLike

from ..._operations.pooling import PoolArguments
from ..docstrings import documented
from ..public import described, operation
from ..signatures import Array, Padding, PerAxis
from . import AVERAGES, POOLING


@operation
@documented(POOLING, returns=AVERAGES)
def avg_pool1d(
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
    layout: str = "NCW",
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """The average of each window of a signal.

    Examples
    --------
    >>> nk.avg_pool1d([1.0, 2.0, 3.0, 4.0], 3, 2, 1, ceil_mode=True, count_include_pad=False)
    array([1.5, 3. , 4. ])
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = count_include_pad, divisor_override, zero_point, 1, windows, layout, nan_policy, algorithm
    return described(PoolArguments.of_average, arguments, {"x": x}, out)


@operation
@documented(POOLING, returns=AVERAGES)
def avg_pool2d(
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
    layout: str = "NCHW",
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """The average of each window of an image.

    Examples
    --------
    >>> nk.avg_pool2d([[1.0, 5, 2, 3], [4, 0, 8, 6]], 2)
    array([[2.5 , 4.75]])
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = count_include_pad, divisor_override, zero_point, 2, windows, layout, nan_policy, algorithm
    return described(PoolArguments.of_average, arguments, {"x": x}, out)


@operation
@documented(POOLING, returns=AVERAGES)
def avg_pool3d(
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
    layout: str = "NCDHW",
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """The average of each window of a volume.

    Examples
    --------
    >>> nk.avg_pool3d(np.arange(16.0).reshape(2, 2, 4), 2)
    array([[[6.5, 8.5]]])
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = count_include_pad, divisor_override, zero_point, 3, windows, layout, nan_policy, algorithm
    return described(PoolArguments.of_average, arguments, {"x": x}, out)
