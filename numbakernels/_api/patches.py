"""im2col and its adjoint."""

import numpy as np
from numpy.typing import ArrayLike

from .._operations.patches import FoldArguments, UnfoldArguments
from .conv import Padding, PerAxis
from .public import Call, operation


@operation
def im2col(
    x: ArrayLike,
    /,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    stride: PerAxis = 1,
    *,
    layout: str = "NCHW",
    pad_value: complex = 0,
    bias_column: bool = False,
    out: np.ndarray | None = None,
) -> Call:
    """Copy out every window as a patch.

    >>> nk.im2col([[1, 2, 3]], 2, layout="NCW")
    array([[1, 2],
           [2, 3]])

    Channels first gives `(N, C * taps, L)`, and channels last `(N, L, taps * C)`. `layout` sets the
    rank. `bias_column` ends each patch with a 1.
    """
    arguments = pad_value, bias_column, kernel_size, dilation, padding, stride, layout
    return UnfoldArguments.checked, arguments, {"x": x}, out


@operation
def col2im(
    columns: ArrayLike,
    /,
    output_size: PerAxis,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: Padding = 0,
    stride: PerAxis = 1,
    *,
    layout: str = "NCHW",
    out: np.ndarray | None = None,
) -> Call:
    """The adjoint of `im2col`: overlapping patches add up, integers in int64.

    >>> nk.col2im([[1, 2], [2, 3]], 3, 2, layout="NCW")
    array([[1, 4, 3]])
    """
    arguments = output_size, kernel_size, dilation, padding, stride, layout
    return FoldArguments.checked, arguments, {"columns": columns}, out
