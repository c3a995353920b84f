"""Describes a call's arrays with recorded sizes, so that its Program serves their whole size class."""

from collections.abc import Hashable, Mapping
from typing import Any

from .._runtime import sizes
from .._runtime.sizes import FIXED_OPERANDS, Recording, pinned, size_class, varies
from .._runtime.view import View
from .arrays import PYTHON_NUMBERS

SHAPE_ARGUMENT = "input_size"  # this argument of a gradient varies along with the shapes of its arrays


def size_class_of(checked: Any, operands: Mapping[str, Any], arrays: list[Any]) -> tuple[list[Hashable], list[int]]:
    """The cache key of a call's size class, and the sizes to replay its recording with. `arrays` end with `out`."""
    numbers = [*getattr(checked, SHAPE_ARGUMENT, ())]
    key: list[Any] = [type(checked), checked]
    if numbers:
        key[1] = checked._replace(**{SHAPE_ARGUMENT: tuple(map(size_class, numbers))})
    for name, array in zip((*operands, "out"), arrays):  # noqa: B905  the check would slow each new shape
        if array is None:
            key.append(None)
            continue
        shape = array.shape
        key += array.dtype, array.flags.aligned, not shape and operands.get(name).__class__ in PYTHON_NUMBERS
        if name.startswith(FIXED_OPERANDS):
            key += shape, array.strides
        else:
            key.append(tuple(map(size_class, shape)))
            numbers += shape + array.strides
    return key, numbers


def recorded(recording: Recording, checked: Any, names: list[str], views: list[Any]) -> tuple[Any, list[Any]]:
    """The arguments and the views, with their sizes as the recording's inputs in the order of `size_class_of`."""
    if shape := getattr(checked, SHAPE_ARGUMENT, ()):
        checked = checked._replace(**{SHAPE_ARGUMENT: _recorded_shape(recording, shape)})
    pairs = zip([*names, "out"], views, strict=True)
    return checked, [
        view and (view if name.startswith(FIXED_OPERANDS) else _recorded_view(recording, view)) for name, view in pairs
    ]


def _recorded_shape(recording: Recording, shape: tuple[int, ...]) -> tuple[Any, ...]:
    """A small extent is a size class of its own, so it stays a plain integer."""
    return tuple(size if size.value > sizes.EXACT_UP_TO else size.value for size in map(recording.input, shape))


def _recorded_view(recording: Recording, view: View) -> View:
    """A dense stride becomes the product of the extents within it. One that leaves a gap, as in a crop, stays free."""
    shape = _recorded_shape(recording, view.shape)
    given: tuple[Any, ...] = tuple(map(recording.input, view.strides))
    strides: list[Any] = [0] * view.ndim
    span = itemsize = view.dtype.itemsize
    for axis in reversed(view.memory_order):
        if view.shape[axis] == 1 or not given[axis]:
            continue
        stride, sign = given[axis], 1 if given[axis] > 0 else -1
        if 0 in view.shape or sign * stride < span:  # its elements overlap
            return view._replace(shape=pinned(shape), strides=pinned(given))
        if sign * stride <= span:
            strides[axis] = sign * span
        elif varies(span) and not stride % itemsize:
            # The choice must not depend on the gap's width, so the representative's is as wide as the data.
            recording.tie(stride, 2 * sign * span)
            strides[axis] = stride
        else:
            strides[axis] = int(stride)
        span = sign * strides[axis] * shape[axis]
    for axis in reversed(range(view.ndim)):  # NumPy leaves the stride of a single cell to chance
        if view.shape[axis] == 1:
            strides[axis] = strides[axis + 1] * shape[axis + 1] if axis + 1 < view.ndim else itemsize
    return view._replace(shape=shape, strides=tuple(strides))
