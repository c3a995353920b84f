"""Element-wise operators, products and reductions."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._api.activation import activate
from ..._backends import backend_for
from ..._operations.activation import Activation
from ..._operations.chain import Link
from ..._operations.elementwise import ElementwiseArguments


def _like(x: Any, y: Any) -> Any:
    """ONNX never promotes."""
    return y.astype(x.dtype, copy=False)


def _divide(a: Any, b: Any) -> Any:
    return a / b if a.dtype.kind == "f" else (a - np.fmod(a, b)) // b


def _power(base: Any, exponent: Any) -> Any:
    """An integer result is truncated, so it cannot bear our kernel's rounding."""
    return base ** _like(base, exponent) if base.dtype.kind == "f" else NotImplemented


def _erf_arguments() -> ElementwiseArguments:
    return ElementwiseArguments(Activation(chain=(Link("erf"),)))


def _erf(x: Any) -> Any:
    return _like(x, backend_for(x).run(_erf_arguments, (), {"x": x}, None))


def _clip(x: Any, min: Any = None, max: Any = None) -> Any:
    raised = x if min is None else np.maximum(x, min)
    return raised if max is None else np.minimum(raised, max)


def _gelu(x: Any, approximate: str = "none") -> Any:
    if approximate == "none":
        return activate(x, "gelu")
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def _gemm(a: Any, b: Any, c: Any = None, alpha: float = 1, beta: float = 1, transA: int = 0, transB: int = 0) -> Any:
    y = (a.mT if transA and a.ndim > 1 else a) @ (b.T if transB else b)
    y = y if alpha == 1 else y * alpha
    return _like(a, y if c is None or beta == 0 else y + (c if beta == 1 else c * beta))


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
        given = () if axes is None else tuple(np.ravel(axes).tolist())
        if not x.size and function is not np.sum:
            return NotImplemented
        return _like(x, function(x, given or (() if noop_with_empty_axes else None), keepdims=bool(keepdims)))

    return reduce


def _folding(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda *inputs: functools.reduce(ufunc, inputs)


def _unary(ufunc: np.ufunc) -> Callable[..., Any]:
    return lambda x: ufunc(x)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Add": _folding(np.add),
    "Sum": _folding(np.add),
    "Sub": _folding(np.subtract),
    "Mul": _folding(np.multiply),
    "Max": _folding(np.maximum),
    "Min": _folding(np.minimum),
    "Mean": lambda *inputs: functools.reduce(np.add, inputs) / len(inputs),
    "Div": _divide,
    "Pow": _power,
    "Abs": _unary(np.absolute),
    "Neg": _unary(np.negative),
    "Reciprocal": _unary(np.reciprocal),
    "Exp": _unary(np.exp),
    "Log": _unary(np.log),
    "Sqrt": _unary(np.sqrt),
    "Tanh": _unary(np.tanh),
    "Erf": _erf,
    "Clip": _clip,
    "Relu": lambda x: np.maximum(x, 0),
    "LeakyRelu": lambda x, alpha=0.01: activate(x, ("leaky_relu", alpha)),
    "PRelu": lambda x, slope: np.maximum(x, 0) + slope * np.minimum(x, 0),
    "Sigmoid": lambda x: activate(x, "sigmoid"),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: np.clip(alpha * x + beta, 0, 1),
    "HardSwish": lambda x: activate(x, "hardswish"),
    "Swish": lambda x, alpha=1: activate(x, "silu") if alpha == 1 else x * activate(alpha * x, "sigmoid"),
    "Gelu": _gelu,
    "MatMul": _folding(np.matmul),
    "Gemm": _gemm,
    "ReduceSum": _reduction(np.sum),
    "ReduceMean": _reduction(np.mean),
    "ReduceMax": _reduction(np.max),
    "ReduceMin": _reduction(np.min),
}
