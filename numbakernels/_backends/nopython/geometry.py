"""What the compiled operations share: checking arguments, placing windows, and allocating or filling the result."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import TypingError, types
from numba.extending import overload, register_jitable

from ..._codegen.numba_internals import WITH_ALLOCATOR
from ..._codegen.numba_internals.frontend import OPTIONS
from ..._microkernels.window import Window, bands_of
from ..._operations.arguments import MAX_ARGUMENT, PADDING_NAMES
from ..._operations.geometry import Axis, dense_strides, has_empty_window, named_padding, place_axis, run_band
from ..._operations.image import MAX_RESULT_BYTES

ALLOCATING = OPTIONS | WITH_ALLOCATOR
jitable = register_jitable(**ALLOCATING)
for _shared in (named_padding, place_axis, has_empty_window, dense_strides):
    jitable(_shared)


def by_types(choose: Callable[..., Any]) -> Callable[..., Any]:
    """For compiled code alone: `choose` gets the Numba types of a call's arguments, and returns what runs the call."""
    return overload(choose, jit_options=ALLOCATING, strict=False)(choose)


def is_absent(kind: Any) -> bool:
    return kind is None or isinstance(kind, types.NoneType) or (isinstance(kind, types.Omitted) and kind.value is None)


def constant(name: str, kind: Any) -> Any:
    """The value of an argument that was left out, or written as a literal."""
    if isinstance(kind, types.Type) and not isinstance(kind, types.Literal | types.Omitted):
        raise TypingError(f"{name} must be a constant")
    return getattr(kind, "literal_value", getattr(kind, "value", kind))


def is_planar(layout: Any) -> bool:
    if (name := str(constant("layout", layout)).upper()) not in ("NCHW", "NHWC", "CHW", "HWC"):
        raise TypingError(f'layout must be "NCHW" or "NHWC", got {name}')
    return name.endswith("CHW")


def dtype_of(name: str, kind: Any, least_axes: int = 0) -> np.dtype:
    is_real = isinstance(kind, types.Array) and isinstance(kind.dtype, types.Float | types.Integer | types.Boolean)
    if not is_real or kind.ndim < least_axes:
        raise TypingError(f"{name} must be an array of real numbers with at least {least_axes} axes, got {kind}")
    return np.dtype(str(kind.dtype))


@by_types
def pair(value: Any) -> Any:
    """A value for each of the two axes, from an integer or a tuple of one or two."""
    if isinstance(value, types.Integer):
        return lambda value: (np.int64(value), np.int64(value))
    is_short_tuple = isinstance(value, types.BaseTuple) and len(value) in (1, 2)
    if is_short_tuple and all(isinstance(each, types.Integer) for each in value):
        return lambda value: (np.int64(value[0]), np.int64(value[-1]))
    raise TypingError(f"expected an integer or a pair of integers, got {value}")


@jitable
def _named_pads(padding: str, size: int, span: int, stride: int) -> tuple[int, int]:
    name = padding.lower()
    if name not in PADDING_NAMES:
        raise ValueError('padding must be "valid", "same", "same_lower" or "full".')
    return named_padding(name, size, span, stride)


@by_types
def _pads(padding: Any, index: Any, size: Any, span: Any, stride: Any) -> Any:
    """The padding before and after the spatial axis `index`."""
    if isinstance(padding, types.UnicodeType):
        return lambda padding, index, size, span, stride: _named_pads(padding, size, span, stride)
    if isinstance(padding, types.BaseTuple) and len(padding) in (1, 2):
        return lambda padding, index, size, span, stride: pair(padding[-1]) if index else pair(padding[0])
    return lambda padding, index, size, span, stride: pair(padding)


@jitable
def _place(index: int, size: int, kernel: int, stride: int, dilation: int, padding: Any, ceil_mode: bool) -> Axis:
    if min(kernel, stride, dilation, size) < 1 or max(kernel, stride, dilation) > MAX_ARGUMENT:
        raise ValueError("sizes, stride and dilation must lie from 1 to 2**31 - 1.")
    span = dilation * (kernel - 1) + 1
    before, after = _pads(padding, index, size, span, stride)
    if min(before, after) < 0 or max(before, after) > MAX_ARGUMENT:
        raise ValueError("padding must lie from 0 to 2**31 - 1.")
    axis = place_axis(size, kernel, stride, dilation, (before, after), ceil_mode)
    if axis.out < 1:
        raise ValueError("no window fits in x. Use more padding or a smaller kernel.")
    return axis


