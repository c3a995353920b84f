"""The kernels of Winograd's transforms. They also test each tile's error, as the CPU's `winograd/error.py` describes.

The transformed data is `[point, channel, tile]` for planar arrays, and `[point, tile, channel]` otherwise. Its channels
are scrambled. A tile's *allowance* is what remains of its error budget: negative or NaN if it fails. Its
*variance* is the square of the share of that allowance which the spread of its running sums takes.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import cuda

from ...._algorithms.winograd.error import ErrorModel, scrambled
from ...._algorithms.winograd.matrices import balanced
from ...._algorithms.winograd.rules import Pair
from ...._operations.geometry import Geometry, ceil_div
from ..steps import Kernel
from . import halves
from .epilogue import writer
from .indexing import add_atomically, device_function, kept, locator, reader, split
from .layer import Layer

_TRANSFORM_BLOCK = 128  # threads
_FEW_THREADS = 64  # in a block, for a kernel with one thread for each tile, so that all multiprocessors get some


def _dot(factors: list[Any], step: int) -> Callable[..., Any]:
    """A chain of device functions, one for each factor that is not 0, so that nothing is left to unroll."""
    last = max(i for i, factor in enumerate(factors) if factor)
    factor, offset = factors[last], last * step
    if not any(factors[:last]):
        return device_function(lambda values, start: factor * values[start + offset])
    rest = _dot(factors[:last], step)
    return device_function(lambda values, start: rest(values, start) + factor * values[start + offset])


def _product(matrix: np.ndarray, step: int) -> Callable[..., None]:
    """Multiplies one line of a tile, whose cells lie `step` apart, by `matrix`."""
    dot, offset = _dot(list(matrix[-1]), step), (len(matrix) - 1) * step
    earlier = _product(matrix[:-1], step) if len(matrix) > 1 else device_function(lambda source, target, start: None)

    def product(source: Any, target: Any, start: int) -> None:
        earlier(source, target, start)
        target[start + offset] = dot(source, start)

    return device_function(product)


def _transform(which: str, kernel: Pair, tile: Pair, dtype: np.dtype) -> tuple[Callable[..., None], int, int]:
    """A function that transforms a tile in place, with the pitch and size of the tile's array."""
    down, across = (getattr(balanced(side, taps), which).astype(dtype) for side, taps in zip(tile, kernel, strict=True))
    pitch, rows, columns = max(across.shape), len(down), across.shape[1]
    vertical, horizontal = _product(down, pitch), _product(across, 1)
    size, scalar = max(down.shape) * pitch, numba.from_dtype(dtype)

    def transform(cells: Any) -> None:
        half = cuda.local.array(size, scalar)
        for j in range(columns):
            vertical(cells, half, j)
        for i in range(rows):
            horizontal(half, cells, i * pitch)

    return device_function(transform), pitch, size


def _tile_locator(geometry: Geometry, tile: Pair, channels: int) -> Callable[..., tuple[int, ...]]:
    """From a thread to its tile, and to its image, channel and first output."""
    (height, width), planar = tile, geometry.planar
    locate = locator(False, 1, ceil_div(geometry.height.out, height), ceil_div(geometry.width.out, width))

    def locate_tile(thread: int, threads: int) -> tuple[int, ...]:
        number, channel = split(thread, split(threads, channels)[0])[::-1] if planar else split(thread, channels)
        image, _, row, column = locate(number)
        return number, image, channel, row * height, column * width

    return device_function(locate_tile)


def _kernel_of(geometry: Geometry) -> Pair:
    return geometry.height.kernel, geometry.width.kernel


def gain(which: str, kernel: Pair, tile: Pair) -> float:
    """No point of this transform exceeds the sum of the cells' magnitudes times this."""
    return math.prod(float(abs(getattr(balanced(*pair), which)).max()) for pair in zip(tile, kernel, strict=True))


def _storer(planar: bool, channels: int, size: int, splits: bool, is_weight: bool) -> Callable[..., None]:
    """Writes the points of one channel of a tile or a filter. If it `splits` them, it scales them first."""
    place, store_halves = halves.placer(planar, channels), halves.storer(planar, channels, is_weight)
    one, order = np.float32(1), scrambled(channels)

    def whole(points: Any, cells: Any, term: int, number: int, count: int, factors: Any, scales: Any) -> None:
        for point in range(size):
            points[place(point, term, number, count)] = cells[point]

    def in_halves(points: Any, cells: Any, term: int, number: int, count: int, factors: Any, scales: Any) -> None:
        factor, inverse = factors[order[term]], one / scales[number]
        for point in range(size):
            store_halves(points, point, term, number, count, cells[point] * factor * inverse)

    return device_function(in_halves if splits else whole)


