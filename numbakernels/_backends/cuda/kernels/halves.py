"""Splits float32 operands into halves of float16, which the tensor cores multiply with float32's accuracy.

A value is `high + low`, and a product is `low * high + high * low + high * high`. The three lie side by side in one sum
of three times the depth, with the small ones first, so that they are not rounded away.

float16 has little range, so the values are scaled by powers of two, which is exact:

- Each input channel has a *unit*, which is about its largest weight. Its cells are multiplied by that, and its weights
  divided. So a cell's size then says how much it can add to an output.
- Each window has a *scale*, which follows the sum of those sizes. To the weights, a filter is a window.

A value that is too small for float16 then lies below 2**-39 of its window's sum. A window that is not finite has the
scale NaN, and its outputs are summed again in float32.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import cuda

from ...._operations.dtypes import FLOAT32
from ...._operations.geometry import Geometry, ceil_div
from ..steps import ALIGNED_ELEMENTS, SPLIT_TERMS, Kernel
from .epilogue import writer
from .indexing import device_function, kept, locator, plain_sum, split, window_reader
from .layer import Layer

_ZERO, _HALF, _ONE, _INFINITY, _NAN = map(np.float32, (0, 0.5, 1, math.inf, math.nan))
_LEAST_UNIT, _LEAST_SUM = np.float32(2.0**-126), np.float32(2.0**-110)  # so that the reciprocals are finite
_LARGEST_POWER = 14  # of a scaled window's sum, which leaves float16 one bit to spare
_CELLS_PER_THREAD = 8  # in each row of the window


@device_function
def _power_of_two(size: Any, least: Any) -> Any:
    """The largest that is at most the size or `least`, or NaN if the size is not finite."""
    return math.ldexp(_HALF, math.frexp(max(size, least))[1]) if size < _INFINITY else _NAN


@kept
def units(is_weight: bool) -> Kernel:
    """From each channel's largest weight to what its cells, or else its weights, are multiplied by."""

    def kernel(threads: int, largest: Any, factors: Any) -> None:
        thread = cuda.grid(1)
        if thread < threads:
            unit = np.float32(_power_of_two(largest[thread], _LEAST_UNIT))
            factors[thread] = _ZERO if largest[thread] == _ZERO else _ONE / unit if is_weight else unit

    return Kernel(kernel, FLOAT32)


def placer(planar: bool, depth: int) -> Callable[[int, int, int, int], int]:
    """Where a batch of matrices keeps a term of one of `count` windows. A planar one has a row for each term."""

    def place(matrix: int, term: int, window: int, count: int) -> int:
        pitch = (count + ALIGNED_ELEMENTS - 1) & -ALIGNED_ELEMENTS
        return (matrix * depth + term) * pitch + window if planar else (matrix * count + window) * depth + term

    return device_function(place)


def storer(planar: bool, depth: int, is_weight: bool) -> Callable[..., None]:
    """Writes a scaled value's halves, for a sum of `depth` products."""
    place = placer(planar, SPLIT_TERMS * depth)

    def store(halves: Any, matrix: int, term: int, window: int, count: int, value: Any) -> None:
        high = numba.types.float16(value)
        low = numba.types.float16(value - numba.float32(high))
        halves[place(matrix, term, window, count)] = high if is_weight else low
        halves[place(matrix, depth + term, window, count)] = low if is_weight else high
        halves[place(matrix, 2 * depth + term, window, count)] = high

    return device_function(store)


@kept
def scale_of_sum(gain: float) -> Callable[[Any], Any]:
    """From a window's sum to what it is divided by. What is split may be `gain` times as large as that sum."""
    shift = np.float32(2.0 ** (math.ceil(math.log2(gain)) - _LARGEST_POWER))
    return device_function(lambda total: _power_of_two(total, _LEAST_SUM) * shift)


def shares_of(geometry: Geometry) -> int:
    """How many threads share a window in `patches`."""
    return ceil_div(geometry.channels, max(1, _CELLS_PER_THREAD // geometry.width.kernel))


@kept
def patches(geometry: Geometry, is_weight: bool) -> Kernel:
    """Writes the split patch matrix. A thread takes a share of the channels of one window."""
    (read, locate), shares = window_reader(geometry, _ZERO), shares_of(geometry)
    channels, rows, columns, planar = geometry.channels, geometry.height.kernel, geometry.width.kernel, geometry.planar
    store = storer(planar, channels * geometry.taps, is_weight)
    per_channel, per_tap = (geometry.taps, 1) if planar else (1, channels)
    size = (turns := ceil_div(channels, shares)) * columns

    def kernel(threads: int, x: Any, factors: Any, window_scales: Any, halves: Any) -> None:
        thread, windows = cuda.grid(1), split(threads, shares)[0]
        if thread >= threads:
            return
        window, share = split(thread, windows)[::-1] if planar else split(thread, shares)
        place, inverse = locate(window), _ONE / window_scales[window]
        for i in range(rows):
            cells = cuda.local.array(size, numba.float32)  # the loads come first, so that they wait for memory together
            for turn in range(turns):
                channel = min(turn * shares + share, channels - 1)  # the last one may be written twice
                for j in range(columns):
                    cells[turn * columns + j] = read(x, place, channel, i, j) * factors[channel] * inverse
            for turn in range(turns):
                for j in range(columns):
                    term = min(turn * shares + share, channels - 1) * per_channel + (i * columns + j) * per_tap
                    store(halves, 0, term, window, windows, cells[turn * columns + j])

    return Kernel(kernel, FLOAT32)


@kept
def unscaling(layer: Layer) -> Kernel:
    """Takes the sums of the split product back to their true size, and finishes them. The weights are OIHW.

    A thread takes `ALIGNED_ELEMENTS` channels of one pixel, and loads them all before it stores any.
    """
    geometry, write, total_at = layer.geometry, writer(layer), plain_sum(layer)
    outputs, height, width = geometry.out_channels, geometry.height.out, geometry.width.out
    shares, place = outputs // ALIGNED_ELEMENTS, placer(geometry.planar, outputs)
    locate = locator(geometry.planar, shares, height, width)

    def kernel(
        threads: int, sums: Any, window_scales: Any, filter_scales: Any,
        x: Any, weight: Any, y: Any, bias: Any, residual: Any,
    ) -> None:  # fmt: skip
        thread, totals = cuda.grid(1), cuda.local.array(ALIGNED_ELEMENTS, numba.float32)
        if thread >= threads:
            return
        image, share, row, column = locate(thread)
        window, windows, has_nan = (image * height + row) * width + column, split(threads, shares)[0], False
        for i in range(ALIGNED_ELEMENTS):
            channel = share + i * shares
            totals[i] = sums[place(0, channel, window, windows)] * filter_scales[channel] * window_scales[window]
            has_nan |= totals[i] != totals[i]
        if has_nan:
            for channel in range(share, outputs, shares):
                write(y, bias, residual, image, channel, row, column, total_at(x, weight, image, channel, row, column))
            return
        for i in range(ALIGNED_ELEMENTS):
            write(y, bias, residual, image, share + i * shares, row, column, totals[i])

    return Kernel(kernel, FLOAT32)
