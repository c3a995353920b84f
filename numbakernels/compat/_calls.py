"""The decorator `drop_in`, which runs and caches the Recipe that a drop-in's body returns.

Checking the arguments costs several times what SciPy needs for a small image. So a recipe is cached under the unchecked
arguments, and is reused for images of other shapes. A call that also repeats a shape is one look-up and one launch.
"""

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np
from numpy import ndarray

from .._api.docstrings import Function
from .._backends import cache, host
from .._backends.arrays import is_lazy, refuse_masked, views_of, with_mask
from .._graph import layers, numpy_steps, session, trees
from .._graph.numbers import pinned, present
from .._graph.values import Value, check_target
from .._operations.options import current
from .._runtime.decision import Decision
from .._runtime.warning import warn_caller
from ._recipe import MOST_KEPT_BYTES, Recipe

_ATOMS = frozenset([int, complex, bool, str, type(None), type])
_MOST_ENTRIES = 32
_ARRAYS = frozenset(
    ["input", "in1", "volume", "a", "weights", "footprint", "structure", "structure1", "structure2", "mask", "in2", "v"]
)
_TARGETS = "output", "distances", "indices"  # these may be arrays to fill


class _UnusualError(Exception):
    """An argument cannot be part of a cache key."""


def _spelled(value: Any) -> tuple:
    """The value as part of a cache key. It includes the type, since 1, 1.0 and True are equal but not all valid."""
    kind = type(value)
    if kind is float:
        return kind, value.hex()  # which tells 0.0 from -0.0, and finds NaN again
    if kind in _ATOMS:
        return kind, value
    if kind is ndarray and value.nbytes <= MOST_KEPT_BYTES and not value.dtype.hasobject:
        return value.dtype, value.shape, value.tobytes()
    if (kind is tuple or kind is list) and len(value) <= _MOST_ENTRIES:
        return kind, *map(_spelled, value)
    if isinstance(value, np.number | np.bool_):
        return value.dtype, value.tobytes()
    if isinstance(value, np.dtype) or (getattr(value, "__module__", None) == "numpy" and callable(value)):
        return kind, value
    raise _UnusualError


def _size(key: Hashable) -> int:
    return sum(map(_size, key)) if isinstance(key, tuple) else len(key) if type(key) is bytes else 8


def _unmasked(name: str, value: Any) -> Any:
    """Refuse a masked argument. A list or a Dask array can hide masks, so it is converted here, and only once."""
    if name in _ARRAYS and value is not None:
        value = with_mask(value)
    refuse_masked(name, value)
    return value


def _holds_traced(arguments: Any) -> bool:
    return any(isinstance(leaf, Value) for leaf in trees.leaves(arguments))


class _Prepared:
    """The part of a recipe that is cached. It holds neither the image nor the output array."""

    def __init__(self, name: str, recipe: Recipe, key: Hashable) -> None:
        self.arguments, self.captured = recipe.arguments(name), [*recipe.captured.values()]
        self.warnings, self.writes_out = recipe.warnings, recipe.writes_out
        # Binding needs only the operands' names, and to see that none of them is a Python number.
        self._named = dict.fromkeys(self.arguments.operands)
        self.nbytes = sum(array.nbytes for array in self.captured) + _size(key) + _size(self.arguments)

    def operands(self, x: Any) -> dict[str, Any]:
        return dict(zip(self.arguments.operands, (x, *self.captured), strict=True))

    def bind(self, x: ndarray, out: ndarray | None) -> "_Bound":
        program = host.bind(self.arguments, self._named, [x, *self.captured], out if self.writes_out else None, None)
        return _Bound(self, program, self.nbytes + program.nbytes)

    def warn(self) -> None:
        for message in self.warnings:
            warn_caller(message)


class _Bound(NamedTuple):
    """A recipe with its Program for one shape."""

    prepared: _Prepared
    program: host.BoundProgram
    nbytes: int

    def run(self, x: ndarray, out: ndarray | None) -> ndarray:
        prepared, program, _ = self
        if prepared.warnings:
            prepared.warn()
        if out is None or prepared.writes_out:
            return program.run([x, *prepared.captured], out, None)
        out[...] = program.run([x, *prepared.captured], None, None)
        return out


def run_once(recipe: Recipe) -> ndarray:
    """Run a recipe that a drop-in's body has kept for itself."""
    return _Prepared("recipe", recipe, None).bind(recipe.image, recipe.out).run(recipe.image, recipe.out)


