"""Traces the NumPy functions that only move elements: reshaping, transposing, slicing, joining and padding.

Most are first called on an empty stand-in, so that NumPy itself checks the arguments and works out the shape.
"""

import itertools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from .._operations.geometry import CIRCULAR, CONSTANT, REFLECT, REPLICATE, SYMMETRIC
from .._operations.image import check_size
from .._runtime.program import Result
from . import numpy_steps, trees
from .nodes import Broadcast, Pad, Reshape, Transpose, concatenated, sliced
from .session import untraceable
from .values import Value, first_traced, node_of

_PAD_MODES = {"constant": CONSTANT, "reflect": REFLECT, "edge": REPLICATE, "wrap": CIRCULAR, "symmetric": SYMMETRIC}


def _hollow(shape: tuple[int, ...]) -> np.ndarray:
    """An array of this shape that takes no memory, since its dtype has size 0."""
    return np.empty(shape, [])


def _reshaped(x: Value, shape: tuple[int, ...]) -> Value:
    """Splitting axes always gives a view. Merging them may copy, depending on the strides."""
    node = x.node if shape == x.shape else Reshape(shape, x.dtype, (x.node,))
    old, new = ({1, *itertools.accumulate(each, operator.mul)} for each in (x.shape, shape))
    return x.sure_view(node) if old <= new else x.possible_view(node)


def _reshaping(function: Callable[..., Any]) -> Callable[..., Any]:
    def trace(a: Value, *args: Any, **keywords: Any) -> Any:
        given = (*args, *keywords.values())
        orders = {each.upper() for each in given if isinstance(each, str)}
        if orders & {"A", "K"} or keywords.get("copy") is False:
            raise untraceable(f"what {function.__name__} gives depends on the order in memory")
        y = _reshaped(a, function(_hollow(a.shape), *args, **keywords).shape)
        if "F" in orders:
            y = np.transpose(_reshaped(np.transpose(a), y.shape[::-1]))  # type: ignore[assignment,call-overload]
        if keywords.get("copy"):
            return y.new_array(y.node)
        return a.possible_view(y.node) if function is np.ravel else y  # ravel copies whatever is not dense

    return trace


def _transposing(function: Callable[..., Any]) -> Callable[..., Any]:
    def trace(x: Value, *args: Any, **keywords: Any) -> Any:
        order = function(_hollow(tuple(range(len(x.shape)))), *args, **keywords).shape
        return x.sure_view(Transpose(tuple(x.shape[axis] for axis in order), x.dtype, (x.node,), order=order))

    return trace


def _broadcast_to(array: Value, shape: Any) -> Any:
    node = Broadcast(np.broadcast_to(_hollow(array.shape), shape).shape, array.dtype, (array.node,))
    y = array.new_array(node) if array.is_scalar else array.sure_view(node)
    y.is_writeable = False
    return y


def _is_basic(entry: Any) -> bool:
    is_position = isinstance(entry, int | np.integer) and not isinstance(entry, bool | Value)
    return is_position or entry is None or entry is ... or isinstance(entry, slice)


def getitem(x: Value, key: Any) -> Any:
    entries = key if isinstance(key, tuple) else (key,)
    if not all(map(_is_basic, entries)):
        if any(isinstance(leaf, Value) and leaf.dtype.kind == "b" for leaf in trees.leaves(entries)):
            raise numpy_steps.refuse_data_dependence("indexing by a mask")
        return numpy_steps.call("indexing", operator.getitem, x, key)
    shape, slices = np.shape(_hollow(x.shape)[key]), []
    given = [entry for entry in (*entries, *[...] * (... not in entries)) if entry is not None]
    for entry in given:
        if entry is ...:
            slices += [slice(None)] * (len(x.shape) + 1 - len(given))
        else:
            slices.append(entry if isinstance(entry, slice) else slice(entry, int(entry) + 1 or None))
    node = sliced(x.node, tuple(slices))
    y = _reshaped(x.new_array(node) if x.is_scalar else x.sure_view(node), shape)
    return y if shape or ... in entries else y.new(y.node)  # one element comes as a scalar


def _flip(m: Value, axis: Any = None) -> Any:
    axes = range(len(m.shape)) if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, len(m.shape))
    return getitem(m, tuple(slice(None, None, -1 if each in axes else 1) for each in range(len(m.shape))))


def _splitting(function: Callable[..., Any]) -> Callable[..., Any]:
    def trace(ary: Value, indices_or_sections: Any, axis: int = 0) -> Any:
        if any(isinstance(leaf, Value) for leaf in trees.leaves(indices_or_sections)):
            raise numpy_steps.refuse_data_dependence(f"np.{function.__name__}")
        lead = (slice(None),) * normalize_axis_index(axis, len(ary.shape))
        parts = function(np.arange(ary.shape[axis]), indices_or_sections)
        return [getitem(ary, (*lead, slice(part[0], part[-1] + 1) if part.size else slice(0))) for part in parts]

    return trace


def _concatenate(arrays: Any, /, axis: int | None = 0) -> Any:
    if axis is None:
        return NotImplemented
    parts = [node_of(array) for array in arrays]
    axis = normalize_axis_index(axis, parts[0].ndim)
    if len({(part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in parts}) > 1:
        shapes = ", ".join(str(part.shape) for part in parts)
        raise ValueError(f"arrays to concatenate may differ along axis {axis} only, got shapes {shapes}.")
    dtype = np.result_type(*(part.dtype for part in parts))
    return first_traced(arrays).new(concatenated(parts, axis, dtype) if len(parts) > 1 else parts[0])


def _copy(a: Value, order: str = "K") -> Value:
    return a.new_array(a.node)


def _stack(arrays: Any, axis: int = 0) -> Any:
    return _concatenate([np.expand_dims(array, axis) for array in arrays], axis)


def _pad(array: Value, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    given = np.asarray(pad_width)
    if mode not in _PAD_MODES or given.dtype.kind != "i" or isinstance(constant_values, Value):
        return NotImplemented
    widths = tuple(map(tuple, np.broadcast_to(given, (len(array.shape), 2)).tolist()))
    shape = tuple(size + sum(sides) for size, sides in zip(array.shape, widths, strict=True))
    check_size(Result(shape, array.dtype))
    # Padding that repeats the data is made of slices, so it must be narrower than the array.
    fits = mode == "constant" or all(max(sides) < size for size, sides in zip(array.shape, widths, strict=True))
    if given.min(initial=0) < 0 or np.ndim(constant_values) or not fits:
        return NotImplemented
    fill = np.array(constant_values).astype(array.dtype)
    return array.new_array(Pad(shape, array.dtype, (array.node,), widths=widths, mode=_PAD_MODES[mode], fill=fill))


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{each: _reshaping(each) for each in (np.reshape, np.ravel, np.squeeze, np.expand_dims)},
    **{each: _transposing(each) for each in (np.transpose, np.moveaxis, np.swapaxes, np.matrix_transpose)},
    **{each: _splitting(each) for each in (np.split, np.array_split)},
    np.broadcast_to: _broadcast_to,
    np.flip: _flip,
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.pad: _pad,
    np.copy: _copy,
}
