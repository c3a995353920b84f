"""The gradients of a convolution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from ..._operations.gradients import InputGradientArguments, WeightGradientArguments
from ..conv import CONVOLUTION
from ..docstrings import documented
from ..public import described, operation_without_alias
from ..signatures import Array, Padding, PerAxis
from ..transposed import TRANSPOSED, has_finite_weights
from . import GRADIENTS, INPUT_GRADIENT

_OF_INPUT = {**CONVOLUTION, **GRADIENTS, "algorithm": TRANSPOSED["algorithm"]}
_OF_WEIGHT = {
    **CONVOLUTION,
    **GRADIENTS,
    "input": CONVOLUTION["x"],
    "weight_size": """sequence of int
        `(C_out, C // groups, *kernel)`, or spatial axes only for a weight that filters every plane alike.""",
    "algorithm": """{"auto", "winograd", "direct", "depthwise", "im2col"}
        A forced one that declines the call raises `UnsupportedError`. `explain` says which one runs.""",
}
_WEIGHT_GRADIENT = """ndarray
    Of shape `weight_size`."""


def _of_input(layer: tuple, input_size: Any, weight: Any, grad_output: Any, out: Any) -> Any:
    *_, algorithm = layer
    arguments = input_size, has_finite_weights(grad_output, weight, algorithm), *layer
    return described(InputGradientArguments.checked, arguments, {"weight": weight, "grad_output": grad_output}, out)


def _of_weight(layer: tuple, x: Any, weight_size: Any, grad_output: Any, out: Any) -> Any:
    operands = {"input": x, "grad_output": grad_output}
    return described(WeightGradientArguments.checked, (weight_size, *layer), operands, out)


@operation_without_alias
@documented(_OF_INPUT, returns=INPUT_GRADIENT)
def conv1d_input(
    input_size: Sequence[int],
    weight: ArrayLike,
    grad_output: ArrayLike,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    layout: str = "NCW",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """The gradient of `conv1d` with respect to its input.

    Examples
    --------
    >>> nk.grad.conv1d_input((4,), [1, 10], [1, 2, 3])
    array([ 1., 12., 23., 30.])
    """
    return _of_input((1, stride, padding, dilation, groups, layout, algorithm), input_size, weight, grad_output, out)


@operation_without_alias
@documented(_OF_INPUT, returns=INPUT_GRADIENT)
def conv2d_input(
    input_size: Sequence[int],
    weight: ArrayLike,
    grad_output: ArrayLike,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    layout: str = "NCHW",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """The gradient of `conv2d` with respect to its input.

    Examples
    --------
    >>> nk.grad.conv2d_input((2, 3), [[1, 10], [100, 0]], [[1, 2]])
    array([[  1.,  12.,  20.],
           [100., 200.,   0.]])
    """
    return _of_input((2, stride, padding, dilation, groups, layout, algorithm), input_size, weight, grad_output, out)


@operation_without_alias
@documented(_OF_INPUT, returns=INPUT_GRADIENT)
def conv3d_input(
    input_size: Sequence[int],
    weight: ArrayLike,
    grad_output: ArrayLike,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    layout: str = "NCDHW",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """The gradient of `conv3d` with respect to its input.

    Examples
    --------
    >>> nk.grad.conv3d_input((4, 7, 7, 7), np.ones((2, 4, 2, 2, 2)), np.ones((2, 3, 3, 3)), stride=2).shape
    (4, 7, 7, 7)
    """
    return _of_input((3, stride, padding, dilation, groups, layout, algorithm), input_size, weight, grad_output, out)


@operation_without_alias
@documented(_OF_WEIGHT, returns=_WEIGHT_GRADIENT)
def conv1d_weight(
    input: ArrayLike,
    weight_size: Sequence[int],
    grad_output: ArrayLike,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    layout: str = "NCW",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """The gradient of `conv1d` with respect to its weight, summed over the batch.

    Examples
    --------
    >>> nk.grad.conv1d_weight([1, 2, 3], (2,), [1, 10])
    array([21., 32.])
    """
    return _of_weight((1, stride, padding, dilation, groups, layout, algorithm), input, weight_size, grad_output, out)


@operation_without_alias
@documented(_OF_WEIGHT, returns=_WEIGHT_GRADIENT)
def conv2d_weight(
    input: ArrayLike,
    weight_size: Sequence[int],
    grad_output: ArrayLike,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    layout: str = "NCHW",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """The gradient of `conv2d` with respect to its weight, summed over the batch.

    Examples
    --------
    >>> nk.grad.conv2d_weight([[1, 2, 3], [4, 5, 6]], (2, 2), [[1, 10]])
    array([[21., 32.],
           [54., 65.]])
    """
    return _of_weight((2, stride, padding, dilation, groups, layout, algorithm), input, weight_size, grad_output, out)


@operation_without_alias
@documented(_OF_WEIGHT, returns=_WEIGHT_GRADIENT)
def conv3d_weight(
    input: ArrayLike,
    weight_size: Sequence[int],
    grad_output: ArrayLike,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    layout: str = "NCDHW",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """The gradient of `conv3d` with respect to its weight, summed over the batch.

    Examples
    --------
    >>> nk.grad.conv3d_weight(np.ones((4, 7, 7, 7)), (2, 4, 2, 2, 2), np.ones((2, 3, 3, 3)), stride=2).shape
    (2, 4, 2, 2, 2)
    """
    return _of_weight((3, stride, padding, dilation, groups, layout, algorithm), input, weight_size, grad_output, out)