@jitable
def place(
    sizes: tuple[int, int], kernel: Any, stride: Any, dilation: Any, padding: Any, ceil_mode: bool
) -> tuple[Axis, Axis]:
    taps, steps, gaps = pair(kernel), pair(stride), pair(dilation)
    height = _place(0, sizes[0], taps[0], steps[0], gaps[0], padding, ceil_mode)
    width = _place(1, sizes[1], taps[1], steps[1], gaps[1], padding, ceil_mode)
    return height, width


def shape_functions(ndim: int, planar: bool) -> tuple[Callable[..., Any], Callable[..., Any]]:
    """Compilable functions for a layout: one splits a shape into channels and sizes, and one builds the result's."""
    if ndim == 2:
        return jitable(lambda shape: (1, shape)), jitable(lambda shape, channels, rows, columns: (rows, columns))
    if planar:
        split = jitable(lambda shape: (shape[-3], shape[-2:]))
        return split, jitable(lambda shape, channels, rows, columns: (*shape[:-3], channels, rows, columns))
    split = jitable(lambda shape: (shape[-1], shape[-3:-1]))
    return split, jitable(lambda shape, channels, rows, columns: (*shape[:-3], rows, columns, channels))


@jitable
def describe(
    job: Window, size: int, planar: bool, channels: int, out_channels: int, axes: tuple[Axis, Axis], pixels: int
) -> int:
    """Fill in the job's geometry for `x` of `size` elements. Returns the count of bands, of about `pixels` each."""
    height, width = axes
    job.planar, job.channels, job.out_channels = planar, channels, out_channels
    job.depth, job.height, job.width = Axis(1, 1, 1, 1, 1, 0, 0), height, width
    job.source = dense_strides(planar, channels, 1, height.size, width.size)
    job.result = dense_strides(planar, out_channels, 1, height.out, width.out)
    job.rows_join = 1
    job.band_rows, job.band_columns = run_band(height, width, max(pixels, 1), 1)
    return bands_of(job, size // job.source.image)


@jitable
def new_result(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    elements = 1.0
    for side in shape:
        elements *= side
    if 8 * elements > MAX_RESULT_BYTES:
        raise ValueError("the result would be too large. Check padding and sizes.")
    return np.empty(shape, dtype)


@by_types
def dense(array: Any, dtype: Any) -> Any:
    """The array in C order and of this dtype. It is copied only if it is not so already."""
    if array.dtype == dtype.dtype:
        return lambda array, dtype: np.ascontiguousarray(array)
    return lambda array, dtype: np.ascontiguousarray(array).astype(dtype)


@jitable
def _overlap(a: np.ndarray, b: np.ndarray) -> Any:
    return a.ctypes.data < b.ctypes.data + np.uint64(b.nbytes) and b.ctypes.data < a.ctypes.data + np.uint64(a.nbytes)


@by_types
def result_in(out: Any, shape: Any, dtype: Any, inputs: Any) -> Any:
    """Where to compute the result: in `out` if it is contiguous and overlaps no input, and else in a new array."""
    wanted = dtype.dtype, len(shape), "C", True
    if not isinstance(out, types.Array) or (out.dtype, out.ndim, out.layout, out.mutable) != wanted:
        return lambda out, shape, dtype, inputs: new_result(shape, dtype)

    def choose(out: Any, shape: Any, dtype: Any, inputs: Any) -> np.ndarray:
        is_shared = _overlap(out, inputs[0]) or _overlap(out, inputs[1]) or _overlap(out, inputs[2])
        return new_result(shape, dtype) if is_shared or out.shape != shape else out

    return choose


@by_types
def deliver(y: Any, out: Any) -> Any:
    """Copies the result `y` to `out`, unless there is no `out` or the result already lies there."""
    if is_absent(out):
        return lambda y, out: y
    if not isinstance(out, types.Array) or (out.dtype, out.ndim, out.mutable) != (y.dtype, y.ndim, True):
        raise TypingError(f"out must be a writable {y.ndim}-D array of {y.dtype}, got {out}")

    def copy_to(y: np.ndarray, out: np.ndarray) -> np.ndarray:
        if out.shape != y.shape:
            raise ValueError("out must have the result's shape.")
        if out.ctypes.data != y.ctypes.data:
            for index in np.ndindex(y.shape):
                out[index] = y[index]
        return out

    return copy_to
