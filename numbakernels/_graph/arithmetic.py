"""Records NumPy's floating-point arithmetic, reductions and matrix products as nodes that our kernels run.

A function in `FUNCTIONS` returns NotImplemented for a call that it leaves to NumPy.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from .._backends.arrays import PYTHON_NUMBERS
from .._operations.chain import OPERAND, Link, Source
from .._operations.convolution import DENSE, ConvolutionArguments
from .._operations.products import ProductArguments
from . import numpy_steps, shapes
from .layers import layer, source_of
from .nodes import Map, Node, Reduce
from .numbers import Number
from .values import Value, first_traced, node_of

_MOST_MULTIPLIED = 4  # integer powers up to this one are computed by repeated multiplication
_LONGEST_REDUCTION = 2**31 - 1


def as_operand(value: Any) -> Any:
    return value if isinstance(value, Value | Number) or type(value) in PYTHON_NUMBERS else np.asarray(value)


def loop_types(ufunc: np.ufunc, operands: list[Any]) -> tuple[np.dtype, ...]:
    """The dtypes that NumPy converts the operands to, and then that of the result."""
    kinds = [each.__class__ if each.__class__ in PYTHON_NUMBERS else each.dtype for each in operands]
    return ufunc.resolve_dtypes((*kinds, None))


def has_kernels(result: np.dtype, *operands: Any) -> bool:
    dtypes = [result, *(each.dtype for each in operands if each.__class__ not in PYTHON_NUMBERS)]
    are_real = all(dtype.kind in "fiub" and dtype.itemsize <= 8 for dtype in dtypes)
    return are_real and result.kind == "f" and result.isnative


def _is_number(operand: Any) -> bool:
    return not isinstance(operand, Value) and np.size(operand) == 1


@np.errstate(over="ignore")
def applied(function: str, dtype: np.dtype, *operands: Any) -> Value:
    inputs: list[Node] = []
    shape, sources = shapes.broadcast(*map(np.shape, operands)), []
    shapes.check_size(shape, dtype)
    for operand in operands:
        if _is_number(operand):
            sources.append(source_of(operand, dtype))
        else:
            sources.append(Source(OPERAND, len(inputs)))
            floats = operand.as_floats if isinstance(operand, Value) else None
            inputs.append(node_of(operand if floats is None else floats))
    return first_traced(operands).new(Map(shape, dtype, tuple(inputs), chain=(Link(function, *sources),)))


def _power(dtype: np.dtype, base: Any, exponent: Any) -> Value:
    number: Any = None
    if _is_number(exponent) and np.ndim(exponent) <= np.ndim(base):
        number = exponent if type(exponent) is Number else np.asarray(exponent).item()
    if number == 0.5:
        return applied("sqrt", dtype, base)
    if number not in range(1, _MOST_MULTIPLIED + 1):
        return applied("power", dtype, base, exponent)
    product = applied("copy", dtype, base) if number == 1 else base
    for _ in range(1, int(number)):
        product = applied("multiply", dtype, product, base)
    return product


def _elementwise(ufunc: np.ufunc, trace: Callable[..., Value]) -> Callable[..., Any]:
    def checked(*given: Any) -> Any:
        operands = list(map(as_operand, given))
        dtype = loop_types(ufunc, operands)[-1]
        return trace(dtype, *operands) if has_kernels(dtype, *operands) else NotImplemented

    return checked


def astype(x: Value, dtype: Any, /, *, copy: bool = True) -> Any:
    target = np.dtype(dtype)
    if target == x.dtype and not copy:
        return x
    if target == x.dtype != np.float16:  # fused float16 arithmetic runs in float32, so that cast must still round
        return x.new_alike(x.node)
    rounds_twice = (x.dtype.type, target.type) == (np.float64, np.float16)  # our kernels convert through float32
    if has_kernels(target, x) and not rounds_twice:
        return x.new_alike(applied("copy", target, x).node)
    return x.new_alike(numpy_steps.call("astype", np.ndarray.astype, x, dtype).node)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if not hasattr(a, "dtype") or a.dtype.kind != "f":
        return NotImplemented
    raised = np.positive(a) if low is None else np.maximum(a, low)
    return raised if high is None else np.minimum(raised, high)


def _reducing(kind: str) -> Callable[..., Any]:
    def trace(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        if not has_kernels(a.dtype) or not a.ndim or not 0 < a.size <= _LONGEST_REDUCTION:
            return NotImplemented
        axes = normalize_axis_tuple(range(a.ndim) if axis is None else axis, a.ndim)
        shape = tuple(1 if each in axes else size for each, size in enumerate(a.shape))
        is_idle = shapes.are_always_equal(shape, a.shape)
        y = a.new(a.node if is_idle else Reduce(shape, a.dtype, (a.node,), kind=kind, axes=axes))
        return y if keepdims else y.new(np.squeeze(y, axes).node)

    return trace


def _variance(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    if not has_kernels(a.dtype) or a.dtype.itemsize < 4:
        return NotImplemented
    return np.square(a - a.mean(axis, keepdims=True)).mean(axis, keepdims=keepdims)


def _standard_deviation(a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.sqrt(np.var(a, axis, keepdims=keepdims))


def as_convolution(convolve: Callable[[ConvolutionArguments, Any, Any], Any], a: Any, b: Any) -> Any:
    """`a @ b` by a convolution with one tap and channels last. It has a group for each pair if `b` has a batch."""
    if b.ndim == 2:
        return convolve(DENSE, a, b.T[..., None])
    batch = shapes.broadcast(a.shape[:-2], b.shape[:-2])
    a, b = (np.broadcast_to(each, batch + each.shape[-2:]) for each in (a, b))
    x, weight = np.moveaxis(a, -2, 0).reshape(a.shape[-2], -1), b.mT.reshape(-1, b.shape[-2], 1)
    y = convolve(DENSE._replace(groups=math.prod(batch)), x, weight)
    return np.moveaxis(y.reshape(a.shape[-2], *batch, -1), 0, -2)


def _convolved(settings: ConvolutionArguments, x: Any, weight: Any) -> Value:
    operands = {"x": node_of(x), "weight": node_of(weight), "bias": None, "residual": None}
    return first_traced((x, weight)).new(layer(settings, operands, "matmul"))


def _product(a: Any, b: Any) -> Any:
    """One matrix on the right, or a constant batch, is like a layer's weight. Any other batch may vary in size."""
    dtype = np.result_type(a.dtype, b.dtype)
    if b.ndim == 2 or numpy_steps.are_known(b) or dtype == np.float16:
        return as_convolution(_convolved, a, b)
    batch = shapes.broadcast(a.shape[:-2], b.shape[:-2])
    a, b = (np.broadcast_to(each.astype(dtype, copy=False), batch + each.shape[-2:]) for each in (a, b))
    return b.new(layer(ProductArguments(), {"a": node_of(a), "b": node_of(b)}, "matmul"))


