"""The operators that pick or place elements by indices."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..._graph.numpy_steps import are_known, call_of_shape, numpy_step
from ..._operations.arguments import one_of
from .common import along, checked_shape, like

_SCATTERING = {"none": None, "add": np.add, "mean": np.add, "mul": np.multiply, "max": np.maximum, "min": np.minimum}


def _gather(x: Any, indices: Any, axis: int = 0) -> Any:
    """A constant scalar index gives a view, and needs no step."""
    axis = normalize_axis_index(axis, x.ndim)
    if not indices.ndim and are_known(indices):
        return x[(slice(None),) * axis + (int(indices), ...)]
    if are_known(x, indices):
        return np.take(x, indices, axis)
    return call_of_shape((*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :]), "take", np.take, x, indices, axis)


def _element_key(indices: np.ndarray, axis: int) -> tuple[np.ndarray, ...]:
    key: list[np.ndarray] = list(np.indices(indices.shape, sparse=True))
    key[axis] = indices
    return tuple(key)


def _row_key(indices: np.ndarray, batch_dims: int = 0) -> tuple[np.ndarray, ...]:
    return (*np.indices(indices.shape[:-1], sparse=True)[:batch_dims], *np.moveaxis(indices, -1, 0))


@numpy_step
def _gather_elements(x: np.ndarray, indices: np.ndarray, axis: int = 0) -> np.ndarray:
    return x[_element_key(indices, axis)]


@numpy_step
def _gather_nd(x: np.ndarray, indices: np.ndarray, batch_dims: int = 0) -> np.ndarray:
    picks_rows = indices.shape[-1] == 1 and not batch_dims  # which `take` copies faster
    return x.take(indices[..., 0], 0) if picks_rows else x[_row_key(indices, batch_dims)]


def _scattered(x: np.ndarray, key: tuple, updates: np.ndarray, reduction: str) -> np.ndarray:
    reduction = one_of("reduction", reduction, _SCATTERING)
    y = x.astype(object) if reduction == "mean" and x.dtype.kind != "f" else x.copy()  # their sum must not wrap
    if (ufunc := _SCATTERING[reduction]) is None:
        y[key] = updates
    else:
        ufunc.at(y, key, updates)
    if reduction == "mean":
        np.add.at(counts := np.ones(x.shape, int), key, 1)
        return like(x, y / counts if x.dtype.kind == "f" else y // counts)
    return y


@numpy_step
def _scatter_elements(x: Any, indices: Any, updates: Any, axis: int = 0, reduction: str = "none") -> np.ndarray:
    return _scattered(x, _element_key(indices, axis), updates, reduction)


@numpy_step
def _scatter_nd(x: np.ndarray, indices: np.ndarray, updates: np.ndarray, reduction: str = "none") -> np.ndarray:
    return _scattered(x, _row_key(indices), updates, reduction)


@numpy_step
def _tensor_scatter(cache: Any, update: Any, starts: Any = None, axis: int = -2, mode: str = "linear") -> np.ndarray:
    places = along(axis, update.ndim, np.arange(update.shape[axis]))
    places = places if starts is None else places + along(0, update.ndim, starts)
    if one_of("mode", mode, ("linear", "circular")) == "circular":
        places = places % cache.shape[axis]
    return _scattered(cache, _element_key(np.broadcast_to(places, update.shape), axis), update, "none")


@numpy_step
def _one_hot(indices: np.ndarray, depth: np.ndarray, values: np.ndarray, axis: int = -1) -> np.ndarray:
    *_, count = checked_shape([*indices.shape, depth.item()], values.dtype)
    places = np.expand_dims(indices.astype(np.int64), axis)
    is_hot = np.where(places < 0, places + count, places) == along(axis, places.ndim, np.arange(count))
    return np.where(is_hot, values[1], values[0])


def check_lengths(lengths: np.ndarray, batch: int, steps: int) -> None:
    if lengths.shape != (batch,) or ((lengths < 0) | (lengths > steps)).any():
        raise ValueError(f"sequence_lens must be {batch} numbers from 0 to {steps}, got {lengths}.")


@numpy_step
def reverse_sequence(x: np.ndarray, lengths: np.ndarray, batch_axis: int = 1, time_axis: int = 0) -> np.ndarray:
    check_lengths(lengths, x.shape[batch_axis], x.shape[time_axis])
    times, ends = along(time_axis, x.ndim, np.arange(x.shape[time_axis])), along(batch_axis, x.ndim, lengths)
    return np.take_along_axis(x, np.where(times < ends, ends - 1 - times, times), time_axis)


@numpy_step
def _trilu(x: np.ndarray, k: Any = None, upper: int = 1) -> np.ndarray:
    return (np.triu if upper else np.tril)(x, 0 if k is None else k.item())


OPERATORS: dict[str, Callable[..., Any]] = {
    "Gather": _gather,
    "GatherElements": _gather_elements,
    "GatherND": _gather_nd,
    "Scatter": _scatter_elements,
    "ScatterElements": _scatter_elements,
    "ScatterND": _scatter_nd,
    "TensorScatter": _tensor_scatter,
    "OneHot": _one_hot,
    "ReverseSequence": reverse_sequence,
    "Trilu": _trilu,
}
