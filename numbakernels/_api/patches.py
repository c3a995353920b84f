"""The public functions `im2col` and `col2im`, which convert between an image and a matrix of its windows."""

from __future__ import annotations

from numpy.typing import ArrayLike

from .._operations.patches import FoldArguments, UnfoldArguments
from .docstrings import WINDOWS, documented
from .public import described, operation
from .signatures import Array, Padding, PerAxis

_PATCHES = {
    **WINDOWS,
    "columns": """array_like
        Patches, laid out as `im2col` gives them.""",
    "output_size": """int or sequence of int
        The size of the result's spatial axes.""",
    "layout": """{"NCHW", "NHWC", "NCW", "NWC", "NCDHW", "NDHWC"}
        Whether channels come first or last, and how many spatial axes there are. The N may be left out.""",
    "pad_value": """scalar
        What the padding holds.""",
    "bias_column": """bool
        Whether each patch ends with a 1.""",
}


@operation
@documented(_PATCHES)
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
    out: Array | None = None,
) -> Array:
    """Copy out every window as a patch.

    Returns
    -------
    ndarray
        For L windows, `(*batch, C * taps, L)`, or `(*batch, L, taps * C)` if channels come last.

    Examples
    --------
    >>> nk.im2col([[1, 2, 3]], 2, layout="NCW")
    array([[1, 2],
           [2, 3]])
    """
    arguments = pad_value, bias_column, kernel_size, dilation, padding, stride, layout
    return described(UnfoldArguments.checked, arguments, {"x": x}, out)


@operation
@documented(_PATCHES)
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
    out: Array | None = None,
) -> Array:
    """The adjoint of `im2col`: overlapping patches add up.

    Returns
    -------
    ndarray
        `(*batch, C, *output_size)` if channels come first. Integers are summed in int64.

    Examples
    --------
    >>> nk.col2im([[1, 2], [2, 3]], 3, 2, layout="NCW")
    array([[1, 4, 3]])
    """
    arguments = output_size, kernel_size, dilation, padding, stride, layout
    return described(FoldArguments.checked, arguments, {"columns": columns}, out)
