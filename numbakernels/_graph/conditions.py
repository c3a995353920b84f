"""Records comparisons of floats, logic on their results, and `np.where`, so that they fuse with the arithmetic.

Truth values come from a NumPy step, and carry a second form: ones and zeros that a chain computes. Arithmetic reads
that form, so the NumPy step runs only if something else needs the truth values themselves.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from . import numpy_steps
from .arithmetic import applied, as_operand, has_kernels, loop_types
from .values import Value, first_traced, node_of


def _opposite(floats: Value) -> Value:
    return applied("subtract", floats.dtype, 1, floats)


# Each takes the dtype that is compared in, and the two operands.
_COMPARISONS: dict[np.ufunc, Callable[..., Value]] = {
    np.less: partial(applied, "less"),
    np.less_equal: partial(applied, "less_equal"),
    np.greater: lambda dtype, a, b: applied("less", dtype, b, a),
    np.greater_equal: lambda dtype, a, b: applied("less_equal", dtype, b, a),
    np.equal: partial(applied, "equal"),
    np.not_equal: lambda dtype, a, b: _opposite(applied("equal", dtype, a, b)),
}
_LOGIC: dict[np.ufunc, Callable[..., Value]] = {
    **dict.fromkeys([np.logical_and, np.bitwise_and], lambda a, b: applied("multiply", a.dtype, a, b)),
    **dict.fromkeys([np.logical_or, np.bitwise_or], lambda a, b: applied("maximum", a.dtype, a, b)),
    **dict.fromkeys([np.logical_not, np.invert], _opposite),
}


def _compare(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    """float16 is left to NumPy, since a chain would compare values that have not been rounded to it."""
    truths, operands = numpy_steps.call(ufunc.__name__, ufunc, a, b), [as_operand(a), as_operand(b)]
    dtype = loop_types(ufunc, operands)[0]
    if dtype.itemsize < 4 or not has_kernels(dtype, *operands):
        return truths
    return truths.with_floats(_COMPARISONS[ufunc](dtype, *operands))


def _combine(ufunc: np.ufunc, *operands: Any) -> Any:
    truths = numpy_steps.call(ufunc.__name__, ufunc, *operands)
    floats = [each.as_floats if isinstance(each, Value) else None for each in operands]
    return truths if any(each is None for each in floats) else truths.with_floats(_LOGIC[ufunc](*floats))


def _where(condition: Any, x: Any, y: Any, /) -> Any:
    """A link takes two values, so it adds two halves. Each is -0.0 where it is not chosen, which changes no sum."""
    mask, *choices = operands = list(map(as_operand, (condition, x, y)))
    if getattr(mask, "dtype", None) != np.dtype(bool) or not any(isinstance(each, Value) for each in operands):
        return NotImplemented
    if not has_kernels(dtype := loop_types(np.add, choices)[-1], *operands):
        return NotImplemented
    tracer = first_traced(operands)
    mask = mask if isinstance(mask, Value) else tracer.new_array(node_of(mask))
    parts = (applied(link, dtype, choice, mask) for link, choice in zip(("where", "elsewhere"), choices, strict=True))
    return tracer.new_array(applied("add", dtype, *parts).node)


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{ufunc: partial(_compare, ufunc) for ufunc in _COMPARISONS},
    **{ufunc: partial(_combine, ufunc) for ufunc in _LOGIC},
    np.where: _where,
}
