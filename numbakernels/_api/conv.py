"""The public functions `conv1d`, `conv2d` and `conv3d`."""

from __future__ import annotations

from typing import Any

from numpy.typing import ArrayLike

from .._backends.arrays import headroom
from .._operations.convolution import ConvolutionArguments
from .docstrings import WINDOWS, documented
from .public import described, layer
from .signatures import Activation, Array, Padding, PerAxis

CONVOLUTION = {
    **WINDOWS,
    "weight": """array_like
        `(C_out, C // groups, *kernel)`. With spatial axes only, it filters every plane alike,
        and `x` needs no channel axis.""",
    "bias": """array_like, optional
        One value for each output channel, or a scalar for a weight with spatial axes only.""",
    "groups": """int
        Splits the channels into this many independent layers. With C groups the layer is depthwise.""",
    "padding_mode": """{"zeros", "reflect", "replicate", "circular"}
        What the padding holds.""",
    "activation": """str, (low, high) or ("leaky_relu", slope)
        "relu", "relu6" or `(low, high)` clamp. For floats there are also "leaky_relu", "sigmoid",
        "tanh", "silu", "gelu", "hardswish" and "hardsigmoid".""",
    "residual": """array_like, optional
        Added before the activation. It must broadcast to the result.""",
    "weight_layout": """{"OIHW", "HWIO"}
        "HWIO" takes the weight as `(*kernel, C // groups, C_out)`.""",
    "algorithm": """{"auto", "winograd", "polyphase", "direct", "depthwise", "im2col"}
        A forced one that declines the call raises `UnsupportedError`. `explain` says which one runs.""",
}
_RESULT = """ndarray
    `activation(sum + bias + residual)`: `(*batch, C_out, $outputs)` if channels come first.
    Integers are summed exactly, in int32 or int64."""


def _conv(arguments: tuple, x: Any, weight: Any, bias: Any, residual: Any, out: Any) -> Any:
    operands = {"x": x, "weight": weight, "bias": bias, "residual": residual}
    return described(ConvolutionArguments.checked, (*arguments, headroom(x, bias, residual)), operands, out)


@layer
@documented(CONVOLUTION, returns=_RESULT)
def conv1d(
    x: ArrayLike,
    /,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    layout: str = "NCW",
    padding_mode: str = "zeros",
    activation: Activation = None,
    residual: ArrayLike | None = None,
    weight_layout: str = "OIHW",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """Cross-correlate a signal with `weight`, as a layer of a neural network does.

    For many calls with the same weights, a `ConvPlan` is faster.

    Examples
    --------
    >>> nk.conv1d([1, 2, 3, 4], [1, 10], padding="same")
    array([21, 32, 43,  4])
    """
    arguments = 1, stride, padding, dilation, groups, layout, padding_mode, activation, weight_layout, algorithm
    return _conv(arguments, x, weight, bias, residual, out)


@layer
@documented(CONVOLUTION, returns=_RESULT)
def conv2d(
    x: ArrayLike,
    /,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    layout: str = "NCHW",
    padding_mode: str = "zeros",
    activation: Activation = None,
    residual: ArrayLike | None = None,
    weight_layout: str = "OIHW",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """Cross-correlate an image with `weight`, as a layer of a neural network does.

    For many calls with the same weights, a `ConvPlan` is faster.

    Examples
    --------
    >>> nk.conv2d([[1, 2, 3], [4, 5, 6]], [[1, 0], [0, 10]])
    array([[51, 62]])
    >>> x, weight = np.ones((1, 3, 32, 32), np.float32), np.ones((8, 3, 3, 3), np.float32)
    >>> nk.conv2d(x, weight, stride=2, padding=1, activation="relu").shape
    (1, 8, 16, 16)
    """
    arguments = 2, stride, padding, dilation, groups, layout, padding_mode, activation, weight_layout, algorithm
    return _conv(arguments, x, weight, bias, residual, out)


@layer
@documented(CONVOLUTION, returns=_RESULT)
def conv3d(
    x: ArrayLike,
    /,
    weight: ArrayLike,
    bias: ArrayLike | None = None,
    stride: PerAxis = 1,
    padding: Padding = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
    *,
    layout: str = "NCDHW",
    padding_mode: str = "zeros",
    activation: Activation = None,
    residual: ArrayLike | None = None,
    weight_layout: str = "OIHW",
    algorithm: str = "auto",
    out: Array | None = None,
) -> Array:
    """Cross-correlate a volume with `weight`, as a layer of a neural network does.

    For many calls with the same weights, a `ConvPlan` is faster.

    Examples
    --------
    >>> nk.conv3d(np.ones((2, 3, 4)), np.ones((2, 2, 2)))
    array([[[8., 8., 8.],
            [8., 8., 8.]]])
    """
    arguments = 3, stride, padding, dilation, groups, layout, padding_mode, activation, weight_layout, algorithm
    return _conv(arguments, x, weight, bias, residual, out)