@kept
def weights(shape: tuple[int, ...], tile: Pair, dtype: np.dtype, splits: bool) -> Kernel:
    """From OIHW to `[point, input, output]`, the order that cuBLAS multiplies fastest."""
    (out_channels, in_channels, rows, columns), scalar = shape, numba.from_dtype(dtype)
    transform, pitch, size = _transform("weight", (rows, columns), tile, dtype)
    order, store = scrambled(in_channels), _storer(True, in_channels, size, splits, is_weight=True)

    def kernel(threads: int, weight: Any, factors: Any, scales: Any, points: Any) -> None:
        thread, cells = cuda.grid(1), cuda.local.array(size, scalar)
        if thread < threads:
            term, output = split(thread, out_channels)
            channel = order[term]
            for i in range(rows):
                for j in range(columns):
                    cells[i * pitch + j] = weight[((output * in_channels + channel) * rows + i) * columns + j]
            transform(cells)
            store(points, cells, term, output, out_channels, factors, scales)

    return Kernel(kernel, dtype)


@kept
def maxima(rows: int, columns: int, share: int, run: int, dtype: np.dtype) -> Kernel:
    """Of a matrix's magnitudes. A thread takes a `share` of the rows, in a `run` of adjacent columns."""
    zero = dtype.type(0)

    def kernel(threads: int, matrix: Any, largest: Any) -> None:
        thread, best = cuda.grid(1), zero
        if thread < threads:
            part, index = split(thread, columns // run)
            for row in range(part * share, min((part + 1) * share, rows)):
                for column in range(run):
                    best = max(best, abs(matrix[row * columns + index * run + column]))
            largest[thread] = best

    return Kernel(kernel, dtype)


@kept
def allowances(geometry: Geometry, tile: Pair, model: ErrorModel, dtype: np.dtype, splits: bool) -> Kernel:
    """A thread reads the magnitudes of one tile's pixels. If the tile will be split, it finds its scale too."""
    (rows, columns), (kernel_rows, kernel_columns), channels = tile, _kernel_of(geometry), dtype.type(geometry.channels)
    height, width, pitch = geometry.height.out, geometry.width.out, columns + kernel_columns - 1
    zero, infinity, per_pixel, underflow = map(dtype.type, (0, np.inf, model.per_pixel, model.underflow))
    locate, read = _tile_locator(geometry, tile, 1), reader(geometry._replace(channels=1), zero)
    size, scalar = (rows + kernel_rows - 1) * pitch, numba.from_dtype(dtype)
    scale_of_sum = halves.scale_of_sum(gain("input", _kernel_of(geometry), tile))

    def kernel(tiles: int, magnitudes: Any, largest_of_all: Any, allowances: Any, variances: Any, scales: Any) -> None:
        number, pixels = cuda.grid(1), cuda.local.array(size, scalar)
        if number >= tiles:
            return
        _, image, _, top, left = locate(number, tiles)
        total, brightest, dimmest = zero, zero, infinity
        for i in range(size // pitch):
            for j in range(pitch):
                pixels[i * pitch + j] = pixel = read(magnitudes, image, 0, top + i, left + j)
                total, brightest = total + pixel, max(brightest, pixel)
        for row in range(rows):
            for column in range(columns):
                window = zero
                for i in range(kernel_rows):
                    for j in range(kernel_columns):
                        window += pixels[(row + i) * pitch + column + j]
                dimmest = min(dimmest, window) if top + row < height and left + column < width else dimmest
        allowance = dimmest - per_pixel * brightest - (underflow + underflow * channels * largest_of_all[0])
        allowances[number], variances[number] = allowance if brightest > zero else zero, zero
        if splits:
            # The largest weights stand in for the units. If one is subnormal, halves may overflow, and the tile fails.
            scales[number] = scale_of_sum(total)

    return Kernel(kernel, dtype, _FEW_THREADS)


def _largest_term(kernel: Pair, tile: Pair, dtype: np.dtype) -> Callable[..., Any]:
    """From one channel's points, the largest product that they could give with weights of at most 1."""
    gains = (abs(balanced(side, taps).weight).sum(1) for side, taps in zip(tile, kernel, strict=True))
    # Not a tuple, whose look-up is a branch for each entry. That keeps a long loop from being unrolled.
    factors, zero = np.outer(*gains).astype(dtype).ravel(), dtype.type(0)

    def largest_term(points: Any) -> Any:
        best = zero
        for point in range(len(factors)):
            best = max(best, abs(points[point]) * factors[point])
        return best

    return device_function(largest_term)


@kept
def inputs(geometry: Geometry, tile: Pair, model: ErrorModel, dtype: np.dtype, splits: bool) -> Kernel:
    """A thread takes one channel of a tile, and adds its part to the tile's variance."""
    transform, pitch, size = _transform("input", _kernel_of(geometry), tile, dtype)
    (zero, one, per_spread), channels = map(dtype.type, (0, 1, model.per_spread)), geometry.channels
    locate, read = _tile_locator(geometry, tile, channels), reader(geometry, zero)
    scalar, rows = numba.from_dtype(dtype), size // pitch
    order, largest_term = scrambled(channels), _largest_term(_kernel_of(geometry), tile, dtype)
    store = _storer(geometry.planar, channels, size, splits, is_weight=False)

    def kernel(
        threads: int, x: Any, largest: Any, allowances: Any, factors: Any, scales: Any, points: Any, variances: Any
    ) -> None:
        thread, cells = cuda.grid(1), cuda.local.array(size, scalar)
        if thread >= threads:
            return
        number, image, term, top, left = locate(thread, threads)
        channel, allowance, tiles = order[term], allowances[number], split(threads, channels)[0]
        for i in range(rows):
            for j in range(pitch):
                cells[i * pitch + j] = read(x, image, channel, top + i, left + j)
        transform(cells)
        share = largest[channel] * largest_term(cells) * per_spread / allowance if allowance > zero else zero
        # Rounded like this, the terms add up exactly in any order, so the same tiles fail in every run.
        add_atomically(variances, number, (share * share + one) - one)
        store(points, cells, term, number, tiles, factors, scales)

    return Kernel(kernel, dtype, _TRANSFORM_BLOCK, resident_blocks=16 // dtype.itemsize)


def _tile_writer(layer: Layer, tile: Pair, pitch: int) -> Callable[..., None]:
    """Finishes and stores the outputs of one channel of a tile. Every thread of a block must call it."""
    geometry, (rows, columns), write = layer.geometry, tile, writer(layer)
    height, width = geometry.height.out, geometry.width.out
    locate = _tile_locator(geometry, tile, geometry.out_channels)
    room = rows * columns | 1  # for a thread's outputs. An odd number keeps the threads in different banks.
    size, scalar = _TRANSFORM_BLOCK * room, numba.from_dtype(layer.work)

    @device_function
    def write_column(cells: Any, first: int, step: int, thread: int, threads: int, j: int, arrays: tuple) -> None:
        (_, image, channel, top, left), (y, bias, residual) = locate(thread, threads), arrays
        for i in range(rows):
            if (thread < threads) & (top + i < height) & (left + j < width):
                write(y, bias, residual, image, channel, top + i, left + j, cells[first + i * step + j])

    def directly(cells: Any, threads: int, arrays: tuple) -> None:
        for j in range(columns):
            write_column(cells, 0, pitch, cuda.grid(1), threads, j, arrays)

    def through_shared_memory(cells: Any, threads: int, arrays: tuple) -> None:
        """In a plane, adjacent threads would write cells that lie a tile apart. So they first swap their columns."""
        shared, own = cuda.shared.array(size, scalar), cuda.threadIdx.x
        for i in range(rows):
            for j in range(columns):
                shared[own * room + i * columns + j] = cells[i * pitch + j]
        cuda.syncthreads()
        for turn in range(columns):
            owner, j = split(turn * cuda.blockDim.x + own, columns)
            write_column(shared, owner * room, columns, cuda.grid(1) - own + owner, threads, j, arrays)

    # A tile of one row has too few outputs to pay for the barrier.
    return device_function(through_shared_memory if geometry.planar and min(tile) > 1 else directly)


@kept
def outputs(layer: Layer, tile: Pair, model: ErrorModel, splits: bool) -> Kernel:
    """A thread takes one channel of a tile. Whichever of them fail, all mark the tile alike."""
    geometry, dtype = layer.geometry, layer.work
    transform, pitch, size = _transform("output", _kernel_of(geometry), tile, dtype)
    locate, scalar = _tile_locator(geometry, tile, geometry.out_channels), numba.from_dtype(dtype)
    (rows, columns), height, width = tile, geometry.height.out, geometry.width.out
    (zero, one, failed, per_peak), write = map(dtype.type, (0, 1, -1, model.per_peak)), _tile_writer(layer, tile, pitch)
    channels, place = geometry.out_channels, halves.placer(geometry.planar, geometry.out_channels)

    def kernel(
        threads: int, points: Any, tile_scales: Any, filter_scales: Any,
        allowances: Any, variances: Any, y: Any, bias: Any, residual: Any,
    ) -> None:  # fmt: skip
        thread = min(cuda.grid(1), threads - 1)  # spare threads must reach the barrier too
        (number, _, channel, top, left), cells = locate(thread, threads), cuda.local.array(size, scalar)
        passes, tiles = True, split(threads, channels)[0]
        # Another thread may have marked the tile already. What this one finds then does not matter.
        allowance = allowances[number] * (one - math.sqrt(variances[number]))
        for point in range(size):
            cells[point] = points[place(point, channel, number, tiles)]
            if splits:
                cells[point] = cells[point] * filter_scales[channel] * tile_scales[number]
            passes &= allowance - per_peak * abs(cells[point]) >= zero
        transform(cells)
        for i in range(rows):
            for j in range(columns):
                passes &= math.isfinite(cells[i * pitch + j]) | (top + i >= height) | (left + j >= width)
        write(cells, threads, (y, bias, residual))
        if not passes:
            allowances[number] = failed

    return Kernel(kernel, dtype, _TRANSFORM_BLOCK)
