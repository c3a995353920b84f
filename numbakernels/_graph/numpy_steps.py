"""Records a NumPy step: a call that we have no kernel for, and that NumPy runs whenever the network does.

The call is tried once on made-up arrays, to learn the shapes and dtypes of its results.
"""

import functools
import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._operations.image import check_size
from .._runtime.program import Result
from . import session, trees
from .nodes import Later, Node, NumpyCall
from .session import noted, untraceable
from .values import Value, frozen, plain_array

_SHAPE_FOLLOWS_DATA = {
    "argwhere", "bincount", "compress", "extract", "flatnonzero", "intersect1d", "nonzero", "setdiff1d", "setxor1d",
    "trim_zeros", "union1d", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values",
}  # fmt: skip


class _Slot:
    """Marks the place of a traced array among a call's stored arguments."""


class _Call(NamedTuple):
    function: Callable[..., Any]
    arguments: tuple[tuple, Mapping[str, Any]]

    def nested(self, *arrays: np.ndarray) -> Any:
        given = iter(arrays)
        args, keywords = trees.mapped(lambda leaf: next(given) if leaf is _Slot else leaf, self.arguments)
        return self.function(*args, **keywords)

    def flat(self, *arrays: np.ndarray) -> list[Any]:
        return trees.leaves(self.nested(*arrays))


def _kept(leaf: Any) -> Any:
    if isinstance(leaf, Value):
        return _Slot
    return frozen(leaf) if isinstance(leaf, np.ndarray) else leaf


def check_subclasses(name: str, leaves: list[Any]) -> None:
    for leaf in leaves:
        if type(leaf) is not np.ndarray and issubclass(type(leaf), np.ndarray):
            plain_array(name, leaf)


def _made_up(value: Value) -> np.ndarray:
    """A sample array. Integers are zeros, which are valid indices. Floats are random, so matrices are invertible."""
    check_size(Result(value.shape, value.dtype))
    if value.dtype.kind not in "fc":
        return np.zeros(value.shape, value.dtype)
    return np.asarray(np.random.default_rng(0).uniform(0.5, 1, value.shape), value.dtype)


def _tried(step: _Call, samples: list[np.ndarray]) -> tuple[Any, list[np.ndarray]]:
    for sample in samples:
        sample.flags.writeable = False
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        return step.nested(*samples), samples


def _rehearsed(name: str, step: _Call, traced: list[Value]) -> tuple[Any, list[np.ndarray]]:
    """Tries the call, and returns its results and inputs. Real inputs are computed only if made-up ones fail."""
    samples = list(map(_made_up, traced))
    try:
        return _tried(step, samples)
    except Exception as error:
        if "read-only" in str(error):
            raise untraceable(f"{name} writes to its argument") from None
        if (tracing := session.current.get()) is None:
            raise
    return _tried(step, tracing.evaluate([value.node for value in traced]))


def _shapes_follow_integers(step: _Call, samples: list[np.ndarray], results: list[Any]) -> bool:
    """Whether the results' shapes depend on the values of an integer input, as in `np.repeat(x, counts)`.

    The traced function would otherwise go on with the shapes that the made-up zeros gave.
    """
    is_numpys = str(getattr(step.function, "__module__", "")).startswith("numpy")
    if not is_numpys or isinstance(step.function, np.ufunc) or all(each.dtype.kind in "fc" for each in samples):
        return False
    others = [
        each if each.dtype.kind in "fc" else (np.arange(each.size) % 2 == 0).astype(each.dtype).reshape(each.shape)
        for each in samples
    ]
    try:
        other_results = trees.leaves(_tried(step, others)[0])
    except Exception:  # every run checks the shapes too
        return False
    return list(map(np.shape, other_results)) != list(map(np.shape, results))


def refuse_data_dependence(name: str) -> TypeError:
    message = f"the shape that {name} gives depends on the data, so it cannot be traced. Use np.where(m, a, b)."
    return noted(TypeError(message))


def call(name: str, function: Callable[..., Any], /, *args: Any, **keywords: Any) -> Any:
    if name in _SHAPE_FOLLOWS_DATA or (function is np.where and len(args) == 1):
        raise refuse_data_dependence(f"np.{name}")
    check_subclasses("an operand", given := trees.leaves((args, keywords)))
    traced = [leaf for leaf in given if isinstance(leaf, Value)]
    inputs, step = tuple(value.node for value in traced), _Call(function, trees.mapped(_kept, (args, keywords)))
    nested, samples = _rehearsed(name, step, traced)
    check_subclasses(f"the result of {name}", results := trees.leaves(nested))
    if _shapes_follow_integers(step, samples, results):
        raise refuse_data_dependence(f"np.{name}")
    arrays = list(map(np.asarray, results))
    if not arrays or any(array.dtype.kind not in "fiubc" for array in arrays):
        raise noted(TypeError(f"{name} cannot be traced, since it does not return arrays of numbers."))
    (shape, dtype), *later = [(array.shape, array.dtype) for array in arrays]
    first = NumpyCall(shape, dtype, inputs, name=name, function=step.flat, later=tuple(later))
    nodes = [first, *(Later(*each, (first,), number=number) for number, each in enumerate(later, 1))]
    constants = [leaf for leaf in trees.leaves(step.arguments) if isinstance(leaf, np.ndarray)]
    known = [(value, sample) for value, sample in zip(traced, samples, strict=True) if not value.is_scalar]

    def as_value(node: Node, result: Any) -> Value:
        if not isinstance(result, np.ndarray):
            return traced[0].new(node)
        base = next((value for value, array in known if np.may_share_memory(result, array)), None)
        y = traced[0].new_array(node) if base is None else base.possible_view(node)
        is_part_of_a_constant = any(np.may_share_memory(result, constant) for constant in constants)
        y.is_writeable &= not is_part_of_a_constant and (result.flags.writeable or base is not None)
        known.append((y, result))
        return y

    values = map(as_value, nodes, results)
    return trees.mapped(lambda _: next(values), nested)


def are_known(*values: Any) -> bool:
    """Whether the values are all constants, rather than traced arrays."""
    return not any(isinstance(value, Value) for value in values)


def numpy_step(function: Callable[..., Any]) -> Callable[..., Any]:
    """A decorator. A call with a traced array among its positional arguments becomes one NumPy step."""

    @functools.wraps(function)
    def run(*inputs: Any, **attributes: Any) -> Any:
        if are_known(*inputs):
            return function(*inputs, **attributes)
        return call(function.__name__.lstrip("_"), functools.partial(function, **attributes), *inputs)

    return run
