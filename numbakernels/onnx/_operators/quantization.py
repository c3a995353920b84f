"""Quantised models. A dequantised value keeps its integers, so that the operator that reads it can work on those."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from onnx import helper

from ..._api.quantized import ConvPlan, dequantize, quantize
from ..._backends.arrays import Traced
from ..._operations.dtypes import FLOAT32, INT32, value_range
from ..._operations.quantization import BYTE_TYPES, Affine
from . import arithmetic, layers, shapes


def _are_known(*values: Any) -> bool:
    return not any(isinstance(value, Traced) for value in values)


def _affine(scale: Any, zero_point: Any, dtype: np.dtype) -> Affine | None:
    """If these are constants that our kernels take."""
    if not _are_known(scale, zero_point) or dtype not in BYTE_TYPES or scale.dtype != FLOAT32:
        return None
    is_valid = scale.size == zero_point.size == 1 and 0 < scale.item() < np.inf
    return Affine(scale.item(), zero_point.item(), dtype) if is_valid else None


@dataclass(frozen=True, eq=False)
class Quantized:
    """It stands for `(integers - zero_point) * scale`, and those broadcast."""

    integers: Any
    scale: Any
    zero_point: Any

    @property
    def affine(self) -> Affine | None:
        return _affine(self.scale, self.zero_point, self.integers.dtype)

    @functools.cached_property
    def real(self) -> Any:
        if self.affine and not _are_known(self.integers):
            return dequantize(self.integers, self.affine)
        wide = np.result_type(self.integers.dtype, FLOAT32)
        return (np.subtract(self.integers.astype(wide), self.zero_point) * self.scale).astype(self.scale.dtype)

    def transposed(self) -> "Quantized":
        return Quantized(self.integers.T, self.scale.T, self.zero_point.T)


def as_real(value: Any) -> Any:
    return value.real if isinstance(value, Quantized) else value


def _along(axis: int, x: Any, values: Any) -> Any:
    """One number, or one for each index of that axis, so that they broadcast."""
    if values.size == 1:
        return values.reshape(())
    if values.shape != (x.shape[axis],):
        raise ValueError(f"a scale or zero point needs one number, or {x.shape[axis]}, got shape {values.shape}.")
    return values.reshape([-1 if each == axis % x.ndim else 1 for each in range(x.ndim)])


def _is_integer(dtype: np.dtype) -> bool:
    return dtype.kind in "iu" and dtype.isbuiltin == 1


def _dequantize(x: Any, scale: Any, zero_point: Any = None, axis: int = 1, block_size: int = 0) -> Any:
    if block_size or not _is_integer(x.dtype) or scale.dtype.kind != "f":
        return NotImplemented
    zero_point = np.zeros((), x.dtype) if zero_point is None else zero_point
    return Quantized(x, _along(axis, x, scale), _along(axis, x, zero_point))


def _quantize(
    x: Any,
    scale: Any,
    zero_point: Any = None,
    axis: int = 1,
    saturate: int = 1,
    block_size: int = 0,
    output_dtype: int = 2,
) -> Any:
    """The default `output_dtype` is uint8."""
    zero_point = np.zeros((), helper.tensor_dtype_to_np_dtype(output_dtype or 2)) if zero_point is None else zero_point
    if block_size or not _is_integer(dtype := zero_point.dtype):
        return NotImplemented
    if x.dtype == FLOAT32 and (affine := _affine(scale, zero_point, dtype)):
        return quantize(x, affine)
    steps = np.rint(x / _along(axis, x, scale)).astype(FLOAT32) + _along(axis, x, zero_point)
    return np.clip(steps, *value_range(dtype)).astype(dtype)


def _varies_beyond_the_outputs(values: np.ndarray) -> bool:
    return values.size > 1 and len(values) == 1


def _plan(x: Any, weight: Any, bias: Any, **settings: Any) -> ConvPlan | None:
    """It gives float32. The weight has its outputs first."""
    if not isinstance(x, Quantized) or not isinstance(weight, Quantized) or not (source := x.affine):
        return None
    integers, scales, zero_points, bias = weight.integers, weight.scale, weight.zero_point, _exactly(bias)
    if not _are_known(integers, scales, zero_points, bias) or integers.dtype not in BYTE_TYPES:
        return None
    if _varies_beyond_the_outputs(scales) or _varies_beyond_the_outputs(zero_points):
        return None
    units = scales.ravel() * FLOAT32.type(source.scale)
    steps = np.zeros(len(integers)) if bias is None else bias / units
    if not (np.abs(whole := np.rint(steps)) < 2**31).all():
        return None
    scaling = {"input": source, "weight_scale": scales.ravel(), "weight_zero_point": zero_points.ravel()}
    try:
        plan = ConvPlan(integers, whole.astype(INT32), output=None, **scaling, **settings)
    except ValueError:  # sums beyond int32, a scale of 0, or a fault that the float layer will name
        return None
    plan._add_real_bias((steps - whole) * units)
    return plan


def _exactly(bias: Any) -> Any:
    if isinstance(bias, Quantized):
        return replace(bias, scale=bias.scale.astype(float)).real
    return bias if bias is None else bias.astype(float)


def _conv(x: Any, weight: Any, bias: Any = None, **attributes: Any) -> Any:
    rank = getattr(x, "integers", x).ndim - 2
    plan = _plan(x, weight, bias, groups=attributes.get("group", 1), **layers.windows_of(rank, **attributes))
    return plan(x.integers) if plan and plan.weight.ndim == rank + 2 else NotImplemented


def _dense(x: Any, weight: Any, bias: Any = None) -> Any:
    """The weight has a row for each output."""
    if not isinstance(weight, Quantized) or weight.integers.ndim != 2:
        return NotImplemented
    plan = _plan(x, replace(weight, integers=weight.integers[..., None]), bias, layout="NWC")
    return plan(x.integers) if plan and x.integers.ndim > 1 and x.integers.size else NotImplemented


def _matmul(a: Any, b: Any) -> Any:
    return _dense(a, b.transposed()) if isinstance(b, Quantized) else NotImplemented


def _gemm(a: Any, b: Any, c: Any = None, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0) -> Any:
    is_plain = alpha == beta == 1 and not transA
    if not is_plain or not isinstance(b, Quantized) or (c is not None and getattr(c, "integers", c).ndim != 1):
        return NotImplemented
    return _dense(a, b if transB else b.transposed(), c)


def _on_integers(operator: Callable[..., Any]) -> Callable[..., Any]:
    """For one that only moves or picks the elements of its first input."""

    def run(x: Any, *inputs: Any, **attributes: Any) -> Any:
        if not isinstance(x, Quantized) or not x.affine or attributes.get("outputs", 1) > 1:
            return NotImplemented
        integers = operator(x.integers, *map(as_real, inputs), **attributes)
        return integers if integers is NotImplemented else replace(x, integers=integers)

    run.__signature__ = inspect.signature(operator)  # type: ignore[attr-defined]
    return run


def _linear_conv(
    x: Any, x_scale: Any, x_zero: Any, w: Any, w_scale: Any, w_zero: Any, y_scale: Any, y_zero: Any,
    bias: Any = None, **attributes: Any,
) -> Any:  # fmt: skip
    x, w = _dequantize(x, x_scale, x_zero), _dequantize(w, w_scale, w_zero, axis=0)
    bias = None if bias is None else _dequantize(bias, x_scale.ravel() * w_scale.ravel(), axis=0)
    if (y := _conv(x, w, bias, **attributes)) is NotImplemented:
        y = layers.OPERATORS["Conv"](*map(as_real, (x, w, bias)), outputs=1, **attributes)
    return y if y is NotImplemented else _quantize(y, y_scale, y_zero)


def _linear_matmul(a: Any, a_scale: Any, a_zero: Any, b: Any, b_scale: Any, b_zero: Any, scale: Any, zero: Any) -> Any:
    if a_scale.ndim > 1 or b_scale.ndim > 1 or not all(_is_integer(each.dtype) for each in (a, b, zero)):
        return NotImplemented
    a = _dequantize(a, a_scale.astype(FLOAT32), a_zero, axis=-2)
    b = _dequantize(b, b_scale.astype(FLOAT32), b_zero, axis=-1)
    if (y := _matmul(a, b)) is NotImplemented:
        y = arithmetic.OPERATORS["MatMul"](as_real(a), as_real(b))
    return _quantize(y, scale.astype(FLOAT32), zero, axis=-2)


def _integer_conv(x: Any, weight: Any, x_zero: Any = None, weight_zero: Any = None, **attributes: Any) -> Any:
    """The product of the two differences, multiplied out, so that each convolution is one of 8 bits."""

    def conv(image: Any, filters: Any) -> Any:
        return layers.OPERATORS["Conv"](image, filters, outputs=1, **attributes)

    def is_zero(point: Any) -> bool:
        return point is None or (_are_known(point) and not point.any())

    def by_centred_weight(image: Any) -> Any:
        y = conv(image, weight).astype(INT32, copy=False)
        return y if is_zero(weight_zero) else y - _along(1, y, weight_zero) * conv(image, np.ones(weight.shape, "i1"))

    if x.ndim > 5:
        return NotImplemented
    y = by_centred_weight(x)
    y = y if is_zero(x_zero) else y - x_zero * by_centred_weight(np.ones((1, *x.shape[1:]), x.dtype))
    return y.astype(INT32, copy=False)


OPERATORS: dict[str, Callable[..., Any]] = {
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "QLinearConv": _linear_conv,
    "QLinearMatMul": _linear_matmul,
    "ConvInteger": _integer_conv,
}
_MOVING = "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Identity", "Slice", "DepthToSpace"
# These are asked first if an input is Quantized. Where they decline, the usual operator gets real numbers.
ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "Conv": _conv,
    "MatMul": _matmul,
    "Gemm": _gemm,
    **{name: _on_integers(layers.OPERATORS[name]) for name in ("MaxPool", "GlobalMaxPool")},
    **{name: _on_integers(shapes.OPERATORS[name]) for name in _MOVING},
}
