"""From the arguments of im2col and col2im to their tasks."""

import functools
import math
from typing import Any

import numpy as np

from .._algorithms.patches.kernel import fold
from .._algorithms.patches.plan import UNFOLDING, Unfolding
from .._codegen.types import Element
from .._operations import arguments, options
from .._operations.arrays import INT64, MAX_RESULT_BYTES, Frame, Image, as_array, native, real_work_type
from .._operations.geometry import Geometry
from .._operations.options import Options
from .._runtime import memory
from .._runtime.task import Task
from .choice import Choice, stop_if_explaining
from .convolution import ROUTES_KEPT
from .pooling import Sliding


def checked_pad_value(value: Any, dtype: np.dtype) -> np.ndarray:
    given = as_array("pad_value", value, any_precision=True)
    if given.ndim:
        raise ValueError(f"pad_value must be a scalar, got shape {given.shape}.")
    with np.errstate(all="ignore"):
        cast = (given if dtype.kind == "c" else given.real).astype(dtype)
    if (dtype.kind != "c" and given.imag) or (dtype.kind in "biu" and cast.item() != given.item()):
        raise ValueError(f"pad_value must be a value of dtype {dtype}, got {arguments.show(value)}.")
    return cast.reshape(1)


def describe_unfolding(
    windows: Sliding, channels_first: bool, shape: tuple[int, ...], dtype: np.dtype, bias_column: bool
) -> tuple[Frame, Geometry]:
    image = Image.of(shape, len(windows.kernel), channels_first, flipped=False, may_be_bare=False)
    axes = windows.place(image.spatial)[0]
    geometry = Geometry.of(math.prod(image.batch), image.channels, image.channels, channels_first, axes)
    sides = image.channels * geometry.taps + bias_column, math.prod(axis.out for axis in axes)
    frame = Frame((*image.batch, *(sides if channels_first else sides[::-1])), dtype, dtype)
    frame.check_size()
    return frame, geometry._replace(planar=channels_first)


@functools.lru_cache(ROUTES_KEPT)
def _choose(problem: Unfolding) -> Choice:
    return Choice(UNFOLDING, problem, "auto", Options())


def im2col(x: Any, windows: Sliding, channels_first: bool, pad_value: Any, bias_column: bool, out: Any) -> np.ndarray:
    x, threads = as_array("x", x, any_precision=True), options.current.get().threads
    frame, geometry = describe_unfolding(windows, channels_first, x.shape, native(x.dtype), bias_column)
    word = np.dtype(f"u{math.gcd(x.itemsize, 8)}")
    fills = checked_pad_value(pad_value, frame.dtype).view(word).tolist()
    choices = [_choose(Unfolding(geometry, word, fill, bias_column)) for fill in fills]
    frame.check_out(out)
    choices[0].stop_if_explaining()
    y, x = frame.target(out, x), frame.dense(x)
    if y.size and len(choices) == 1:
        choices[0].best.step(threads, x, y)
    elif y.size:  # elements wider than a word travel one word at a time
        part = memory.empty((y.size,), word)
        for index, choice in enumerate(choices):
            choice.best.step(threads, x.reshape(-1).view(word)[index :: len(choices)].copy(), part)
            y.reshape(-1).view(word)[index :: len(choices)] = part
    if bias_column:
        y[(..., -1, slice(None)) if channels_first else (..., -1)] = 1
    return frame.deliver(y, out)


def describe_folding(
    windows: Sliding, channels_first: bool, shape: tuple[int, ...], dtype: np.dtype, output_size: Any
) -> tuple[Frame, Geometry]:
    sizes = arguments.per_axis("output_size", output_size, len(windows.kernel), high=MAX_RESULT_BYTES)
    axes, taps = windows.place(sizes)[0], math.prod(windows.kernel)
    if len(shape) < 2:
        raise ValueError(f"columns needs at least 2 axes, got shape {shape}.")
    (length, count), expected = shape[-2:] if channels_first else shape[:-3:-1], math.prod(axis.out for axis in axes)
    if not length or length % taps:
        raise ValueError(f"columns must hold patches of a multiple of {taps} values, got {length} in shape {shape}.")
    if count != expected:
        raise ValueError(
            f"columns must hold the {expected} patches of output_size {sizes}, got {count} in shape {shape}."
        )
    image = Image(shape[:-2], length // taps, sizes, channels_first, flipped=False, bare=False)
    dtype = native(dtype) if dtype.kind in "fc" else INT64
    frame = image.frame(image.channels, sizes, dtype, dtype if dtype.kind == "c" else real_work_type(dtype))
    frame.check_size()
    return frame, Geometry.of(math.prod(image.batch), image.channels, image.channels, channels_first, axes)._replace(
        planar=channels_first
    )


@functools.lru_cache(ROUTES_KEPT)
def _folding_task(geometry: Geometry, work: np.dtype) -> Task:
    rows = geometry.pixels // geometry.width.size * (geometry.channels if geometry.planar else 1)
    cycles = geometry.out_pixels * geometry.channels * geometry.taps / 2
    return Task(fold, Element.of(work), rows, 0, cycles, **Unfolding(geometry, work).fields((1, 1), 1))


def col2im(columns: Any, output_size: Any, windows: Sliding, channels_first: bool, out: Any) -> np.ndarray:
    columns, threads = as_array("columns", columns), options.current.get().threads
    frame, geometry = describe_folding(windows, channels_first, columns.shape, columns.dtype, output_size)
    frame.check_out(out)
    stop_if_explaining(columns.size / 2)
    y, columns, work = frame.target(out, columns), frame.dense(columns), real_work_type(frame.dtype)
    if y.size and y.dtype.kind != "c":
        _folding_task(geometry, work)(threads, columns, y)
    elif y.size:
        sums = memory.empty(y.shape, work)
        for source, target in ((columns.real, y.real), (columns.imag, y.imag)):
            _folding_task(geometry, work)(threads, source.copy(), sums)
            target[...] = sums
    return frame.deliver(y, out)
