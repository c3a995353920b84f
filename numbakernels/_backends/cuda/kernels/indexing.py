"""Device functions that the kernels share."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import config, cuda, int32, uint32

from ...._microkernels.summation import add_compensated, block_terms
from ...._operations import geometry as geometry_
from ...._operations.geometry import Geometry, dense_strides
from .layer import Layer

kept = functools.lru_cache(maxsize=256)  # for a function that builds a kernel, so that it is compiled once
device_function = cuda.jit(device=True)
source_index = device_function(geometry_.source_index)

# Atomics need an array. A kernel is given arrays in the simulator, but pointers on a GPU.
if config.ENABLE_CUDASIM:
    add_atomically = device_function(lambda array, index, term: cuda.atomic.add(array, index, term))
else:
    from numba.cuda.np.numpy_support import carray

    add_atomically = device_function(lambda start, index, term: cuda.atomic.add(carray(start, index + 1), index, term))


@device_function
def split(index: int, size: int) -> tuple[Any, Any]:
    """Unsigned 32-bit division by a constant becomes one multiplication."""
    return int32(uint32(index) // uint32(size)), int32(uint32(index) % uint32(size))


def unrolled(count: int, body: Callable[[int, Any], None]) -> Callable[[Any], None]:
    """Calls `body(i, state)` for each constant `i`. The arrays of a loop that stayed one would leave the registers."""
    step, calls = device_function(body), device_function(lambda state: None)

    def followed_by(earlier: Callable[[Any], None], i: int) -> Callable[[Any], None]:
        def call(state: Any) -> None:
            earlier(state)
            step(i, state)

        return device_function(call)

    return functools.reduce(followed_by, range(count), calls)


def adder(terms: int, dtype: np.dtype) -> Callable[..., tuple[Any, Any]]:
    """From a total, what it has lost and a term to the new pair. Only a long sum keeps track of its losses."""
    is_long = terms > block_terms(dtype)
    return device_function(add_compensated if is_long else lambda total, lost, term: (total + term, lost))


def locator(planar: bool, channels: int, rows: int, columns: int) -> Callable[[int], tuple[int, int, int, int]]:
    """From a thread to (image, channel, row, column), in the order of memory so that accesses coalesce."""

    def in_planes(index: int) -> tuple[int, int, int, int]:
        rest, column = split(index, columns)
        rest, row = split(rest, rows)
        image, channel = split(rest, channels)
        return image, channel, row, column

    def in_pixels(index: int) -> tuple[int, int, int, int]:
        rest, channel = split(index, channels)
        rest, column = split(rest, columns)
        image, row = split(rest, rows)
        return image, channel, row, column

    return device_function(in_planes if planar else in_pixels)


def reader(geometry: Geometry, fill: Any) -> Callable[..., Any]:
    """Reads a cell of the padded input, whose row and column 0 are the padding's first."""
    strides, mode = (
        dense_strides(geometry.planar, geometry.channels, 1, geometry.height.size, geometry.width.size),
        geometry.mode,
    )
    per_image, per_channel, _, per_row, per_column = strides
    height, width, top, left = geometry.height.size, geometry.width.size, geometry.height.before, geometry.width.before
    repeats = mode != geometry_.CONSTANT

    def read(x: Any, image: int, channel: int, row: int, column: int) -> Any:
        i, j = row - top, column - left
        if repeats:
            i, j = source_index(i, height, mode), source_index(j, width, mode)
        if (i >= 0) & (i < height) & (j >= 0) & (j < width):  # with `and`, the branches keep loops from unrolling
            return x[image * per_image + channel * per_channel + i * per_row + j * per_column]
        return fill

    return device_function(read)


def window_reader(geometry: Geometry, fill: Any) -> tuple[Callable[..., Any], Callable[..., tuple[int, ...]]]:
    """Functions that read one tap of one channel, and that find a window's image, row and column."""
    (_, height, _, down, row_gap, *_), (_, width, _, across, column_gap, *_) = geometry.axes[1:]
    read, locate = reader(geometry, fill), locator(False, 1, height, width)

    def read_tap(x: Any, place: tuple[int, ...], channel: int, i: int, j: int) -> Any:
        return read(x, place[0], channel, place[2] * down + i * row_gap, place[3] * across + j * column_gap)

    return device_function(read_tap), locate


def plain_sum(layer: Layer) -> Callable[..., Any]:
    """One output, from OIHW weights."""
    zero, inputs, outputs = layer.work.type(0), layer.group_in, layer.group_out
    read, add = reader(layer.geometry, zero), adder(inputs * layer.geometry.taps, layer.work)
    (_, _, rows, down, row_gap, *_), (_, _, columns, across, column_gap, *_) = layer.geometry.axes[1:]

    def total_at(x: Any, weight: Any, image: int, channel: int, row: int, column: int) -> Any:
        total, lost, first = zero, zero, split(channel, outputs)[0] * inputs
        for c in range(inputs):
            for i in range(rows):
                for j in range(columns):
                    value = read(x, image, first + c, row * down + i * row_gap, column * across + j * column_gap)
                    total, lost = add(total, lost, value * weight[((channel * inputs + c) * rows + i) * columns + j])
        return total + lost

    return device_function(total_at)
