"""im2col and its adjoint."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._backends import backend_for
from .._lowering.pooling import Sliding
from .._operations import arguments
from .conv import Padding, PerAxis
from .public import operation


def _windows(kernel_size: Any, dilation: Any, padding: Any, stride: Any, layout: Any) -> tuple[Sliding, bool]:
    rank, channels_first = arguments.layout(layout)
    return Sliding.checked(
        rank, kernel_size, arguments.per_axis("stride", stride, rank), padding, dilation
    ), channels_first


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
) -> Any:
    """Copy out every window as a patch.

    >>> nk.im2col([[1, 2, 3]], 2, layout="NCW")
    array([[1, 2],
           [2, 3]])

    Channels first gives `(N, C * taps, L)`, and channels last `(N, L, taps * C)`. `layout` sets the
    rank. `bias_column` ends each patch with a 1.
    """
    windows, channels_first = _windows(kernel_size, dilation, padding, stride, layout)
    return backend_for(x).im2col(x, windows, channels_first, pad_value, arguments.flag("bias_column", bias_column), out)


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
) -> Any:
    """The adjoint of `im2col`: overlapping patches add up, integers in int64.

    >>> nk.col2im([[1, 2], [2, 3]], 3, 2, layout="NCW")
    array([[1, 4, 3]])
    """
    return backend_for(columns).col2im(
        columns, output_size, *_windows(kernel_size, dilation, padding, stride, layout), out
    )
