"""Element-wise arithmetic, reductions, concatenation and padding."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from ..._graph import norms

aten = torch.ops.aten


def _with_alpha(combine: Callable[[Any, Any], Any]) -> Callable[..., Any]:
    def run(a: Any, b: Any, alpha: Any = 1) -> Any:
        return combine(a, b if alpha == 1 else b * alpha)

    return run


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(x: Any, dims: Sequence[int] | None = None, keepdim: bool = False) -> Any:
        return function(x, tuple(dims) if dims and x.ndim else None, keepdims=keepdim)

    return reduce


def _pad(x: Any, sides: Sequence[int], value: float = 0) -> Any:
    """PyTorch lists the last axis first. A negative width crops."""
    pairs = [(0, 0)] * (x.ndim - len(sides) // 2) + list(zip(sides[::2], sides[1::2], strict=True))[::-1]
    padded = np.pad(x, [(max(before, 0), max(after, 0)) for before, after in pairs], constant_values=value)
    return padded[tuple(slice(max(-before, 0), after if after < 0 else None) for before, after in pairs)]


def _slice_gradient(gradient: Any, sizes: Sequence[int], dim: int, start: int, end: int, step: int) -> Any:
    before = min(max(start + sizes[dim] if start < 0 else start, 0), sizes[dim])
    widths = [(0, 0)] * gradient.ndim
    widths[dim] = before, sizes[dim] - before - gradient.shape[dim]
    return np.pad(gradient, widths)


def _softmax_gradient(gradient: Any, y: Any, dim: int, _: Any) -> Any:
    return y * (gradient - (gradient * y).sum(dim, keepdims=True))


_BINARY: dict[Any, Callable[..., Any]] = {
    aten.add: _with_alpha(operator.add),
    aten.sub: _with_alpha(operator.sub),
    aten.rsub: lambda a, b, *alpha: _with_alpha(operator.sub)(b, a, *alpha),
    aten.mul: lambda a, b: a * b,
    aten.div: lambda a, b: a / b,
}
_UFUNCS = {
    aten.neg: np.negative, aten.abs: np.abs, aten.exp: np.exp, aten.log: np.log, aten.sqrt: np.sqrt,
    aten.reciprocal: np.reciprocal, aten.tanh: np.tanh,
}  # fmt: skip
OPERATORS: dict[Any, Callable[..., Any]] = {
    **{overload: function for each, function in _BINARY.items() for overload in (each.Tensor, each.Scalar)},
    **{each.default: lambda x, *, ufunc=ufunc: ufunc(x) for each, ufunc in _UFUNCS.items()},
    aten.rsqrt.default: lambda x: 1 / np.sqrt(x),
    aten.pow.Tensor_Scalar: lambda x, exponent: x**exponent,
    aten.clone.default: lambda x, memory_format=None: x,
    aten.sum.default: _reduction(np.sum),
    aten.sum.dim_IntList: _reduction(np.sum),
    aten.mean.default: _reduction(np.mean),
    aten.mean.dim: _reduction(np.mean),
    aten.cat.default: lambda parts, dim=0: np.concatenate(list(parts), dim),
    aten.constant_pad_nd.default: _pad,
    aten.slice_backward.default: _slice_gradient,
    aten.native_dropout_backward.default: lambda gradient, mask, scale: gradient * mask * scale,
    aten._softmax.default: lambda x, dim, _: norms.softmax(x, dim),
    aten._log_softmax.default: lambda x, dim, _: norms.log_softmax(x, dim),
    aten._softmax_backward_data.default: _softmax_gradient,
    aten._log_softmax_backward_data.default: lambda g, y, dim, _: g - np.exp(y) * g.sum(dim, keepdims=True),
}
LIMITS: dict[Any, Callable[..., bool]] = {
    aten.slice_backward.default: lambda gradient, sizes, dim, start, end, step: isinstance(step, int) and step == 1,
}
