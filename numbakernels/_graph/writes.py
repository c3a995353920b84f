"""Traces NumPy calls that write to an argument, through `out=` or in place. Each runs on a copy of its target."""

import functools
import inspect
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from . import numpy_steps, trees
from .session import untraceable
from .values import Value, check_target

METHODS = {name: getattr(np.ndarray, name) for name in ("fill", "partition", "put", "sort")}
WRITE_TO_FIRST = {np.copyto, np.fill_diagonal, np.place, np.put, np.put_along_axis, np.putmask}
_COPY_OVERLAPS = {operator.setitem, np.clip, np.copyto}
# Older NumPys give no signature for these.
_PARAMETERS = {np.dot: ["a", "b", "out"], np.concatenate: ["arrays", "axis", "out"]}


@functools.cache
def _positional_parameters(function: Callable[..., Any]) -> list[str]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return _PARAMETERS.get(function, [])
    return [each.name for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]


def split_out(function: Callable[..., Any], args: tuple, keywords: Mapping[str, Any]) -> tuple[Any, tuple, dict]:
    """Separates `out`, whether it was given by position or by name, from the other arguments."""
    names = _positional_parameters(function)
    position = names.index("out") if "out" in names else len(args)
    named = {**dict(zip(names[position:], args[position:], strict=False)), **keywords}
    return named.pop("out", None), args[:position], named


def check_write(function: Callable[..., Any], target: Any, operands: Any) -> None:
    """Refuses a write whose target may overlap an operand, unless NumPy copies the operand first, as ufuncs do."""
    check_target(target)
    others = [leaf for leaf in trees.leaves(operands) if isinstance(leaf, Value) and leaf is not target]
    is_safe = isinstance(getattr(function, "__self__", function), np.ufunc) or function in _COPY_OVERLAPS
    if not is_safe and any(map(target.may_share_memory, others)):
        raise untraceable(f"{function.__name__} writes to memory that it may be reading")


def _on_a_copy(function: Callable[..., Any], target: np.ndarray, /, *args: Any, **keywords: Any) -> np.ndarray:
    function(copy := np.array(target), *args, **keywords)
    return copy


def write_to_first(name: str, function: Callable[..., Any], /, target: Any = None, *args: Any, **keywords: Any) -> None:
    check_write(function, target, (args, keywords))
    target.overwrite(numpy_steps.call(name, functools.partial(_on_a_copy, function), target, *args, **keywords))


def _into_copies(function: Callable[..., Any], outs: tuple, /, *args: Any, **keywords: Any) -> tuple:
    copies = tuple(map(np.array, outs))
    function(*args, **keywords, out=copies if len(copies) > 1 else copies[0])
    return copies


def write_to_outs(function: Callable[..., Any], outs: tuple[Value, ...], args: tuple, keywords: Mapping) -> None:
    results = numpy_steps.call(function.__name__, functools.partial(_into_copies, function), outs, *args, **keywords)
    for out, result in zip(outs, results, strict=True):
        out.overwrite(result)
