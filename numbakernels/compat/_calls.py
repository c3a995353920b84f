"""Runs the recipe that a drop-in's body returns.

Checking the arguments costs several times what SciPy needs for a small image. So the recipe's Program is filed under
them as they were given, and a call that repeats an earlier one is one look-up and one launch.
"""

import functools
import inspect
from collections.abc import Hashable
from typing import Any, cast

import numpy as np
from numpy import ndarray

from .._api.docstrings import Function
from .._backends import cache, host
from .._backends.arrays import refuse_masked, with_mask
from .._operations.options import current
from .._runtime.decision import Decision
from .._runtime.warning import warn_caller
from ._recipe import MOST_KEPT_BYTES, Recipe

_ATOMS = frozenset([int, float, complex, bool, str, type(None), type])
_MOST_ENTRIES = 32
_ARRAYS = frozenset(["input", "weights", "footprint", "structure", "mask", "in1", "in2", "volume", "a", "v"])
_HEEDS_A_MASK = "image"  # of `block_reduce`


class _UnusualError(Exception):
    """An argument cannot be part of a key."""


def _spelled(value: Any) -> tuple:
    """1, 1.0 and True are equal, but only one is a size. So a value comes with its type."""
    kind = type(value)
    if kind in _ATOMS:
        return kind, value
    if kind is ndarray and value.nbytes <= MOST_KEPT_BYTES and not value.dtype.hasobject:
        return value.dtype, value.shape, value.tobytes()
    if (kind is tuple or kind is list) and len(value) <= _MOST_ENTRIES:
        return kind, *map(_spelled, value)
    if isinstance(value, np.number | np.bool_ | np.dtype) or (
        getattr(value, "__module__", None) == "numpy" and callable(value)
    ):
        return kind, value
    raise _UnusualError


def _layout(out: ndarray, x: ndarray) -> Hashable:
    return out.shape, out.strides, out.dtype, out.flags.writeable, np.may_share_memory(out, x)


def _size(key: Hashable) -> int:
    return sum(map(_size, key)) if type(key) is tuple else len(key) if type(key) is bytes else 8


def _unmasked(name: str, value: Any) -> Any:
    """An array may bring masks in a list or in Dask's blocks, so it is converted here, and only once."""
    if name in _ARRAYS and value is not None:
        value = with_mask(value)
    if name != _HEEDS_A_MASK:
        refuse_masked(name, value)
    return value


class _Prepared:
    """A recipe with its Program, and without the image and the output."""

    def __init__(self, recipe: Recipe, key: Hashable) -> None:
        self._captured, self._warnings, self._writes_out = recipe.arrays[1:], recipe.warnings, recipe.writes_out
        out = recipe.out if recipe.writes_out else None
        self._program = host.program_for(recipe.pipeline(), recipe.arrays, out, None)
        self.nbytes = self._program.nbytes + sum(array.nbytes for array in self._captured) + _size(key)

    def run(self, x: ndarray, out: ndarray | None) -> ndarray:
        for message in self._warnings:
            warn_caller(message)
        if out is None or self._writes_out:
            return self._program.run([x, *self._captured], out, None)
        out[...] = self._program.run([x, *self._captured], None, None)
        return out


def drop_in(body: Function) -> Function:
    """`body` returns a Recipe whose `x` is its first argument, or else a function that makes the result in Python."""
    names = list(inspect.signature(body).parameters)
    output_place = names.index("output") if "output" in names else len(names)

    def recipe_of(args: tuple, keywords: dict[str, Any]) -> Any:
        named = {name: _unmasked(name, value) for name, value in keywords.items()}
        return body(*map(_unmasked, names, args), *args[len(names) :], **named)

    def key_of(args: tuple, keywords: dict[str, Any]) -> tuple[Hashable, ndarray | None]:
        """Also the array to fill, if there is one."""
        x, values, out = args[0], [*args, *keywords.values()], None
        key = [body, current.get(), x.shape, x.strides, x.dtype, x.flags.aligned, *keywords]
        place = len(args) + [*keywords].index("output") if "output" in keywords else output_place
        if (place < len(args) or "output" in keywords) and type(values[place]) is ndarray:
            out = values.pop(place)
            key += place, _layout(out, x)
        try:
            return (*key, *map(_spelled, values[1:])), out
        except _UnusualError:
            return None, out

    @functools.wraps(body)
    def run(*args: Any, **keywords: Any) -> Any:
        key = None
        if args and type(args[0]) is ndarray:
            key, out = key_of(args, keywords)
            if (known := cache.programs.get(key)) is not None:
                return known.run(args[0], out)
        recipe = recipe_of(args, keywords)
        if not isinstance(recipe, Recipe):
            return recipe()
        prepared = _Prepared(recipe, key)
        if key is not None and recipe.serves_again(args[0]):
            cache.programs.put(key, prepared)
        return prepared.run(recipe.arrays[0], recipe.out)

    def explain(*args: Any, **keywords: Any) -> Decision:
        recipe = recipe_of(args, keywords)
        if not isinstance(recipe, Recipe):
            return Decision("numpy", costs={("numpy", None): 0})
        return host.decision_of(recipe.pipeline(), len(recipe.arrays))

    run.__dict__["_explain"] = explain
    return cast(Function, run)
