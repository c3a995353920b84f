"""Helpers that several families of operators share."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

import numpy as np

from ..._graph.numbers import numbers_in
from ..._graph.shapes import check_size
from ..._operations.arguments import one_of

_Row = TypeVar("_Row")


def like(x: Any, y: Any) -> Any:
    """`y` in the dtype of `x`. ONNX's operators keep their input's dtype where NumPy would promote it."""
    return y.astype(x.dtype, copy=False)


def integers(values: Any) -> tuple[int, ...]:
    return tuple(values) if numbers_in(values) else tuple(np.ravel(values).tolist())


def chosen(attribute: str, value: str, table: Mapping[str, _Row]) -> _Row:
    return table[one_of(attribute, value, tuple(table))]


def checked_shape(sizes: Iterable[Any], dtype: Any) -> tuple[int, ...]:
    """The sizes as a shape. They come from the model and may be absurd, so an array over the size limit is refused."""
    check_size(shape := tuple(size if numbers_in(size) else int(size) for size in sizes), np.dtype(dtype))
    return shape


def along(axis: int, ndim: int, values: Any) -> Any:
    """Reshapes a vector to lie along `axis` of an array with `ndim` axes, so that it broadcasts."""
    return values.reshape([values.size if each == axis % ndim else 1 for each in range(ndim)])
