"""Dispatches a NumPy function on traced arrays: to our kernels if they cover the call, or else to a NumPy step."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from . import arithmetic, conditions, numpy_steps, trees, views, writes
from .numbers import pinned, present
from .session import pinning_on_error, untraceable
from .values import Value, node_of

_NATIVE = views.FUNCTIONS | arithmetic.FUNCTIONS | conditions.FUNCTIONS
_READ_NO_VALUES = {np.ndim, np.result_type, np.iscomplexobj, np.isrealobj}
_FILLED_LIKE = {np.zeros_like: np.zeros_like, np.empty_like: np.zeros_like, np.ones_like: np.ones_like}
_RESULT_FOLLOWS_DATA = "lets the data decide its result's dtype or shape"
_UNTRACEABLE = {
    **dict.fromkeys([np.may_share_memory, np.shares_memory], "looks at memory"),
    **dict.fromkeys([np.save, np.savetxt, np.savez, np.savez_compressed], "writes a file"),
    **dict.fromkeys([np.linalg.eig, np.linalg.eigvals, np.linalg.lstsq], _RESULT_FOLLOWS_DATA),
    **dict.fromkeys([np.poly, np.polydiv, np.polymul, np.real_if_close, np.roots], _RESULT_FOLLOWS_DATA),
    **{getattr(np.emath, name): "lets the data decide its result's dtype" for name in np.emath.__all__},
}
signature_of = functools.cache(inspect.signature)


def _stand_in(leaf: Any) -> Any:
    """An array with the leaf's dtype and number of axes."""
    return np.zeros((1,) * len(leaf.shape), leaf.dtype) if isinstance(leaf, Value) else present(leaf)


def _filled_like(function: Callable[..., Any], a: Any, *args: Any, shape: Any = None, **keywords: Any) -> Value:
    """The result is a traced array, so that the function can write to it."""
    cell = _FILLED_LIKE[function](np.zeros((), a.dtype), *pinned(args), **trees.mapped(pinned, keywords))
    return a.new_array(node_of(np.broadcast_to(a.new_array(node_of(cell)), a.shape if shape is None else shape)))


def accepts(function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]) -> bool:
    """Whether the arguments fit the signature. Our versions of NumPy's functions lack its rarer parameters."""
    try:
        signature_of(function).bind(*args, **keywords)
    except TypeError:
        return False
    return True


@pinning_on_error
def traced_call(function: Callable[..., Any], args: tuple, keywords: Mapping[str, Any]) -> Any:
    if function in _UNTRACEABLE:
        raise untraceable(f"{function.__name__} {_UNTRACEABLE[function]}")
    if not any(isinstance(leaf, Value) for leaf in trees.leaves((args, keywords))):
        raise untraceable(f"{function.__name__} is given a traced array as `like`, or in an unknown container")
    numpy_steps.check_subclasses("an operand", trees.leaves((args, keywords)))
    if function in _READ_NO_VALUES:
        return function(*trees.mapped(_stand_in, args), **trees.mapped(_stand_in, keywords))
    if function in _FILLED_LIKE and args:
        return _filled_like(function, *args, **keywords)
    if function in writes.WRITE_TO_FIRST:
        return writes.write_to_first(function.__name__, function, *args, **keywords)
    trace = _NATIVE.get(function)
    result = trace(*args, **keywords) if trace and accepts(trace, args, keywords) else NotImplemented
    return numpy_steps.call(function.__name__, function, *args, **keywords) if result is NotImplemented else result


def _result_for(out: Value, function: Callable[..., Any], args: tuple, keywords: Mapping[str, Any]) -> Value | None:
    """The call's result in the dtype of `out`, or None if passing `out` could change the values.

    It does so with `where`, and in a reduction, which sums in the dtype of `out`.
    """
    if "where" in keywords or not any(isinstance(leaf, Value) for leaf in trees.leaves(args)):
        return None
    result = traced_call(function, args, keywords)
    casting = "same_kind" if isinstance(function, np.ufunc) and not keywords else "no"
    fits = result.shape == out.shape and np.can_cast(result.dtype, out.dtype, casting)  # type: ignore[arg-type]
    return arithmetic.astype(result, out.dtype, copy=False) if fits else None


def traced_call_into(outs: tuple, function: Callable[..., Any], args: tuple, keywords: Mapping[str, Any]) -> Any:
    for out in outs:
        writes.check_write(function, out, (args, keywords))
    if len(outs) == 1 and (result := _result_for(outs[0], function, args, keywords)) is not None:
        outs[0].overwrite(result)
    else:
        writes.write_to_outs(function, outs, args, keywords)
    return outs if len(outs) > 1 else outs[0]
