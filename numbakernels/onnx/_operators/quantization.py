"""The operators that quantise and dequantise, and the layers that run on 8-bit kernels between them.

DequantizeLinear gives a `Quantized`, which keeps the integers, so that the next operator can run on 8-bit kernels.
"""

import functools
import inspect
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import ml_dtypes
import numpy as np

from ..._api.quantized import ConvPlan, dequantize, quantize
from ..._graph.integers import in_bytes
from ..._graph.numpy_steps import are_known
from ..._operations.dtypes import FLOAT32, INT32
from ..._operations.quantization import BYTE_TYPES, Affine
from .._types import cast, dtype_of, is_narrow, widened, work_type
from . import layers, shapes
from .common import along

_UINT8 = np.dtype(np.uint8)


def _affine(scale: Any, zero_point: Any, dtype: np.dtype) -> Affine | None:
    """The scale and zero point as an Affine, or None unless they are constant scalars that our 8-bit kernels take."""
    if not are_known(scale, zero_point) or dtype not in BYTE_TYPES or scale.dtype != FLOAT32:
        return None
    is_valid = scale.size == zero_point.size == 1 and 0 < scale.item() < np.inf
    return Affine(scale.item(), zero_point.item(), dtype) if is_valid else None


@dataclass(frozen=True, eq=False)
class Quantized:
    """The real array `(integers - zero_point) * scale`, not yet computed. The three parts broadcast."""

    integers: Any
    scale: Any
    zero_point: Any

    @property
    def dtype(self) -> np.dtype:
        return self.scale.dtype

    @property
    def affine(self) -> Affine | None:
        return _affine(self.scale, self.zero_point, self.integers.dtype)

    @functools.cached_property
    def real(self) -> Any:
        if self.affine and not are_known(self.integers):
            return dequantize(self.integers, self.affine)
        wide = np.result_type(self.integers.dtype, FLOAT32)
        return (np.subtract(self.integers.astype(wide), self.zero_point) * self.scale).astype(self.scale.dtype)

    def transposed(self) -> "Quantized":
        return Quantized(self.integers.T, self.scale.T, self.zero_point.T)


def as_real(value: Any) -> Any:
    return value.real if isinstance(value, Quantized) else value


def by_index(axis: int, x: Any, values: Any) -> Any:
    """Reshapes a scale or zero point to broadcast against `x`. It is one number, or one for each index of `axis`."""
    if values.size == 1:
        return values.reshape(())
    if values.shape != (x.shape[axis],):
        raise ValueError(f"a scale or zero point needs one number, or {x.shape[axis]}, got shape {values.shape}.")
    return along(axis, x.ndim, values)


def by_line(axis: int, x: Any, values: Any) -> Any:
    """Reshapes a scale or zero point for a matrix's rows or columns. With several axes, it already broadcasts."""
    return values if values.ndim > 1 else by_index(axis, x, values)


