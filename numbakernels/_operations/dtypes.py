"""The dtypes that calls accept, compute in and return."""

import math

import numpy as np

from .._runtime.view import View

FLOAT16, FLOAT32, FLOAT64, INT32, INT64 = map(np.dtype, (np.float16, np.float32, np.float64, np.int32, np.int64))


def check_precision(name: str, dtype: np.dtype) -> None:
    if dtype.char in "gG" and np.finfo(dtype).bits > 64:
        raise TypeError(f"{name} must have at most double precision, got {dtype}. Use .astype().")


def check_precisions(**operands: View | None) -> None:
    for name, view in operands.items():
        if view is not None:
            check_precision(name, view.dtype)


def native(dtype: np.dtype) -> np.dtype:
    return np.dtype(dtype.str.replace(">", "=").replace("<", "="))


def work_type(dtype: np.dtype) -> np.dtype:
    """The dtype in which kernels compute a result of `dtype`, or each part of a complex result."""
    if dtype.kind in "fc":
        return FLOAT64 if np.finfo(dtype).bits == 64 else FLOAT32
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype


def value_range(dtype: np.dtype) -> tuple[float, float]:
    return (-math.inf, math.inf) if dtype.kind == "f" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def magnitude(dtype: np.dtype) -> int:
    """The largest absolute value that an integer dtype holds."""
    return 1 if dtype.kind == "b" else max(np.iinfo(dtype).max, -np.iinfo(dtype).min)


def largest_magnitude(integers: np.ndarray) -> int:
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0)))


def sum_type(x: View, weight: View, products: int, addends: list[View | None], headroom: int) -> np.dtype:
    """The dtype of a sum of `products` products and the addends. Integer addends total at most `headroom`."""
    given = [view for view in (x, weight, *addends) if view is not None]
    if any(view.dtype.kind in "fc" for view in given):
        return native(np.result_type(*(view.dtype.type().item() if view.weak else view.dtype for view in given)))
    if x.dtype.itemsize > 1 or weight.dtype.itemsize > 1:
        return INT64
    return INT32 if products * magnitude(x.dtype) * magnitude(weight.dtype) + headroom < 2**31 else INT64
