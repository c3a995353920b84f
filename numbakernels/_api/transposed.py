"""Transposed convolution."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from .._backends.arrays import headroom, is_known_finite
from .._operations.transposed import TransposedArguments
from .conv import CONVOLUTION
from .docstrings import documented
from .public import described, operation
from .signatures import Array, Padding, PerAxis

_TRANSPOSED = {
    **CONVOLUTION,
    "weight": """array_like
        `(C, C_out // groups, *kernel)`, or spatial axes only to treat every plane alike.""",
    "stride": """int or sequence of int
        The step in the result between neighbours in the input.""",
    "padding": """int, sequence or {"valid", "same", "same_lower", "full"}
        Cells cropped from each side of the result: one count for all, one for each axis, or
        `$sides`. "same" leaves `size * stride` cells.""",
    "output_padding": """int or sequence of int
        Cells added at the end of each axis. It must be below the stride or the dilation.""",
}


def _transposed(arguments: tuple, x: Any, weight: Any, bias: Any, out: Any) -> Any:
    arguments = *arguments, headroom(x, bias), is_known_finite(weight)
    return described(TransposedArguments.checked, arguments, {"x": x, "weight": weight, "bias": bias}, out)


@operation
@documented(_TRANSPOSED)
def conv_transpose1d(
    x: ArrayLike,
    /,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    *,
    layout: str = "NCW",
    out: Array | None = None,
) -> Array:
    """The adjoint of `conv1d`: each input cell adds a scaled copy of the kernel to the result.

    Returns
    -------
    ndarray
        `(*batch, C_out, W_out)` if channels come first.

    Examples
    --------
    >>> nk.conv_transpose1d([1, 2], [1, 10, 100], stride=2)
    array([  1,  10, 102,  20, 200])
    """
    return _transposed((1, stride, padding, output_padding, groups, dilation, layout), x, weight, bias, out)


@operation
@documented(_TRANSPOSED)
def conv_transpose2d(
    x: ArrayLike,
    /,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    *,
    layout: str = "NCHW",
    out: Array | None = None,
) -> Array:
    """The adjoint of `conv2d`: each input cell adds a scaled copy of the kernel to the result.

    Returns
    -------
    ndarray
        `(*batch, C_out, H_out, W_out)` if channels come first.

    Examples
    --------
    >>> nk.conv_transpose2d([[1, 2]], [[1, 1], [1, 1]], stride=2)
    array([[1, 1, 2, 2],
           [1, 1, 2, 2]])
    """
    return _transposed((2, stride, padding, output_padding, groups, dilation, layout), x, weight, bias, out)


@operation
@documented(_TRANSPOSED)
def conv_transpose3d(
    x: ArrayLike,
    /,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
    *,
    layout: str = "NCDHW",
    out: Array | None = None,
) -> Array:
    """The adjoint of `conv3d`: each input cell adds a scaled copy of the kernel to the result.

    Returns
    -------
    ndarray
        `(*batch, C_out, D_out, H_out, W_out)` if channels come first.

    Examples
    --------
    >>> nk.conv_transpose3d(np.ones((4, 5, 5, 5)), np.ones((4, 2, 2, 2, 2)), stride=2).shape
    (2, 10, 10, 10)
    """
    return _transposed((3, stride, padding, output_padding, groups, dilation, layout), x, weight, bias, out)