def _spread(axis: int, block_size: int, x: Any, values: Any) -> Any:
    """As `by_index`, but there may also be one number for each block of `block_size` indices."""
    if not block_size or values.size == 1:
        return by_index(axis, x, values)
    if values.shape[axis] != -(-x.shape[axis] // block_size):
        raise ValueError(f"a scale or zero point of shape {values.shape} does not fit blocks of {block_size}.")
    return np.take(values, np.arange(x.shape[axis]) // block_size, axis)


def quantized(x: Any, scale: Any, zero_point: Any = None, axis: int = 1, block_size: int = 0) -> Quantized:
    zero_point = np.zeros((), x.dtype) if zero_point is None else zero_point
    return Quantized(x, *(_spread(axis, block_size, x, each) for each in (scale, zero_point)))


def _dequantize(
    x: Any, scale: Any, zero_point: Any = None, *, types: list[np.dtype], axis: int = 1, block_size: int = 0,
    output_dtype: int = 0,
) -> Any:  # fmt: skip
    value = quantized(x, scale, zero_point, axis, block_size)
    dtype = dtype_of(output_dtype) if output_dtype else types[1]
    return value if dtype == scale.dtype and not block_size else cast(value.real, dtype)


def to_steps(quotient: Any, zero_point: Any, dtype: np.dtype, saturate: int = 1) -> Any:
    if work_type(dtype).kind == "f":
        return cast(quotient + zero_point, dtype, saturate)
    limits = ml_dtypes.iinfo(dtype)
    steps = np.rint(quotient).astype(FLOAT32) + zero_point
    return cast(np.minimum(np.fmax(steps, limits.min), limits.max), dtype)  # NaN takes the lowest, as in our kernel


def requantized(
    x: Any, scale: Any, zero_point: Any, dtype: np.dtype, axis: int = 1, block_size: int = 0, saturate: int = 1
) -> Any:
    if x.dtype == FLOAT32 and (affine := _affine(scale, zero_point, dtype)):
        return quantize(x, affine)
    scale, zero_point = (_spread(axis, block_size, x, each) for each in (scale, zero_point))
    if x.dtype == scale.dtype == FLOAT32 and dtype in BYTE_TYPES and not are_known(x, scale):
        return in_bytes(x, scale, zero_point.astype(FLOAT32), dtype)
    return to_steps(x / scale, zero_point, dtype, saturate)


def _quantize(
    x: Any, scale: Any, zero_point: Any = None, *, types: list[np.dtype], axis: int = 1, saturate: int = 1,
    block_size: int = 0, output_dtype: int = 0, precision: int = 0,
) -> Any:  # fmt: skip
    dtype = types[2] if zero_point is not None else dtype_of(output_dtype) if output_dtype else _UINT8
    zero_point = np.zeros((), work_type(dtype)) if zero_point is None else zero_point
    if precision and is_narrow(dtype_of(precision)):
        x, scale = (widened(cast(each, dtype_of(precision))) for each in (x, scale))
        quotient = widened(cast(x / _spread(axis, block_size, x, scale), dtype_of(precision)))
        return to_steps(quotient, _spread(axis, block_size, x, zero_point), dtype, saturate)
    return requantized(x, scale, zero_point, dtype, axis, block_size, saturate)


def _dynamic_quantize(x: Any) -> tuple[Any, ...]:
    """The quantised range always includes zero. If the input is all zeros, the scale is 1, as in ONNX Runtime."""
    rows = tuple(range(x.ndim))[-1:]  # are reduced first, since threads can share those
    low, high = (x.min(rows).min(), x.max(rows).max()) if x.size else np.zeros(2, x.dtype)
    span = np.maximum(high, 0) - np.minimum(low, 0)
    scale = span / 255 + 0**span  # the power is 1 for a span of 0, and else 0
    zero_point = requantized(-low, scale, np.zeros((), _UINT8), _UINT8)
    return requantized(x, scale, zero_point, _UINT8), scale, zero_point


def _plan(x: Any, weight: Any, bias: Any, **settings: Any) -> ConvPlan | None:
    """An 8-bit convolution that gives float32, or None if the operands do not fit. Weight axis 0 is the outputs."""
    if not isinstance(x, Quantized) or not isinstance(weight, Quantized) or not (source := x.affine):
        return None
    integers, scales, zero_points, bias = weight.integers, weight.scale, weight.zero_point, _exactly(bias)
    if not are_known(integers, scales, zero_points, bias) or integers.dtype not in BYTE_TYPES:
        return None
    if any(each.size > 1 and len(each) == 1 for each in (scales, zero_points)):  # not one for each output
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
    rank, taps = getattr(x, "integers", x).ndim - 2, getattr(weight, "integers", weight).shape[2:]
    if tuple(attributes.get("kernel_shape", taps)) != taps:  # the float layer will name the fault
        return NotImplemented
    plan = _plan(x, weight, bias, groups=attributes.get("group", 1), **layers.windows_of(rank, **attributes))
    return plan(x.integers) if plan and plan.weight.ndim == rank + 2 else NotImplemented


def _dense(x: Any, weight: Any, bias: Any = None) -> Any:
    """An 8-bit matrix product, as a convolution with one tap. The weight has a row for each output."""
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
    """Runs an operator that only moves or picks elements on the integers, and keeps their scale and zero point."""

    def run(x: Any, *inputs: Any, **attributes: Any) -> Any:
        if not isinstance(x, Quantized) or not x.affine or attributes.get("outputs", 1) > 1:
            return NotImplemented
        integers = operator(x.integers, *map(as_real, inputs), **attributes)
        return integers if integers is NotImplemented else replace(x, integers=integers)

    run.__signature__ = inspect.signature(operator)  # type: ignore[attr-defined]
    return run


OPERATORS: dict[str, Callable[..., Any]] = {
    "QuantizeLinear": _quantize,
    "DequantizeLinear": _dequantize,
    "DynamicQuantizeLinear": _dynamic_quantize,
}
_MOVING = "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Identity", "Slice", "DepthToSpace"
# These are tried first if an input is Quantized. If one returns NotImplemented, the usual operator runs on floats.
ON_INTEGERS: dict[str, Callable[..., Any]] = {
    "Conv": _conv,
    "MatMul": _matmul,
    "Gemm": _gemm,
    **{name: _on_integers(layers.OPERATORS[name]) for name in ("MaxPool", "GlobalMaxPool")},
    **{name: _on_integers(shapes.OPERATORS[name]) for name in _MOVING},
}
