"""Operators whose results depend only on shapes and attributes. They are constants unless a size varies."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._graph import numpy_steps
from ..._graph.numbers import derived, numbers_in
from ..._graph.values import node_of
from ..._operations.arguments import UnsupportedError
from .._types import cast, dtype_of, work_type
from .common import checked_shape, integers

_CONSTANT_TYPES = {
    "value": None,
    **dict.fromkeys(["value_float", "value_floats"], "f4"),
    **dict.fromkeys(["value_int", "value_ints"], "i8"),
    **dict.fromkeys(["value_string", "value_strings"], "O"),
}


def _constant(**attributes: Any) -> Any:
    ((name, value),) = attributes.items()
    if name not in _CONSTANT_TYPES:
        raise UnsupportedError(f"its attribute {name} is not supported.")
    return np.asarray(value, _CONSTANT_TYPES[name])


def _constant_of_shape(shape: Any, value: Any = None, *, any_traced: Any) -> Any:
    fill = np.zeros((), np.float32) if value is None else value.reshape(())
    sizes = checked_shape(integers(shape), fill.dtype)
    return np.broadcast_to(any_traced.new_array(node_of(fill)) if numbers_in(sizes) else fill, sizes)


def _count(first: float, limit: float, step: float) -> int:
    if not math.isfinite((span := limit - first) / step):
        raise ValueError(f"a range from {first} to {limit} by {step} has no end.")
    return max(math.ceil(span / step) if isinstance(span, float) else -(-span // step), 0)


def _counted(count: int, first: float, step: float, dtype: np.dtype) -> np.ndarray:
    return (first + np.arange(*checked_shape([count], dtype)) * step).astype(dtype)


def _range(start: Any, limit: Any, delta: Any, stash_type: int = 1, *, types: list[np.dtype]) -> Any:
    first, step = start.item(), delta.item()
    given = derived(_count, first, limit.item(), step), first, step, work_type(types[0])
    return numpy_steps.call_of_shape(given[:1], "range", _counted, *given) if numbers_in(given) else _counted(*given)


def _eye_like(x: Any, *, types: list[np.dtype], dtype: int = 0, k: int = 0) -> Any:
    rows, columns = x.shape
    return cast(np.eye(rows, columns, k, bool), dtype_of(dtype) if dtype else types[0])


OPERATORS: dict[str, Callable[..., Any]] = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Shape": lambda x, start=0, end=None: x.shape[start:end],
    "Size": lambda x: math.prod(x.shape),
    "Range": _range,
    "EyeLike": _eye_like,
}
