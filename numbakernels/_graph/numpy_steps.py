"""Records a call that has no kernel of ours. Running it on made-up arrays tells its results' shapes and dtypes."""

import warnings
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._operations.image import check_size
from .._runtime.program import Result
from . import trees
from .nodes import Later, Node, NumpyCall
from .values import Value, frozen

_SHAPE_FOLLOWS_DATA = {
    "argwhere", "bincount", "compress", "extract", "flatnonzero", "intersect1d", "nonzero", "setdiff1d", "setxor1d",
    "trim_zeros", "union1d", "unique", "unique_all", "unique_counts", "unique_inverse", "unique_values",
}  # fmt: skip


class _Slot:
    """Where a traced argument goes."""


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
    return _Slot if isinstance(leaf, Value) else frozen(leaf) if isinstance(leaf, np.ndarray) else leaf


def _made_up(value: Value) -> np.ndarray:
    """Zeros are valid indices, and random matrices have inverses."""
    check_size(Result(value.shape, value.dtype))
    if value.dtype.kind not in "fc":
        array = np.zeros(value.shape, value.dtype)
    else:
        array = np.asarray(np.random.default_rng(0).uniform(0.5, 1, value.shape), value.dtype)
    array.flags.writeable = False
    return array


def refuse_data_dependence(name: str) -> TypeError:
    return TypeError(f"the shape that {name} gives depends on the data, so it cannot be traced. Use np.where(m, a, b).")


def call(name: str, function: Callable[..., Any], *args: Any, **keywords: Any) -> Any:
    if name in _SHAPE_FOLLOWS_DATA or (function is np.where and len(args) == 1):
        raise refuse_data_dependence(f"np.{name}")
    traced = [leaf for leaf in trees.leaves((args, keywords)) if isinstance(leaf, Value)]
    step, samples = _Call(function, trees.mapped(_kept, (args, keywords))), list(map(_made_up, traced))
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        try:
            nested = step.nested(*samples)
        except Exception as error:
            error.add_note(
                f"While tracing, {name} is called on made-up, read-only arrays to learn its results' shapes."
            )
            raise
    results = [np.asarray(leaf) for leaf in trees.leaves(nested)]
    if not results or any(result.dtype.kind not in "fiubc" for result in results):
        raise TypeError(f"{name} cannot be traced, since it does not return arrays of numbers.")
    (shape, dtype), *later = [(result.shape, result.dtype) for result in results]
    first = NumpyCall(
        shape, dtype, tuple(value.node for value in traced), name=name, function=step.flat, later=tuple(later)
    )
    nodes = [first, *(Later(*each, (first,), number=number) for number, each in enumerate(later, 1))]

    def as_value(node: Node, result: np.ndarray) -> Value:
        bases = [value for value, sample in zip(traced, samples, strict=True) if np.may_share_memory(result, sample)]
        return bases[0].view(node) if bases else traced[0].new(node)

    values = map(as_value, nodes, results)
    return trees.mapped(lambda _: next(values), nested)


def _with_items(array: np.ndarray, key: Any, value: Any) -> np.ndarray:
    copy = array.copy()
    copy[key] = value
    return copy


def assigned(array: Value, key: Any, value: Any) -> Value:
    return call("assignment", _with_items, array, key, value)
