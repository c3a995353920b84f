"""Operators whose results depend only on shapes and attributes, and so are computed once, during the trace."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._operations.arguments import UnsupportedError
from .._types import cast, dtype_of
from .common import checked_shape, integers, like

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


def _constant_of_shape(shape: Any, value: Any = None) -> Any:
    fill = np.zeros((), np.float32) if value is None else value.reshape(())
    return np.broadcast_to(fill, checked_shape(integers(shape), fill.dtype))


def _range(start: Any, limit: Any, delta: Any, stash_type: int = 1) -> Any:
    first, span, step = start.item(), limit.item() - start.item(), delta.item()
    if not math.isfinite(span / step):
        raise ValueError(f"a range from {first} to {limit.item()} by {step} has no end.")
    count = math.ceil(span / step) if start.dtype.kind == "f" else -(-span // step)
    return like(start, first + np.arange(*checked_shape([max(count, 0)], start.dtype)) * step)


def _eye_like(x: Any, *, types: list[np.dtype], dtype: int = 0, k: int = 0) -> Any:
    rows, columns = x.shape
    return cast(np.eye(rows, columns, k, bool), dtype_of(dtype) if dtype else types[0])


OPERATORS: dict[str, Callable[..., Any]] = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Size": lambda x: np.int64(x.size),
    "Range": _range,
    "EyeLike": _eye_like,
}
