"""Lp and RMS pooling."""

from __future__ import annotations

from numpy.typing import ArrayLike

from ..._operations.pooling import PoolArguments
from ..docstrings import documented
from ..public import described, operation
from ..signatures import Array, Padding, PerAxis
from . import POOLING

_NORMS = {
    **POOLING,
    "norm_type": """float
        The power `p`: positive, or infinite for the largest magnitude.""",
    "algorithm": """{"auto", "general"}
        Both run the same algorithm, since only "general" computes norms.""",
}
_RESULT = """ndarray
    `(*batch, C, $outputs)` if channels come first. Integers give float64."""


@operation
@documented(_NORMS, returns=_RESULT)
def lp_pool1d(
    x: ArrayLike,
    /,
    norm_type: float,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    ceil_mode: bool = False,
    *,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    layout: str = "NCW",
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """`sum(abs(x) ** p) ** (1 / p)` over each window of a signal.

    Examples
    --------
    >>> nk.lp_pool1d([3, -4], 2, 2)
    array([5.])
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = "lp", norm_type, True, 1, windows, layout, nan_policy, algorithm
    return described(PoolArguments.of_norm, arguments, {"x": x}, out)


@operation
@documented(_NORMS, returns=_RESULT)
def lp_pool2d(
    x: ArrayLike,
    /,
    norm_type: float,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    ceil_mode: bool = False,
    *,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    layout: str = "NCHW",
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """`sum(abs(x) ** p) ** (1 / p)` over each window of an image.

    Examples
    --------
    >>> nk.lp_pool2d([[1, -2], [2, 4]], 2, 2)
    array([[5.]])
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = "lp", norm_type, True, 2, windows, layout, nan_policy, algorithm
    return described(PoolArguments.of_norm, arguments, {"x": x}, out)


@operation
@documented(_NORMS, returns=_RESULT)
def lp_pool3d(
    x: ArrayLike,
    /,
    norm_type: float,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    ceil_mode: bool = False,
    *,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    layout: str = "NCDHW",
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """`sum(abs(x) ** p) ** (1 / p)` over each window of a volume.

    Examples
    --------
    >>> nk.lp_pool3d(-np.ones((2, 2, 2)), 1, 2)
    array([[[8.]]])
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = "lp", norm_type, True, 3, windows, layout, nan_policy, algorithm
    return described(PoolArguments.of_norm, arguments, {"x": x}, out)


@operation
@documented(_NORMS, returns=_RESULT)
def rms_pool1d(
    x: ArrayLike,
    /,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    dilation: PerAxis = 1,
    layout: str = "NCW",
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """The root of the average of the squares in each window of a signal.

    Examples
    --------
    >>> nk.rms_pool1d([1, -7], 2)
    array([5.])
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = "rms", 2, count_include_pad, 1, windows, layout, nan_policy, algorithm
    return described(PoolArguments.of_norm, arguments, {"x": x}, out)


@operation
@documented(_NORMS, returns=_RESULT)
def rms_pool2d(
    x: ArrayLike,
    /,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    dilation: PerAxis = 1,
    layout: str = "NCHW",
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """The root of the average of the squares in each window of an image.

    Examples
    --------
    >>> nk.rms_pool2d([[1, -7], [7, 1]], 2)
    array([[5.]])
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = "rms", 2, count_include_pad, 2, windows, layout, nan_policy, algorithm
    return described(PoolArguments.of_norm, arguments, {"x": x}, out)


@operation
@documented(_NORMS, returns=_RESULT)
def rms_pool3d(
    x: ArrayLike,
    /,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: Padding = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    *,
    dilation: PerAxis = 1,
    layout: str = "NCDHW",
    nan_policy: str = "propagate",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """The root of the average of the squares in each window of a volume.

    Examples
    --------
    >>> nk.rms_pool3d(np.full((2, 2, 2), -3), 2)
    array([[[3.]]])
    """
    windows = kernel_size, stride, padding, dilation, ceil_mode
    arguments = "rms", 2, count_include_pad, 3, windows, layout, nan_policy, algorithm
    return described(PoolArguments.of_norm, arguments, {"x": x}, out)
