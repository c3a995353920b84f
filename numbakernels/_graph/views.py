"""Traces the NumPy functions that only move elements: reshaping, transposing, slicing, joining and padding.

Most are first called on an empty stand-in, so that NumPy itself checks the arguments and works out the shape.
"""

import itertools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from .._operations.geometry import CIRCULAR, CONSTANT, REFLECT, REPLICATE, SYMMETRIC
from . import numpy_steps, shapes, trees
from .nodes import Broadcast, InOrder, Pad, Reshape, Transpose, concatenated, sliced
from .numbers import derived, numbers_in, present
from .session import pinning_on_error, untraceable
from .shapes import Shape, hollow
from .values import Value, first_traced, node_of

_PAD_MODES = {"constant": CONSTANT, "reflect": REFLECT, "edge": REPLICATE, "wrap": CIRCULAR, "symmetric": SYMMETRIC}


def _reshaped(x: Value, shape: Shape) -> Value:
    """Splitting axes always gives a view. Merging them may copy, depending on the strides."""
    node = x.node if shapes.are_always_equal(shape, x.shape) else Reshape(shape, x.dtype, (x.node,))
    return x.sure_view(node) if shapes.only_splits(x.shape, shape) else x.possible_view(node)


def _squeezed(shape: Shape, axis: Any = None) -> Shape:
    axes = range(len(shape)) if axis is None else normalize_axis_tuple(axis, len(shape)) if shape else ()
    return tuple(size for each, size in enumerate(shape) if each not in axes or size != 1)


def _expanded(shape: Shape, axis: Any) -> Shape:
    labels = np.expand_dims(hollow(range(2, 2 + len(shape))), axis).shape
    return tuple(1 if label == 1 else shape[label - 2] for label in labels)


def _as_asked(old: Shape, shape: Any = None, *_: Any, newshape: Any = None, **__: Any) -> Shape:
    return shapes.reshaped(old, newshape if shape is None else shape)


_NEW_SHAPES: dict[Any, Callable[..., Shape]] = {
    np.reshape: _as_asked,
    np.ravel: lambda shape, order="C": (math.prod(shape),),
    np.squeeze: _squeezed,
    np.expand_dims: _expanded,
}


def _reshaping(function: Callable[..., Any]) -> Callable[..., Any]:
    def trace(a: Value, *args: Any, **keywords: Any) -> Any:
        given = (*args, *keywords.values())
        orders = {each.upper() for each in given if isinstance(each, str)}
        if orders & {"A", "K"} or keywords.get("copy") is False:
            raise untraceable(f"what {function.__name__} gives depends on the order in memory")
        function(hollow(a.shape), *present(args), **trees.mapped(present, keywords))
        y = _reshaped(a, _NEW_SHAPES[function](a.shape, *args, **keywords))
        if "F" in orders:
            y = np.transpose(_reshaped(np.transpose(a), y.shape[::-1]))  # type: ignore[assignment,call-overload]
        if keywords.get("copy"):
            return y.new_array(y.node)
        return a.possible_view(y.node) if function is np.ravel else y  # ravel copies whatever is not dense

    return trace


def _transposing(function: Callable[..., Any]) -> Callable[..., Any]:
    def trace(x: Value, *args: Any, **keywords: Any) -> Any:
        order = function(hollow(range(len(x.shape))), *args, **keywords).shape
        return x.sure_view(Transpose(tuple(x.shape[axis] for axis in order), x.dtype, (x.node,), order=order))

    return trace


def _broadcast_to(array: Value, shape: Any) -> Any:
    np.broadcast_to(hollow(array.shape), present(shape))
    wanted = tuple(map(shapes.as_extent, shape if np.ndim(present(shape)) else [shape]))
    joint = shapes.broadcast(wanted, array.shape)
    shapes.require(joint == wanted and all(extent >= 0 for extent in wanted))
    node = array.node if shapes.are_always_equal(joint, array.shape) else Broadcast(joint, array.dtype, (array.node,))
    y = array.new_array(node) if array.is_scalar else array.sure_view(node)
    y.is_writeable = False
    return y


def stored_in_order(y: Any, order: tuple[int, ...] | None, tracer: Value) -> Value:
    """Marks a result of the traced function as `InOrder`. It may be a constant, so any traced array comes with it."""
    node = node_of(y)
    return tracer.new_array(InOrder(node.shape, node.dtype, (node,), order=order))


def _is_basic(entry: Any) -> bool:
    is_position = isinstance(entry, int | np.integer) and not isinstance(entry, bool | Value)
    return is_position or entry is None or entry is ... or isinstance(entry, slice)


