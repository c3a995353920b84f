"""The public functions `conv_transpose1d`, `conv_transpose2d` and `conv_transpose3d`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._backends.arrays import headroom, is_known_finite
from .._operations.transposed import TransposedArguments
from .conv import CONVOLUTION
from .docstrings import documented
from .public import described, scanning_layer
from .signatures import Activation, Array, Padding, PerAxis

TRANSPOSED = {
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
    "algorithm": """{"auto", "col2im", "winograd", "polyphase", "direct", "depthwise", "im2col"}
        "col2im" is a product whose results are added up. The others run each phase of the stride as a plain
        convolution. A forced one that declines the call raises `UnsupportedError`.""",
}
_RESULT = """ndarray
    `(*batch, C_out, $outputs)` if channels come first."""
_FEW_WEIGHTS, _MANY_PIXELS = 1 << 16, 256


def _is_worth_scanning(x: Any, weight: Any) -> bool:
    """With many weights and few pixels "col2im" wins anyway, and a scan of the weights would double its time."""
    if not (isinstance(x, np.ndarray) and isinstance(weight, np.ndarray)):
        return True
    return weight.size <= _FEW_WEIGHTS or x.size >= _MANY_PIXELS * len(weight)


def has_finite_weights(x: Any, weight: Any, algorithm: Any) -> bool:
    """Running the phases as plain convolutions multiplies weights by zero padding, which turns inf into NaN."""
    is_forced = not isinstance(algorithm, str) or algorithm != "auto"
    return (is_forced or _is_worth_scanning(x, weight)) and is_known_finite(weight)


def _transposed(arguments: tuple, x: Any, weight: Any, bias: Any, residual: Any, out: Any) -> Any:
    is_finite = has_finite_weights(x, weight, arguments[-1])
    operands = {"x": x, "weight": weight, "bias": bias, "residual": residual}
    return described(TransposedArguments.checked, (*arguments, headroom(x, bias, residual), is_finite), operands, out)


@scanning_layer(has_finite_weights)
@documented(TRANSPOSED, returns=_RESULT)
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
    activation: Activation = None,
    residual: ArrayLike | None = None,
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """The adjoint of `conv1d`: each input cell adds a scaled copy of the kernel to the result.

    Examples
    --------
    >>> nk.conv_transpose1d([1, 2], [1, 10, 100], stride=2)
    array([  1,  10, 102,  20, 200])
    """
    arguments = 1, stride, padding, output_padding, groups, dilation, layout, activation, algorithm
    return _transposed(arguments, x, weight, bias, residual, out)


@scanning_layer(has_finite_weights)
@documented(TRANSPOSED, returns=_RESULT)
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
    activation: Activation = None,
    residual: ArrayLike | None = None,
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """The adjoint of `conv2d`: each input cell adds a scaled copy of the kernel to the result.

    Examples
    --------
    >>> nk.conv_transpose2d([[1, 2]], [[1, 1], [1, 1]], stride=2)
    array([[1, 1, 2, 2],
           [1, 1, 2, 2]])
    """
    arguments = 2, stride, padding, output_padding, groups, dilation, layout, activation, algorithm
    return _transposed(arguments, x, weight, bias, residual, out)


@scanning_layer(has_finite_weights)
@documented(TRANSPOSED, returns=_RESULT)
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
    activation: Activation = None,
    residual: ArrayLike | None = None,
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """The adjoint of `conv3d`: each input cell adds a scaled copy of the kernel to the result.

    Examples
    --------
    >>> nk.conv_transpose3d(np.ones((4, 5, 5, 5)), np.ones((4, 2, 2, 2, 2)), stride=2).shape
    (2, 10, 10, 10)
    """
    arguments = 3, stride, padding, output_padding, groups, dilation, layout, activation, algorithm
    return _transposed(arguments, x, weight, bias, residual, out)
