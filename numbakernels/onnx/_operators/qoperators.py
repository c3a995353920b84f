"""The operators of the QOperator format, most of which are ONNX Runtime's own.

Each stands for a float operator between dequantisations and a quantisation. It is traced as just that, so it fuses as
the same model in the QDQ format does.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._api.pool import average
from ..._operations.quantization import BYTE_TYPES
from . import activations, arithmetic, layers, normalisation, quantization, recurrent
from .quantization import ON_INTEGERS, Quantized, as_real, by_line, quantized, requantized, to_steps

_ON_FLOATS = activations.OPERATORS | arithmetic.OPERATORS | layers.OPERATORS | normalisation.OPERATORS


def _layer(kind: str, *inputs: Any, **attributes: Any) -> Any:
    """The real result of a layer, from the 8-bit kernels if they take its operands."""
    y = ON_INTEGERS[kind](*inputs, **attributes)
    return _ON_FLOATS[kind](*map(as_real, inputs), **attributes) if y is NotImplemented else y


def _conv(
    x: Any, x_scale: Any, x_zero: Any, w: Any, w_scale: Any, w_zero: Any, y_scale: Any, y_zero: Any,
    bias: Any = None, **attributes: Any,
) -> Any:  # fmt: skip
    x, w = quantized(x, x_scale, x_zero), quantized(w, w_scale, w_zero, axis=0)
    bias = None if bias is None else quantized(bias, x_scale.ravel() * w_scale.ravel(), axis=0)
    return requantized(_layer("Conv", x, w, bias, **attributes), y_scale, y_zero, y_zero.dtype)


def _matmul(
    a: Any, a_scale: Any, a_zero: Any, b: Any, b_scale: Any, b_zero: Any, scale: Any, zero: Any, *,
    types: list[np.dtype],
) -> Any:  # fmt: skip
    left = Quantized(a, by_line(-2, a, a_scale), by_line(-2, a, a_zero))
    right = Quantized(b, by_line(-1, b, b_scale), by_line(-1, b, b_zero))
    y = _layer("MatMul", left, right)
    return to_steps(y / scale, zero, types[-1]) if scale.ndim > 1 else requantized(y, scale, zero, types[-1], axis=-2)


def _check(x: Any, scale: Any, zero_point: Any) -> None:
    """ONNX's checker does not know ONNX Runtime's operators."""
    if x is None or scale is None:
        raise ValueError("an array or its scale is left out.")
    dtypes = x.dtype, scale.dtype, (x if zero_point is None else zero_point).dtype
    if dtypes[0] not in BYTE_TYPES or dtypes[1].kind != "f" or dtypes[2] not in BYTE_TYPES:
        raise TypeError(f"it needs bytes, a float scale and a byte as zero point, got {', '.join(map(str, dtypes))}.")


def _real(x: Any, scale: Any, zero_point: Any) -> Any:
    _check(x, scale, zero_point)
    return quantized(x, scale, zero_point).real


def _stored_like(x: Any, y: Any, scale: Any, zero_point: Any) -> Any:
    """`y` in bytes. Without a zero point they have the dtype of `x`."""
    _check(x, scale, zero_point)
    zero_point = np.zeros((), x.dtype) if zero_point is None else zero_point
    return requantized(y, scale, zero_point, zero_point.dtype)


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    def run(x: Any, x_scale: Any, x_zero: Any, scale: Any, zero: Any = None, **attributes: Any) -> Any:
        return _stored_like(x, function(_real(x, x_scale, x_zero), **attributes), scale, zero)

    return run


def _binary(function: Callable[..., Any]) -> Callable[..., Any]:
    def run(a: Any, a_scale: Any, a_zero: Any, b: Any, b_scale: Any, b_zero: Any, scale: Any, zero: Any = None) -> Any:
        return _stored_like(a, function(_real(a, a_scale, a_zero), _real(b, b_scale, b_zero)), scale, zero)

    return run


def _pool(function: Callable[..., Any]) -> Callable[..., Any]:
    def run(
        x: Any, x_scale: Any, x_zero: Any, scale: Any, zero: Any = None, channels_last: int = 0, **attributes: Any
    ) -> Any:
        _check(x, x_scale, x_zero)
        y = _unary(function)(np.moveaxis(x, -1, 1) if channels_last else x, x_scale, x_zero, scale, zero, **attributes)
        return np.moveaxis(y, 1, -1) if channels_last else y

    return run


def _average_pool(x: Any, kernel_shape: list[int], **attributes: Any) -> Any:
    """Unlike AveragePool, if it counts the padding it also counts what overhangs under `ceil_mode`."""
    pool = getattr(average, f"avg_pool{x.ndim - 2}d", None)
    if not (pool and attributes.get("ceil_mode") and attributes.get("count_include_pad")):
        return _ON_FLOATS["AveragePool"](x, outputs=1, kernel_shape=kernel_shape, **attributes)
    windows = layers.windows_of(x.ndim - 2, **attributes)
    return pool(x, kernel_shape, ceil_mode=True, divisor_override=math.prod(kernel_shape), **windows)


def _softmax(x: Any, *, opset: int, axis: int = -1) -> Any:
    """`opset` is an attribute here, which tells what the Softmax that it replaces did with the later axes."""
    return _ON_FLOATS["Softmax"](x, opset=opset, axis=axis)


def _concat(scale: Any, zero: Any, x: Any, *others: Any, axis: int) -> Any:
    if len(given := (x, *others)) % 3:
        raise ValueError("each array needs a scale and a zero point.")
    parts = [_real(*given[first : first + 3]) for first in range(0, len(given), 3)]
    return _stored_like(x, np.concatenate(parts, axis), scale, zero)


def _where(
    condition: Any, a: Any, a_scale: Any, a_zero: Any, b: Any, b_scale: Any, b_zero: Any, scale: Any, zero: Any
) -> Any:
    if condition is None:
        raise ValueError("the condition is left out.")
    return _stored_like(a, np.where(condition, _real(a, a_scale, a_zero), _real(b, b_scale, b_zero)), scale, zero)


def _gemm(
    a: Any, a_scale: Any, a_zero: Any, b: Any, b_scale: Any, b_zero: Any, c: Any = None, scale: Any = None,
    zero: Any = None, alpha: float = 1, transA: int = 0, transB: int = 0,
) -> Any:  # fmt: skip
    """`c` counts in the units of the sums, so `alpha` scales it too. Without a `scale` the result is real."""
    _check(a, a_scale, a_zero)
    _check(b, b_scale, b_zero)
    left = quantized(a.T if transA else a, a_scale, a_zero)
    right = quantized(b.T if transB else b, b_scale * alpha, b_zero)
    bias = None if c is None else Quantized(c, (left.scale * right.scale).ravel(), np.zeros((), c.dtype))
    y = _layer("Gemm", left, right, bias)
    return y if scale is None else _stored_like(a, y, scale, zero)


def _lstm(
    x: Any, w: Any, r: Any, bias: Any, lengths: Any, hidden: Any, cell: Any, peepholes: Any, w_scale: Any, w_zero: Any,
    r_scale: Any, r_zero: Any, **attributes: Any,
) -> Any:  # fmt: skip
    """Only the weights are taken from bytes. ONNX Runtime also rounds the input, and the state of every step."""

    def real(weight: Any, scale: Any, zero: Any) -> Any:
        _check(weight, scale, zero)
        zero = np.zeros(len(weight), weight.dtype) if zero is None else zero
        return Quantized(weight.mT, *(each.reshape(len(weight), -1, 1) for each in (scale, zero))).real

    weights = real(w, w_scale, w_zero), real(r, r_scale, r_zero)
    return recurrent.OPERATORS["LSTM"](x, *weights, bias, lengths, hidden, cell, peepholes, **attributes)


_OF_ONNX_RUNTIME: dict[str, Callable[..., Any]] = {
    "QuantizeLinear": quantization.OPERATORS["QuantizeLinear"],
    "DequantizeLinear": quantization.OPERATORS["DequantizeLinear"],
    "QLinearAdd": _binary(np.add),
    "QLinearMul": _binary(np.multiply),
    "QLinearSigmoid": _unary(_ON_FLOATS["Sigmoid"]),
    "QLinearLeakyRelu": _unary(_ON_FLOATS["LeakyRelu"]),
    "QLinearSoftmax": _unary(_softmax),
    "QLinearAveragePool": _pool(_average_pool),
    "QLinearGlobalAveragePool": _pool(_ON_FLOATS["GlobalAveragePool"]),
    "QLinearConcat": _concat,
    "QLinearWhere": _where,
    "QGemm": _gemm,
    "DynamicQuantizeLSTM": _lstm,
}
OPERATORS: dict[str, Callable[..., Any]] = {
    "QLinearConv": _conv,
    "QLinearMatMul": _matmul,
    **{f"com.microsoft.{name}": function for name, function in _OF_ONNX_RUNTIME.items()},
}
