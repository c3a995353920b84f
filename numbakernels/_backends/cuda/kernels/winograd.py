"""The kernels of Winograd's transforms. They also test each tile's error, as the CPU's `winograd/error.py` describes.

The transformed data is `[point, channel, tile]` for planar arrays, and `[point, tile, channel]` otherwise. Its channels
are scrambled. A tile's *allowance* is what remains of its error budget: negative or NaN if it fails.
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
from .indexing import device_function, kept, locator, reader, split
from .layer import Layer

_LOADS_AT_ONCE = 32  # A loop of this length is unrolled, so that its loads wait for memory together.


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
        high, low = split(thread, split(threads, channels)[0] if planar else channels)
        number, channel = (low, high) if planar else (high, low)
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


def _allowance(geometry: Geometry, tile: Pair, model: ErrorModel, dtype: np.dtype) -> Callable[..., Any]:
    """From the magnitudes of a tile's pixels, the sum of the largest weights in them, and the tile's first output."""
    (rows, columns), (kernel_rows, kernel_columns) = tile, _kernel_of(geometry)
    height, width, pitch = geometry.height.out, geometry.width.out, columns + kernel_columns - 1
    zero, infinity, per_pixel, underflow = map(dtype.type, (0, np.inf, model.per_pixel, model.underflow))

    def allowance(magnitudes: Any, weights: Any, top: int, left: int) -> Any:
        brightest, dimmest = zero, infinity
        for pixel in range((rows + kernel_rows - 1) * pitch):
            brightest = max(brightest, magnitudes[pixel])
        for row in range(rows):
            for column in range(columns):
                window = zero
                for i in range(kernel_rows):
                    for j in range(kernel_columns):
                        window += magnitudes[(row + i) * pitch + column + j]
                dimmest = min(dimmest, window) if top + row < height and left + column < width else dimmest
        return dimmest - per_pixel * brightest - (underflow + underflow * weights) if brightest > zero else zero

    return device_function(allowance)


def _largest_term(kernel: Pair, tile: Pair, dtype: np.dtype) -> Callable[..., Any]:
    """From one channel's points, the largest product that they could give with weights of at most 1."""
    gains = (abs(balanced(side, taps).weight).sum(1) for side, taps in zip(tile, kernel, strict=True))
    factors, zero = tuple(np.outer(*gains).astype(dtype).ravel()), dtype.type(0)

    def largest_term(points: Any) -> Any:
        best = zero
        for point in range(len(factors)):
            best = max(best, abs(points[point]) * factors[point])
        return best

    return device_function(largest_term)


@kept
def inputs(geometry: Geometry, tile: Pair, shares: int, model: ErrorModel, dtype: np.dtype, splits: bool) -> Kernel:
    """A thread takes one of so many `shares` of a tile's channels.

    Its allowance is of those alone. The sum over the shares is no more than the allowance of all channels together.
    The spreads of the shares follow their allowances.
    """
    transform, pitch, size = _transform("input", _kernel_of(geometry), tile, dtype)
    zero, channels, planar = dtype.type(0), geometry.channels, geometry.planar
    locate, read = _tile_locator(geometry, tile, shares), reader(geometry, zero)
    scalar, rows, allowance = numba.from_dtype(dtype), size // pitch, _allowance(geometry, tile, model, dtype)
    order, largest_term = scrambled(channels), _largest_term(_kernel_of(geometry), tile, dtype)
    store = _storer(planar, channels, size, splits, is_weight=False)

    def kernel(threads: int, x: Any, largest: Any, factors: Any, scales: Any, points: Any, allowances: Any) -> None:
        thread, cells, magnitudes = cuda.grid(1), cuda.local.array(size, scalar), cuda.local.array(size, scalar)
        if thread >= threads:
            return
        number, image, share, top, left = locate(thread, threads)
        tiles, weights, spread = split(threads, shares)[0], zero, zero
        for pixel in range(size):
            magnitudes[pixel] = zero
        for term in range(share, channels, shares):
            channel = order[term]
            weight = largest[channel]
            weights += weight
            for i in range(rows):
                for j in range(pitch):
                    cells[i * pitch + j] = read(x, image, channel, top + i, left + j)
                    magnitudes[i * pitch + j] += abs(cells[i * pitch + j]) * weight
            transform(cells)
            spread = math.hypot(spread, weight * largest_term(cells))
            store(points, cells, term, number, tiles, factors, scales)
        allowances[share * tiles + number] = allowance(magnitudes, weights, top, left)
        allowances[(shares + share) * tiles + number] = spread

    return Kernel(kernel, dtype)


@kept
def totals(shares: int, model: ErrorModel, dtype: np.dtype) -> Kernel:
    """From the allowances and spreads of a tile's shares to its own allowance, which takes the first share's place."""
    zero, one, per_spread = map(dtype.type, (0, 1, model.per_spread))

    def kernel(threads: int, matrix: Any) -> None:
        thread, total, squares = cuda.grid(1), zero, zero
        if thread >= threads:
            return
        for first in range(0, shares, _LOADS_AT_ONCE):
            for step in range(_LOADS_AT_ONCE):
                total += matrix[(first + step) * threads + thread] if first + step < shares else zero
        unit = per_spread / total if total > zero else zero  # in which no square that matters leaves the range
        for first in range(0, shares, _LOADS_AT_ONCE):
            for step in range(_LOADS_AT_ONCE):
                spread = matrix[(shares + first + step) * threads + thread] * unit if first + step < shares else zero
                squares += spread * spread
        matrix[thread] = total * (one - math.sqrt(squares))

    return Kernel(kernel, dtype)


@kept
def outputs(layer: Layer, tile: Pair, model: ErrorModel, splits: bool) -> Kernel:
    """A thread takes one channel of a tile. Whichever of them fail, all mark the tile alike."""
    geometry, dtype = layer.geometry, layer.work
    transform, pitch, size = _transform("output", _kernel_of(geometry), tile, dtype)
    locate, scalar = _tile_locator(geometry, tile, geometry.out_channels), numba.from_dtype(dtype)
    (rows, columns), height, width, write = tile, geometry.height.out, geometry.width.out, writer(layer)
    zero, failed, per_peak = map(dtype.type, (0, -1, model.per_peak))
    channels, place = geometry.out_channels, halves.placer(geometry.planar, geometry.out_channels)

    def kernel(
        threads: int, points: Any, tile_scales: Any, filter_scales: Any,
        allowances: Any, y: Any, bias: Any, residual: Any,
    ) -> None:  # fmt: skip
        thread, cells = cuda.grid(1), cuda.local.array(size, scalar)
        if thread >= threads:
            return
        number, image, channel, top, left = locate(thread, threads)
        allowance, passes, tiles = allowances[number], True, split(threads, channels)[0]
        for point in range(size):
            cells[point] = points[place(point, channel, number, tiles)]
            if splits:
                cells[point] = cells[point] * filter_scales[channel] * tile_scales[number]
            passes &= allowance - per_peak * abs(cells[point]) >= zero
        transform(cells)
        for i in range(rows):
            for j in range(columns):
                if top + i < height and left + j < width:
                    passes &= math.isfinite(cells[i * pitch + j])
                    write(y, bias, residual, image, channel, top + i, left + j, cells[i * pitch + j])
        if not passes:
            allowances[number] = failed

    return Kernel(kernel, dtype)