@pinning_on_error
def getitem(x: Value, key: Any) -> Any:
    entries = key if isinstance(key, tuple) else (key,)
    if not all(map(_is_basic, entries)):
        if any(isinstance(leaf, Value) and leaf.dtype.kind == "b" for leaf in trees.leaves(entries)):
            raise numpy_steps.refuse_data_dependence("indexing by a mask")
        return numpy_steps.call("indexing", operator.getitem, x, key)
    hollow(x.shape)[present(key)]  # NumPy checks the key
    whole = [slice(None)] * (len(x.shape) - sum(entry is not None and entry is not ... for entry in entries))
    has_ellipsis = any(entry is ... for entry in entries)
    spelled = [
        each for entry in (*entries, *[...] * (not has_ellipsis)) for each in (whole if entry is ... else [entry])
    ]
    node = sliced(x.node, tuple(entry for entry in spelled if entry is not None))
    extents = iter(node.shape)
    picked = [(entry, 1 if entry is None else next(extents)) for entry in spelled]
    shape = tuple(extent for entry, extent in picked if entry is None or isinstance(entry, slice))
    y = _reshaped(x.new_array(node) if x.is_scalar else x.sure_view(node), shape)
    return y if shape or has_ellipsis else y.new(y.node)  # one element comes as a scalar


def _flip(m: Value, axis: Any = None) -> Any:
    axes = range(len(m.shape)) if axis is None else normalize_axis_tuple(axis, len(m.shape))
    return getitem(m, tuple(slice(None, None, -1 if each in axes else 1) for each in range(len(m.shape))))


def _splitting(function: Callable[..., Any]) -> Callable[..., Any]:
    def trace(ary: Value, indices_or_sections: Any, axis: int = 0) -> Any:
        if any(isinstance(leaf, Value) for leaf in trees.leaves(indices_or_sections)):
            raise numpy_steps.refuse_data_dependence(f"np.{function.__name__}")
        lead = (slice(None),) * normalize_axis_index(axis, len(ary.shape))
        function(hollow([size := ary.shape[axis]]), present(indices_or_sections))
        if np.ndim(present(indices_or_sections)):
            bounds = [0, *indices_or_sections, None]
        else:
            share, rest = divmod(size, count := int(indices_or_sections))
            longer = 0 if function is np.split and not rest else rest
            bounds = [part * share + derived(min, part, longer) for part in range(count + 1)]
        return [getitem(ary, (*lead, slice(*ends))) for ends in itertools.pairwise(bounds)]

    return trace


def _concatenate(arrays: Any, /, axis: int | None = 0) -> Any:
    if axis is None:
        return NotImplemented
    parts = [node_of(array) for array in arrays]
    axis = normalize_axis_index(axis, parts[0].ndim)
    others = [(part.ndim, part.shape[:axis], part.shape[axis + 1 :]) for part in parts]
    if any(each != others[0] for each in others):
        given = ", ".join(str(part.shape) for part in parts)
        raise ValueError(f"arrays to concatenate may differ along axis {axis} only, got shapes {given}.")
    dtype = np.result_type(*(part.dtype for part in parts))
    return first_traced(arrays).new(concatenated(parts, axis, dtype) if len(parts) > 1 else parts[0])


def _size(a: Value, axis: Any = None) -> int:
    return math.prod(a.shape if axis is None else [a.shape[each] for each in normalize_axis_tuple(axis, len(a.shape))])


def _copy(a: Value, order: str = "K") -> Value:
    return a.new_array(a.node)


def _stack(arrays: Any, axis: int = 0) -> Any:
    return _concatenate([np.expand_dims(array, axis) for array in arrays], axis)


def _pad(array: Value, pad_width: Any, mode: Any = "constant", *, constant_values: Any = 0) -> Any:
    given = np.asarray(present(pad_width))
    if mode not in _PAD_MODES or given.dtype.kind != "i" or isinstance(constant_values, Value):
        return NotImplemented
    entries = trees.leaves(pad_width) if numbers_in(pad_width) else given.ravel().tolist()
    places = np.broadcast_to(np.arange(given.size).reshape(given.shape), (len(array.shape), 2))
    widths = tuple((shapes.as_extent(entries[before]), shapes.as_extent(entries[after])) for before, after in places)
    shape = tuple(size + sum(sides) for size, sides in zip(array.shape, widths, strict=True))
    shapes.check_size(shape, array.dtype)
    # Padding that repeats the data is made of slices, so it must be narrower than the array.
    fits = mode == "constant" or all(
        derived(max, *sides) < size for size, sides in zip(array.shape, widths, strict=True)
    )
    if any(width < 0 for width in entries) or np.ndim(constant_values) or not fits:
        return NotImplemented
    if numbers_in(constant_values) and array.dtype.kind == "f":
        inputs, fill = (array.node, node_of(constant_values)), None
    else:
        inputs, fill = (array.node,), np.array(constant_values).astype(array.dtype)  # type: ignore[assignment]
    return array.new_array(Pad(shape, array.dtype, inputs, widths=widths, mode=_PAD_MODES[mode], fill=fill))


FUNCTIONS: dict[Any, Callable[..., Any]] = {
    **{each: _reshaping(each) for each in _NEW_SHAPES},
    **{each: _transposing(each) for each in (np.transpose, np.moveaxis, np.swapaxes, np.matrix_transpose)},
    **{each: _splitting(each) for each in (np.split, np.array_split)},
    np.shape: lambda a: a.shape,
    np.size: _size,
    np.broadcast_to: _broadcast_to,
    np.flip: _flip,
    np.concatenate: _concatenate,
    np.stack: _stack,
    np.pad: _pad,
    np.copy: _copy,
}
