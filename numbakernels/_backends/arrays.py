"""Converts whatever a caller passes as an array to a NumPy array, and describes that array as a View."""

import itertools
import sys
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from .._operations import arguments
from .._operations.dtypes import largest_magnitude, magnitude
from .._runtime.view import Buffer, View

PYTHON_NUMBERS = frozenset([int, float, complex])  # look `__class__` up in it, which a traced number answers too
_OPTIONAL = frozenset(["bias", "residual", "weights", "cell_weights", "lengths", "initial_hidden", "initial_cell"])
_SCALARS = int, float, complex, np.generic
_MOST_AXES = 64


class Traced:
    """An array within a network, which has no values yet. Its backend records the calls on it."""

    backend: Any


def is_absent(name: str, value: Any) -> bool:
    return value is None and name in _OPTIONAL


def check_chunk_sizes(name: str, value: Any) -> None:
    if is_lazy(value) and np.isnan(value.shape).any():
        raise ValueError(f"{name} needs known chunk sizes. Use {name}.compute_chunk_sizes().")


def is_lazy(value: Any) -> bool:
    """Whether it is a Dask array. This never imports Dask."""
    return isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ()))


def is_on_device(value: Any) -> bool:
    """Whether it is a GPU array. `is_cuda` comes first, since PyTorch's CUDA array interface is slow or may raise."""
    return getattr(value, "is_cuda", False) is True or hasattr(value, "__cuda_array_interface__")


def as_array(name: str, value: Any) -> np.ndarray:
    if type(value) is not ndarray:
        value = _convert(name, value)
    if value.dtype.kind not in "fiubc":
        raise TypeError(f"{name} must hold numbers, got dtype {value.dtype}.")
    return value


def _convert(name: str, value: Any) -> np.ndarray:
    if type(value) is int:
        arguments.integer(name, value, -(2**63), 2**63 - 1)
    value = _computed(value)
    if is_on_device(value):
        raise TypeError(
            f"{name} is on a GPU, but this call runs on the host, and nothing is copied silently. "
            "Move it, or use a GPU operation."
        )
    try:
        array = with_mask(value)
    except (ValueError, TypeError, RuntimeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"{name} must be an array of numbers, got {arguments.show(value)}: {error}") from None
    refuse_masked(name, array)
    return np.asarray(array)


def _computed(value: Any) -> Any:
    """Computes a Dask array, bare or within an xarray. NumPy would drop its masks, or fail under query planning."""
    array = getattr(value, "data", value) if hasattr(value, "__dask_graph__") else value
    return array.compute() if is_lazy(array) else value


def with_mask(value: Any) -> np.ndarray:
    """As `np.asanyarray`, but it also keeps the masks of the arrays in a list, and those of a Dask array's blocks."""
    if not isinstance(value, list | tuple | deque):
        return np.asanyarray(_computed(value))
    if not _holds_arrays(value):
        return np.asarray(value)
    parts = [with_mask(part) for part in value]
    return np.ma.stack(parts) if any(map(np.ma.is_masked, parts)) else np.asarray(parts)


def _holds_arrays(items: Sequence[Any]) -> bool:
    """Whether nested lists hold more than scalars. Each depth is checked in one pass, since the rows may be many."""
    for _ in range(_MOST_AXES):
        kinds = set(map(type, items))
        if not kinds or not kinds <= {list, tuple}:
            return not all(issubclass(kind, _SCALARS) for kind in kinds)
        items = list(itertools.chain.from_iterable(items))
    return False


def refuse_masked(name: str, value: Any) -> None:
    if type(value) is not ndarray and isinstance(value, ndarray) and np.ma.is_masked(value):
        raise ValueError(
            f"{name} has masked entries, which would be read as data. "
            'Use .astype(float).filled(np.nan); the pools and filters then skip them under nan_policy="omit".'
        )


def as_arrays(operands: Mapping[str, Any]) -> list[Any]:
    return [None if value is None and name in _OPTIONAL else as_array(name, value) for name, value in operands.items()]


def views_of(operands: Mapping[str, Any], arrays: list[Any], out: Any) -> list[Any]:
    """The Views of the operands in their order, and then that of `out`."""
    inputs = [
        None if array is None else View.of(Buffer("input", number), array, given.__class__ in PYTHON_NUMBERS)
        for number, (given, array) in enumerate(zip(operands.values(), arrays, strict=True))
    ]
    return [*inputs, None if out is None else View.of(Buffer("output", 0), out)]


def headroom(x: Any, bias: Any, residual: Any = None) -> int:
    """The most that an integer bias and residual add to a sum. Only 8-bit images need it, so others give 0."""
    if getattr(x, "itemsize", 1) != 1:
        return 0
    if is_lazy(x) and is_lazy(residual):  # its values are not known yet
        return _largest("bias", bias) + _largest_possible(residual)
    return _largest("bias", bias) + _largest("residual", residual)


def _largest_possible(addend: Any) -> int:
    return magnitude(addend.dtype) if addend.dtype.kind in "biu" else 0


def _largest(name: str, addend: Any) -> int:
    if isinstance(addend, Traced):
        return _largest_possible(addend)
    if addend is None or is_on_device(addend) or (is_lazy(addend) and addend.dtype.kind not in "biu"):
        return 0
    array = as_array(name, addend)
    return largest_magnitude(array) if array.dtype.kind in "biu" else 0


def is_known_finite(weight: Any) -> bool:
    is_readable = not (is_lazy(weight) or is_on_device(weight) or isinstance(weight, Traced))
    return is_readable and bool(np.isfinite(as_array("weight", weight)).all())


def kept_copy(name: str, value: Any, own_copy: Callable[[str, Any], Any]) -> Any:
    """The copy of a bias that a plan keeps. A Python number stays one, so that it is still promoted weakly."""
    if value is None:
        return None
    return as_array(name, value).item() if value.__class__ in PYTHON_NUMBERS else own_copy(name, value)
