"""Shape arithmetic. What a model computes from `Shape` stays in Numbers, so one trace serves inputs of any size."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .._graph import numpy_steps
from .._graph.numbers import derived, numbers_in, pinned
from .._operations.dtypes import INT64
from ._analysis import ELEMENTWISE, MOVING, TAKE_NUMBERS, shaping_positions
from ._reading import Operator

_MOST_ELEMENTS = 64  # A larger array is data, whatever it was computed from.
_ON_INTEGERS = {"Add", "Sub", "Mul", "Neg", "ReduceProd", "ReduceSum"}  # Python's own arithmetic does these


@dataclass(frozen=True, eq=False)
class Sizes:
    """A small array of `dtype`, held as Python numbers among which are Numbers."""

    objects: np.ndarray
    dtype: np.dtype

    def entries(self) -> list[Any]:
        return self.objects.ravel().tolist()

    def filled(self, *values: Any) -> np.ndarray:
        return np.array(values, self.dtype).reshape(self.objects.shape)


def _packed(entries: list[Any], shape: tuple[int, ...], dtype: np.dtype) -> Any:
    if not numbers_in(entries):
        return np.array(entries, dtype).reshape(shape)
    return Sizes(np.fromiter(entries, object, len(entries)).reshape(shape), dtype)


class AsNumbers(NamedTuple):
    """An input of a region that decides shapes or branches. A Network makes Numbers of the floats in it."""

    entries: list[Any]  # floats, apart from truth values and the integers that a float would round
    shape: tuple[int, ...]
    code: str  # of the dtype, which itself would be slow to put in the key of a trace

    @classmethod
    def of(cls, array: np.ndarray) -> "AsNumbers":
        entries = [float(n) if type(n) is int and abs(n) < 2**53 else n for n in array.ravel().tolist()]
        return cls(entries, array.shape, array.dtype.char)

    def as_sizes(self) -> Any:
        dtype = np.dtype(self.code)
        return _packed(list(map(round, self.entries)) if dtype.kind in "iu" else self.entries, self.shape, dtype)


def _repacked(result: Any, dtype: np.dtype) -> Any:
    is_array = type(result) is np.ndarray
    return _packed(result.ravel().tolist() if is_array else [result], result.shape if is_array else (), dtype)


def _objects(value: Any) -> np.ndarray:
    return value.objects if isinstance(value, Sizes) else value.astype(object)


def _pinned(value: Any) -> Any:
    return value.filled(*pinned(value.entries())) if isinstance(value, Sizes) else value


@np.errstate(all="ignore")
def _on_scalars(function: Callable[..., Any], dtypes: list[np.dtype], *scalars: Any) -> Any:
    return np.asarray(function(*map(np.array, scalars, dtypes))).item()


def _elementwise(function: Callable[..., Any], inputs: list[Any]) -> Any:
    """The operator itself computes each element, so it rounds as it does on arrays."""
    dtypes, arrays = [each.dtype for each in inputs], np.broadcast_arrays(*map(_objects, inputs))
    dtype = function(*(np.ones((), each) for each in dtypes)).dtype
    formula = functools.partial(_on_scalars, function, dtypes)
    entries = [derived(formula, *scalars) for scalars in zip(*(each.ravel().tolist() for each in arrays), strict=True)]
    return _packed(entries, arrays[0].shape, dtype)


def _is_small(value: Any) -> bool:
    return value is None or isinstance(value, Sizes) or (type(value) is np.ndarray and value.size <= _MOST_ELEMENTS)


def _is_idle_cast(run: Callable[..., Any], x: Sizes) -> bool:
    dtypes = x.dtype, run(np.ones((), x.dtype)).dtype
    return all(dtype.kind == "i" and dtype.itemsize >= 4 for dtype in dtypes) and all(
        abs(n) < 2**31 for n in x.entries()
    )


def computed(kind: str, inputs: list[Any], run: Callable[..., Any]) -> Any:
    """The results of a node that reads a shape or Sizes, or NotImplemented if they are not Sizes or constants.

    `run(*inputs)` runs the node's operator.
    """
    first = inputs[0]
    if kind in ("Shape", "Size"):
        stored = getattr(first, "objects", getattr(first, "integers", first))  # of Sizes, or of a quantised array
        entries = run(SimpleNamespace(shape=stored.shape))
        return _packed(list(entries), (len(entries),), INT64) if kind == "Shape" else _packed([entries], (), INT64)
    if not all(map(_is_small, inputs)) or (kind == "Expand" and isinstance(inputs[1], Sizes)):
        return NotImplemented
    data = 1 if kind != "Concat" and kind not in ELEMENTWISE else len(inputs)  # the others give axes or indices
    is_exact = kind in MOVING or (kind in _ON_INTEGERS and first.dtype.kind == "i")
    if is_exact and any(isinstance(each, Sizes) for each in inputs[:data]):
        results = run(*map(_objects, inputs[:data]), *map(_pinned, inputs[data:]))
        return [_repacked(each, first.dtype) for each in (results if type(results) is list else [results])]
    if kind == "Where":  # its condition is a constant, under the guards of the comparison that made it
        return _repacked(np.where(first, *map(_objects, inputs[1:])), inputs[1].dtype)
    if kind == "Cast" and _is_idle_cast(run, first):
        return Sizes(first.objects, run(np.ones((), first.dtype)).dtype)
    return _elementwise(run, inputs) if kind in ELEMENTWISE else NotImplemented


def real_array(value: Any) -> Any:
    if not isinstance(value, Sizes):
        return value
    return numpy_steps.call_of_shape(value.objects.shape, "sizes", value.filled, *value.entries())


def as_operands(operator: Operator, inputs: list[Any]) -> list[Any]:
    """The inputs for any other node. Sizes that give a shape stay Numbers if it can take those, and are else pinned.

    Sizes that it reads as data become a traced array. So does a constant that it reshapes or slices by Sizes.
    """
    shaping, operands = shaping_positions(operator), list(inputs)
    for position, value in enumerate(inputs):
        if not isinstance(value, Sizes):
            continue
        if position not in shaping:
            operands[position] = real_array(value)
        elif operator.kind not in TAKE_NUMBERS or (value.dtype.kind != "i" and operator.kind != "Range"):
            operands[position] = _pinned(value)
        else:
            operands[position] = value.objects
            if 0 not in shaping and type(operands[0]) is np.ndarray:
                operands[0] = numbers_in(value.entries())[0].ledger.as_array(operands[0])
    return operands