class _DropIn:
    """`body` returns a Recipe whose image is its first argument, or else a function that makes the result in Python."""

    def __init__(self, body: Callable[..., Any], public: Callable[..., Any], takes_any_array: bool) -> None:
        self._takes_any_array = takes_any_array
        self._body, self._public, self._names = body, public, list(inspect.signature(body).parameters)
        self._output_place = self._names.index("output") if "output" in self._names else len(self._names)

    def _recipe(self, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        if self._takes_any_array:
            return self._body(*args, **keywords)
        named = {name: _unmasked(name, value) for name, value in keywords.items()}
        return self._body(*map(_unmasked, self._names, args), *args[len(self._names) :], **named)

    def _keys(self, args: tuple, keywords: dict[str, Any]) -> tuple[Hashable, Hashable, ndarray | None]:
        """Return the cache keys of the recipe and of its Program for this shape, and the output array if any."""
        x, values, out, place = args[0], args[1:], None, self._output_place
        key: tuple = self, current.get(), x.ndim, x.dtype
        layout: tuple = x.shape, x.strides, x.flags.aligned
        if keywords:
            key, values = (*key, *keywords), (*values, *keywords.values())
            place = len(args) + [*keywords].index("output") if "output" in keywords else place
        if (place < len(args) or "output" in keywords) and type(values[place - 1]) is ndarray:
            out, values = values[place - 1], values[: place - 1] + values[place:]
            key += place, out.shape == x.shape, out.dtype, out.flags.writeable, np.may_share_memory(out, x)
            layout += out.strides, out.flags.aligned
        try:
            spelling = key + tuple(map(_spelled, values)) if values else key
        except _UnusualError:
            return None, None, out
        return spelling, spelling + layout, out

    def run(self, args: tuple, keywords: dict[str, Any]) -> Any:
        recipe_key = call_key = None
        if args and type(x := args[0]) is ndarray:
            recipe_key, call_key, out = self._keys(args, keywords)
            if (bound := cache.calls.get(call_key)) is not None:
                return bound.run(x, out)
            if (prepared := cache.programs.get(recipe_key)) is not None:
                cache.calls.put_if_repeated(call_key, bound := prepared.bind(x, out))
                return bound.run(x, out)
        if session.current.get() is not None and _holds_traced((args, keywords)):
            return self._trace(args, keywords)
        may_stay_lazy = not self._takes_any_array and is_lazy(args[0] if args else keywords.get(self._names[0]))
        if may_stay_lazy and (y := self._lazily(self._by_name(args, keywords))) is not None:
            return y
        recipe = self._recipe(args, keywords)
        if not isinstance(recipe, Recipe):
            return recipe()
        bound = _Prepared(self._body.__name__, recipe, recipe_key).bind(recipe.image, recipe.out)
        if call_key is not None and recipe.serves_again(args[0]):
            cache.calls.put(call_key, bound)
            if recipe.suits_any_shape:
                cache.programs.put(recipe_key, bound.prepared)
        return bound.run(recipe.image, recipe.out)

    def _by_name(self, args: tuple, keywords: dict[str, Any]) -> dict[str, Any]:
        named = dict(zip(self._names, args, strict=False), **keywords)
        if len(named) < len(args) + len(keywords) or self._names[0] not in named:
            self._body(*args, **keywords)  # Python raises, and says what is wrong with them
        return named

    def _lazily(self, named: dict[str, Any]) -> Any:
        """The result as a Dask array, or None if the call needs the whole image in memory."""
        from . import _lazy

        x, mask = named.pop(self._names[0]), named.get("mask")
        if not x.ndim or not x.size or any(isinstance(named.get(name), ndarray) for name in _TARGETS):
            return None
        named = {
            name: each if name == "mask" and is_lazy(each) else _unmasked(name, each) for name, each in named.items()
        }
        image = _lazy.stand_in(x, named)
        has_fitting_mask = mask is not None and np.shape(mask) == x.shape
        recipe = self._recipe([image], named | ({"mask": image} if has_fitting_mask else {}))
        if not isinstance(recipe, Recipe) or recipe.image is not image or (mask is not None and not has_fitting_mask):
            return None
        return _lazy.in_blocks(self._public, x, named, recipe)

    def _trace(self, args: tuple, keywords: dict[str, Any]) -> Any:
        """Record the call in a network that is being traced. An `output` array is assigned the result afterwards."""
        named = self._by_name(args, keywords)
        x, out = named.pop(self._names[0]), named.get("output")
        named = trees.mapped(pinned, named)
        if not isinstance(out, Value | ndarray):
            return self._traced_result(x, named)
        check_target(out)
        y = self._traced_result(x, named | {"output": np.dtype(out.dtype)})
        if y.shape != out.shape or (y.dtype.kind == "c" and out.dtype.kind != "c"):
            raise RuntimeError(f"output cannot hold the result, which has shape {y.shape} and dtype {y.dtype}")
        cast(Any, out)[...] = y
        return out

    @session.pinning_on_error
    def _traced_result(self, x: Any, others: dict[str, Any]) -> Any:
        """Add the recipe to the network as a layer, or as a NumPy step if it depends on the values of traced arrays."""
        if not _holds_traced((x, others)):
            return self.run((x,), others)
        if isinstance(x, Value) and not _holds_traced(others):
            recipe = self._recipe([image := np.broadcast_to(np.zeros((), x.dtype), present(x.shape))], others)
            if isinstance(recipe, Recipe) and recipe.serves_again(image):
                prepared = _Prepared(self._body.__name__, recipe, None)
                if not recipe.suits_any_shape:
                    pinned(x.shape)
                prepared.warn()
                return layers.run(lambda: prepared.arguments, (), prepared.operands(x), None)
        return numpy_steps.call(self._body.__name__, lambda x, **others: self.run((x,), others), x, **others)

    def explain(self, *args: Any, **keywords: Any) -> Decision:
        recipe = self._recipe(args, keywords)
        if not isinstance(recipe, Recipe):
            return Decision("numpy", costs={("numpy", None): 0})
        prepared = _Prepared(self._body.__name__, recipe, None)
        operands = prepared.operands(recipe.image)
        views = views_of(operands, [*operands.values()], recipe.out if recipe.writes_out else None)
        return host.decision_for(prepared.arguments, list(operands), views)


def _drop_in(body: Function, takes_any_array: bool) -> Function:
    @functools.wraps(body)
    def run(*args: Any, **keywords: Any) -> Any:
        return runner.run(args, keywords)

    runner = _DropIn(body, run, takes_any_array)
    run.__dict__["_explain"] = runner.explain
    return cast(Function, run)


def drop_in(body: Function) -> Function:
    """The body never sees masked entries, which are refused, nor a Dask array, which goes block by block."""
    return _drop_in(body, takes_any_array=False)


def drop_in_of_any_array(body: Function) -> Function:
    """The body gets its arguments as they are, and deals with masks and Dask arrays itself."""
    return _drop_in(body, takes_any_array=True)