def _matmul(left: Any, right: Any) -> Any:
    a, b = as_operand(left), as_operand(right)
    if 0 in (np.ndim(a), np.ndim(b), np.size(a), np.size(b)):
        return NotImplemented
    if a.dtype.kind != "f" or b.dtype.kind != "f" or not has_kernels(a.dtype, b):
        return NotImplemented
    rows, columns = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    if rows.shape[-1] != columns.shape[-2]:
        raise ValueError(f"matmul: the shapes {a.shape} and {b.shape} differ in the axis that is summed.")
    y = _product(rows, columns)
    return y.new(np.squeeze(y, (-2,) * (a.ndim == 1) + (-1,) * (b.ndim == 1)).node)


def _dot(a: Any, b: Any) -> Any:
    return _matmul(a, b) if np.ndim(b) <= 2 else NotImplemented


_NAMED = np.add, np.subtract, np.multiply, np.divide, np.maximum, np.minimum, np.exp, np.log, np.tanh, np.sqrt
_UFUNCS: dict[np.ufunc, Callable[..., Value]] = {
    **{ufunc: partial(applied, ufunc.__name__) for ufunc in _NAMED},
    np.absolute: partial(applied, "abs"),
    np.positive: partial(applied, "copy"),
    np.negative: lambda dtype, x: applied("multiply", dtype, x, -1),
    np.square: lambda dtype, x: applied("multiply", dtype, x, x),
    np.reciprocal: lambda dtype, x: applied("divide", dtype, 1, x),
    np.power: _power,
}
FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{ufunc: _elementwise(ufunc, trace) for ufunc, trace in _UFUNCS.items()},
    **{function: _reducing(function.__name__) for function in (np.sum, np.mean, np.max, np.min)},
    np.amax: _reducing("max"),
    np.amin: _reducing("min"),
    np.var: _variance,
    np.std: _standard_deviation,
    np.clip: _clip,
    np.astype: astype,
    np.matmul: _matmul,
    np.dot: _dot,
}
