"""Element-wise arithmetic and logic, casts and products."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._graph.numpy_steps import are_known, numpy_step
from .._types import cast, dtype_of
from .common import chosen, like


@numpy_step
def _integer_division(a: np.ndarray, b: np.ndarray, is_zero: np.ndarray, *, function: Callable[..., Any]) -> np.ndarray:
    """The caller passes `b == 0` as `is_zero`, since tracing tries this on made-up zeros, which must not raise."""
    if is_zero.any():
        raise ZeroDivisionError("an integer is divided by zero.")
    return function(a, b)


def _divide(a: Any, b: Any) -> Any:
    """Integer division rounds towards zero."""
    if a.dtype.kind == "f":
        return a / b
    return _integer_division(a, b, b == 0, function=lambda a, b: (a - np.fmod(a, b)) // b)


def _modulo(a: Any, b: Any, fmod: int = 0) -> Any:
    function = np.fmod if fmod else np.mod
    return function(a, b) if a.dtype.kind == "f" else _integer_division(a, b, b == 0, function=function)


@numpy_step
def _exact_power(base: np.ndarray, exponent: np.ndarray) -> np.ndarray:
    """A power in float64. The sign comes from the integer exponent, since a large one loses its parity as a float.

    An integer result is truncated.
    """
    if exponent.dtype.kind == "f":
        return like(base, np.float_power(base, exponent))
    signs = np.where(np.signbit(base) & (exponent % 2 == 1), -1, 1)
    real = signs * np.float_power(np.abs(base.astype(float)), exponent)
    if base.dtype.kind == "f":
        return like(base, real)
    return np.where(exponent < 0, like(base, real), base ** like(base, np.maximum(exponent, 0)))


def _power(base: Any, exponent: Any) -> Any:
    if base.dtype.kind == "f":
        rounded = like(base, exponent)
        is_exact = np.can_cast(exponent.dtype, base.dtype) and exponent.dtype.kind == "f"
        if is_exact or (are_known(exponent) and np.array_equal(like(exponent, rounded), exponent)):
            return base**rounded
    return _exact_power(base, exponent)


def _is_inf(x: Any, detect_negative: int = 1, detect_positive: int = 1) -> Any:
    return np.isinf(x) & np.where(x < 0, bool(detect_negative), bool(detect_positive))


def _bit_shift(x: Any, bits: Any, direction: str) -> Any:
    return chosen("direction", direction, {"LEFT": np.left_shift, "RIGHT": np.right_shift})(x, bits)


@numpy_step
def _bit_cast(x: np.ndarray, *, types: list[np.dtype], to: int) -> np.ndarray:
    if types[0].itemsize != dtype_of(to).itemsize:
        raise ValueError(f"{types[0]} and {dtype_of(to)} differ in width.")
    return x.astype(types[0]).view(dtype_of(to))


def _gemm(a: Any, b: Any, c: Any = None, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0) -> Any:
    y = (a.mT if transA and a.ndim > 1 else a) @ (b.T if transB else b)
    y = y if alpha == 1 else y * alpha
    return like(a, y if c is None or beta == 0 else y + (c if beta == 1 else c * beta))


@numpy_step
def _grouped_matmul(x: np.ndarray, weights: np.ndarray, groups: np.ndarray, bias: Any = None, transB: int = 0) -> Any:
    matrices = weights.mT if transB else weights
    y = np.empty((*groups.shape, matrices.shape[2]), x.dtype)
    for group in np.unique(groups):
        rows, places = np.nonzero(groups == group)
        y[rows, places] = x[rows] @ matrices[group]
    return y if bias is None else y + bias[groups]


@numpy_step
def _einsum(*inputs: np.ndarray, equation: str) -> np.ndarray:
    return np.einsum(equation.replace(" ", ""), *inputs, optimize=True)


@numpy_step
def _determinant(x: np.ndarray) -> np.ndarray:
    return np.linalg.det(x)


def _folding(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda *inputs: functools.reduce(ufunc, inputs)


def _unary(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda x: ufunc(x)


_UNARY: dict[str, np.ufunc] = {
    "Abs": np.absolute, "Neg": np.negative, "Sign": np.sign, "Reciprocal": np.reciprocal, "Sqrt": np.sqrt,
    "Exp": np.exp, "Expm1": np.expm1, "Log": np.log, "Log1p": np.log1p,
    "Floor": np.floor, "Ceil": np.ceil, "Round": np.rint,
    "Sin": np.sin, "Cos": np.cos, "Tan": np.tan, "Asin": np.arcsin, "Acos": np.arccos, "Atan": np.arctan,
    "Sinh": np.sinh, "Cosh": np.cosh, "Tanh": np.tanh, "Asinh": np.arcsinh, "Acosh": np.arccosh, "Atanh": np.arctanh,
    "Not": np.logical_not, "BitwiseNot": np.invert,
}  # fmt: skip
_FOLDING: dict[str, np.ufunc] = {
    "Add": np.add, "Sum": np.add, "Sub": np.subtract, "Mul": np.multiply, "Max": np.maximum, "Min": np.minimum,
    "Equal": np.equal, "Less": np.less, "LessOrEqual": np.less_equal,
    "Greater": np.greater, "GreaterOrEqual": np.greater_equal,
    "And": np.logical_and, "Or": np.logical_or, "Xor": np.logical_xor,
    "BitwiseAnd": np.bitwise_and, "BitwiseOr": np.bitwise_or, "BitwiseXor": np.bitwise_xor,
    "MatMul": np.matmul,
}  # fmt: skip
OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: _unary(ufunc) for name, ufunc in _UNARY.items()},
    **{name: _folding(ufunc) for name, ufunc in _FOLDING.items()},
    "Mean": lambda *inputs: functools.reduce(np.add, inputs) / len(inputs),
    "Div": _divide,
    "Mod": _modulo,
    "Pow": _power,
    "IsNaN": lambda x: x != x,  # a comparison joins the chain around it
    "IsInf": _is_inf,
    "Where": lambda condition, a, b: np.where(condition, a, b),
    "BitShift": _bit_shift,
    "Cast": lambda x, to, saturate=1, round_mode="up": cast(x, dtype_of(to), saturate, round_mode),
    "CastLike": lambda x, _, types, saturate=1, round_mode="up": cast(x, types[1], saturate, round_mode),
    "BitCast": _bit_cast,
    "Gemm": _gemm,
    "GroupedMatMul": _grouped_matmul,
    "Einsum": _einsum,
    "Det": _determinant,
}
