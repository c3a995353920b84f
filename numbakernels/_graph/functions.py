"""Sends a NumPy function on traced arrays to our kernels, or else to a NumPy step."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from . import arithmetic, numpy_steps, trees, views
from .layers import check_traced
from .values import Value, first_traced, node_of

_NATIVE = views.FUNCTIONS | arithmetic.FUNCTIONS
_READ_NO_VALUES = {np.shape, np.ndim, np.size, np.result_type, np.iscomplexobj, np.isrealobj}
_FILLED_LIKE = {np.zeros_like: np.zeros_like, np.empty_like: np.zeros_like, np.ones_like: np.ones_like}
_signature = functools.cache(inspect.signature)


def _stand_in(leaf: Any) -> Any:
    return np.broadcast_to(np.zeros((), leaf.dtype), leaf.shape) if isinstance(leaf, Value) else leaf


def _accepts(trace: Callable[..., Any], args: tuple, keywords: Mapping[str, Any]) -> bool:
    """Ours lack NumPy's rarer arguments."""
    try:
        _signature(trace).bind(*args, **keywords)
    except TypeError:
        return False
    return True


def traced_call(function: Callable[..., Any], args: tuple, keywords: Mapping[str, Any]) -> Any:
    if function in _READ_NO_VALUES:
        return function(*trees.mapped(_stand_in, args), **trees.mapped(_stand_in, keywords))
    if function in _FILLED_LIKE:  # it is traced, so that it can be written to
        filled = _FILLED_LIKE[function](*trees.mapped(_stand_in, args), **trees.mapped(_stand_in, keywords))
        y = first_traced([*args, *keywords.values()]).new(node_of(filled))
        y.is_array = True
        return y
    trace = _NATIVE.get(function)
    result = trace(*args, **keywords) if trace and _accepts(trace, args, keywords) else NotImplemented
    return numpy_steps.call(function.__name__, function, *args, **keywords) if result is NotImplemented else result


def written_to(out: Any, result: Any) -> Any:
    check_traced(out)
    if not np.can_cast(result.dtype, out.dtype, "same_kind"):
        raise TypeError(f"a result of dtype {result.dtype} cannot be written in place to an array of {out.dtype}.")
    fitted = result if result.shape == out.shape else views.broadcast_to(result, out.shape)
    out.overwrite(arithmetic.astype(fitted, out.dtype, copy=False))
    return out
