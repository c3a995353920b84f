"""The functions and the plan of `numbakernels.quantized`."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._backends.arrays import views_of
from .._backends.host import own_copy
from .._codegen.dot import LARGEST_7_BIT_WEIGHT
from .._operations.convolution import ConvolutionArguments
from .._operations.dtypes import FLOAT32, INT32, largest_magnitude, value_range
from .._operations.quantization import (
    BYTE_TYPES,
    Affine,
    DequantizeArguments,
    QuantizeArguments,
    checked_affine,
    checked_scales,
)
from .._operations.quantized_convolution import QuantizedArguments, bias_and_scaling, centred
from .conv import CONVOLUTION
from .docstrings import documented
from .plan import LAYOUT, Plan, argument, arguments_in, rank_of
from .public import described, operation, public
from .signatures import Activation, Array, Padding, PerAxis

_MODULE = "numbakernels.quantized"
_PARAMETERS = {
    **CONVOLUTION,
    "q": "Affine\nWhat the integers stand for.",
    "weight": "array_like of int8 or uint8\n`(out_channels, in_channels / groups, *kernel)`.",
    "bias": "array_like of int, optional\nOne for each output channel, in units of `input.scale * weight_scale`.",
    "input": "Affine\nWhat the input's integers stand for. Padding holds its zero point.",
    "weight_scale": "float or array_like\nOne for all the weights, or one for each output channel.",
    "weight_zero_point": "int or array_like\nOne for all the weights, or one for each output channel.",
    "output": "Affine or None\nWhat the result's integers stand for. None gives float32.",
    "layout": LAYOUT,
    "activation": "str, tuple or None\nAs in `conv2d`. It applies to the real numbers, before they are quantised.",
}


@operation
@documented({**_PARAMETERS, "x": "array_like\nReal numbers, of any shape."})
def quantize(x: ArrayLike, /, q: Affine, *, out: Array | None = None) -> Array:
    """Divide by the scale in float32, round half to even, add the zero point, and saturate.

    Returns
    -------
    ndarray
        Of `q.dtype`. NaN gives the lowest integer.

    Examples
    --------
    >>> nk.quantized.quantize([-9, 0.25, 0.75, 999], nk.quantized.Affine(0.5, 10))
    array([  0,  10,  12, 255], dtype=uint8)
    """
    return described(QuantizeArguments.checked, (q,), {"x": x}, out)


@operation
@documented({**_PARAMETERS, "x": "array_like\nIntegers of `q.dtype`, of any shape."})
def dequantize(x: ArrayLike, /, q: Affine, *, out: Array | None = None) -> Array:
    """Take away the zero point, and multiply by the scale.

    Returns
    -------
    ndarray
        Of float32.

    Examples
    --------
    >>> nk.quantized.dequantize(np.uint8([0, 13]), nk.quantized.Affine(0.5, 10))
    array([-5. ,  1.5], dtype=float32)
    """
    return described(DequantizeArguments.checked, (q,), {"x": x}, out)


quantize.__module__ = dequantize.__module__ = _MODULE


def _as_checked(checked: QuantizedArguments) -> QuantizedArguments:
    return checked


def _per_channel(name: str, values: np.ndarray, channels: int) -> np.ndarray:
    if values.shape not in ((), (1,), (channels,)):
        raise ValueError(
            f"{name} must be one number, or one for each of {channels} channels, got shape {values.shape}."
        )
    return np.broadcast_to(values, channels)


def _integers(name: str, value: Any, dtype: np.dtype) -> np.ndarray:
    """Copy an array of integers, and check that `dtype` can hold them."""
    array, (low, high) = own_copy(name, value), value_range(dtype)
    if array.dtype.kind not in "iu":
        raise TypeError(f"{name} must hold integers, got dtype {array.dtype}.")
    if ((array < low) | (array > high)).any():
        raise ValueError(f"{name} must lie within {dtype}, got {array.min()} to {array.max()}.")
    return array


@documented(_PARAMETERS)
class ConvPlan(Plan):
    """A quantised convolution layer, as ONNX's QLinearConv: exact int32 sums, rounding half to even, and saturation.

    Its arguments are also its read-only attributes. Threads may share a plan, and a pickled one opens on any CPU.

    Examples
    --------
    >>> q = nk.quantized.Affine(0.5, 128)
    >>> plan = nk.quantized.ConvPlan(np.int8([[[1, 3]]]), padding=1, input=q, weight_scale=0.25, output=q)
    >>> plan(np.uint8([[136, 144]]))
    array([[134, 142, 132]], dtype=uint8)
    """

    __module__ = _MODULE

    input = argument("input")
    weight_scale = argument("weight_scale")
    weight_zero_point = argument("weight_zero_point")
    output = argument("output")

    @public
    def __init__(
        self,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        *,
        input: Affine,
        weight_scale: ArrayLike,
        weight_zero_point: ArrayLike = 0,
        output: Affine | None,
        layout: str | None = None,
        activation: Activation = None,
    ) -> None:
        given = arguments_in(locals())
        stored = own_copy("weight", weight)
        if stored.dtype not in BYTE_TYPES:
            raise TypeError(f"weight must be int8 or uint8, got {stored.dtype}.")
        if stored.ndim != (rank := rank_of(stored, layout)) + 2:
            raise ValueError(f'weight needs {rank + 2} axes for layout="{layout}", got shape {stored.shape}.')
        forward = ConvolutionArguments.checked(rank, stride, padding, dilation, groups, layout, activation=activation)
        biases = np.zeros(len(stored), INT32) if bias is None else _integers("bias", bias, INT32)
        forward.checked_filter(*views_of({"weight": stored, "bias": biases}, [stored, biases], None)[:2])
        source, target = checked_affine("input", input), None if output is None else checked_affine("output", output)
        zero_points = _integers("weight_zero_point", weight_zero_point, stored.dtype)
        by_filter = _per_channel("weight_zero_point", zero_points, len(stored)).reshape(-1, *[1] * (rank + 1))
        moved = centred(stored, by_filter)
        given_scales = checked_scales("weight_scale", own_copy("weight_scale", weight_scale))
        scales = _per_channel("weight_scale", given_scales, len(stored))
        forward = forward._replace(prepacked=True, has_7_bit_weights=largest_magnitude(moved) <= LARGEST_7_BIT_WEIGHT)
        self._checked = QuantizedArguments(forward, source, target)
        folded, scaling = bias_and_scaling(moved, biases, scales * FLOAT32.type(source.scale), source)
        self._operands: dict[str, Any] = {"weight": moved, "bias": folded, "residual": None, "scaling": scaling}
        arrays = {"weight": stored, "bias": None if bias is None else biases}
        settings = {name: value for name, value in given.items() if name not in arrays}
        self._start(arrays | copy.deepcopy(settings), tuple(self._operands.values()))

    def _add_real_bias(self, bias: np.ndarray) -> None:
        """Add a bias in real numbers, for a model whose bias is not a multiple of `input.scale * weight_scale`."""
        self._operands["scaling"][1] += bias

    def _bind(self, x: ArrayLike, /, *, residual: ArrayLike | None = None, out: Array | None = None) -> tuple:
        if residual is not None:
            raise TypeError("a quantised plan takes no residual. Dequantise both arrays, and add them.")
        return _as_checked, (self._checked,), {"x": x, **self._operands}, out
