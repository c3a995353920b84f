"""Reductions, running totals and searches along an axis."""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..._graph.numpy_steps import numpy_step
from ..._operations.dtypes import value_range
from .common import integers, like


def _reduction(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(x: Any, axes: Any = None, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
        given = () if axes is None else integers(axes)
        y = function(x, given or (() if noop_with_empty_axes else None), keepdims=bool(keepdims))
        return y if x.dtype == object else like(x, y)  # an array of sizes may reduce to a bare one

    return reduce


def _extreme(function: Callable[..., Any], end: int) -> Callable[..., Any]:
    """A maximum or minimum. For no elements it gives the dtype's lowest (`end` 0) or highest (`end` 1) value."""

    def reduce(x: Any, axes: Any, keepdims: bool) -> Any:
        if x.size:
            return function(x, axes, keepdims=keepdims)
        ends = (False, True) if x.dtype == bool else value_range(x.dtype)
        return function(np.empty(x.shape, x.dtype), axes, keepdims=keepdims, initial=ends[end])

    return reduce


def _mean(x: Any, axes: Any, keepdims: bool) -> Any:
    """The mean of no elements is zero, as in ONNX Runtime."""
    return (np.mean if x.size else np.sum)(x, axes, keepdims=keepdims)


def _as_float(x: Any) -> Any:
    return x if x.dtype.kind == "f" else x.astype(float)


@numpy_step
def _log_sum_exp(x: np.ndarray, axes: Any, keepdims: bool) -> np.ndarray:
    peak = np.nan_to_num(np.max(x := _as_float(x), axes, keepdims=True, initial=-np.inf), posinf=0, neginf=0)
    total = np.log(np.sum(np.exp(x - peak), axes, keepdims=keepdims))
    return total + peak.reshape(total.shape)


def _place_of(function: Callable[..., Any]) -> Callable[..., Any]:
    def search(x: Any, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Any:
        places = function(np.flip(x, axis) if select_last_index else x, axis, keepdims=bool(keepdims))
        return x.shape[axis] - 1 - places if select_last_index else places

    return search


def _top_places(lines: np.ndarray, count: int, largest: int) -> np.ndarray:
    """A partition finds the value at the edge of each line's top. Only the elements that reach it are sorted."""
    rank = lines.shape[1] - count if largest else count - 1
    edges = np.partition(lines, rank)[:, rank, None]
    rows, columns = np.divmod(np.flatnonzero(~(lines < edges if largest else lines > edges)), lines.shape[1])
    if largest:  # the stable sort then puts the earlier of equal elements last, and it is read from the end
        rows, columns = rows[::-1], columns[::-1]
    order, sizes = np.lexsort((lines[rows, columns], rows)), np.bincount(rows)
    ends, ranks = sizes.cumsum()[:, None], np.arange(count)
    return columns[order[ends - 1 - ranks if largest else ends - sizes[:, None] + ranks]]


@numpy_step
def _top_k(x: np.ndarray, k: Any, axis: int = -1, largest: int = 1, sorted: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Of equal elements, the earlier comes first. NaN counts as the largest."""
    if not 0 <= (count := np.asarray(k).item()) <= x.shape[axis]:
        raise ValueError(f"k must be from 0 to {x.shape[axis]}, got {count}.")
    lines = x.swapaxes(axis, -1)
    if not count or not x.size:
        places = np.zeros((*lines.shape[:-1], count), np.int64)
    elif count == 1 and largest:
        places = lines.argmax(-1, keepdims=True)
    else:
        places = _top_places(lines.reshape(-1, lines.shape[-1]), count, largest).reshape(*lines.shape[:-1], count)
    return np.take_along_axis(lines, places, -1).swapaxes(axis, -1), places.swapaxes(axis, -1)


def _running(ufunc: np.ufunc) -> Callable[..., Any]:
    @numpy_step
    def accumulate(x: np.ndarray, axis: np.ndarray, exclusive: int = 0, reverse: int = 0) -> np.ndarray:
        lines = np.moveaxis(x, axis.item(), 0)[:: -1 if reverse else 1]
        totals = ufunc.accumulate(lines, dtype=x.dtype)
        if exclusive:
            totals = np.concatenate([np.full_like(totals[:1], ufunc.identity), totals[:-1]])
        return np.moveaxis(totals[:: -1 if reverse else 1], 0, axis.item())

    return accumulate


_REDUCTIONS: dict[str, Callable[..., Any]] = {
    "ReduceSum": np.sum,
    "ReduceProd": np.prod,
    "ReduceMean": _mean,
    "ReduceMax": _extreme(np.max, 0),
    "ReduceMin": _extreme(np.min, 1),
    "ReduceL1": lambda x, axes, keepdims: np.sum(np.abs(x), axes, keepdims=keepdims),
    "ReduceL2": lambda x, axes, keepdims: np.sqrt(np.sum(np.square(_as_float(x)), axes, keepdims=keepdims)),
    "ReduceSumSquare": lambda x, axes, keepdims: np.sum(np.square(x), axes, keepdims=keepdims),
    "ReduceLogSum": lambda x, axes, keepdims: np.log(np.sum(x, axes, keepdims=keepdims)),
    "ReduceLogSumExp": _log_sum_exp,
}
OPERATORS: dict[str, Callable[..., Any]] = {
    **{name: _reduction(function) for name, function in _REDUCTIONS.items()},
    "ArgMax": _place_of(np.argmax),
    "ArgMin": _place_of(np.argmin),
    "TopK": _top_k,
    "CumSum": _running(np.add),
    "CumProd": _running(np.multiply),
    "LogCumSumExp": lambda x, axis=0: np.logaddexp.accumulate(x, axis),
}
