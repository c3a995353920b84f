"""Winograd's transforms, a thread for each channel of each tile.

Between them lies `[point, channel, tile]` for planar arrays, and `[point, tile, channel]` otherwise.
"""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import cuda

from ...._algorithms.winograd.matrices import generate
from ...._algorithms.winograd.rules import Pair
from ...._operations.geometry import Geometry, ceil_div
from ..steps import Kernel
from .epilogue import writer
from .indexing import device_function, kept, locator, plain_sum, reader, split
from .layer import Layer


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
    down, across = (getattr(generate(side, taps), which).astype(dtype) for side, taps in zip(tile, kernel, strict=True))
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


def _tile_locator(geometry: Geometry, tile: Pair, channels: int) -> Callable[..., tuple[int, int, int, int]]:
    """From a thread to its image, channel and first output."""
    (height, width), planar = tile, geometry.planar
    locate = locator(False, 1, ceil_div(geometry.height.out, height), ceil_div(geometry.width.out, width))

    def locate_tile(thread: int, threads: int) -> tuple[int, int, int, int]:
        high, low = split(thread, split(threads, channels)[0] if planar else channels)
        image, _, row, column = locate(low if planar else high)
        return image, high if planar else low, row * height, column * width

    return device_function(locate_tile)


def _kernel_of(geometry: Geometry) -> Pair:
    return geometry.height.kernel, geometry.width.kernel


@kept
def weights(shape: tuple[int, ...], tile: Pair, dtype: np.dtype) -> Kernel:
    """From OIHW to `[point, input, output]`, the order that cuBLAS multiplies fastest."""
    (out_channels, in_channels, rows, columns), scalar = shape, numba.from_dtype(dtype)
    transform, pitch, size = _transform("weight", (rows, columns), tile, dtype)

    def kernel(threads: int, weight: Any, points: Any) -> None:
        thread, cells = cuda.grid(1), cuda.local.array(size, scalar)
        if thread < threads:
            channel, output = split(thread, out_channels)
            for i in range(rows):
                for j in range(columns):
                    cells[i * pitch + j] = weight[((output * in_channels + channel) * rows + i) * columns + j]
            transform(cells)
            for point in range(size):
                points[point * threads + thread] = cells[point]

    return Kernel(kernel, dtype)


@kept
def inputs(geometry: Geometry, tile: Pair, dtype: np.dtype) -> Kernel:
    transform, pitch, size = _transform("input", _kernel_of(geometry), tile, dtype)
    locate, read = _tile_locator(geometry, tile, geometry.channels), reader(geometry, dtype.type(0))
    scalar, rows = numba.from_dtype(dtype), size // pitch

    def kernel(threads: int, x: Any, points: Any) -> None:
        thread, cells = cuda.grid(1), cuda.local.array(size, scalar)
        if thread < threads:
            image, channel, top, left = locate(thread, threads)
            for i in range(rows):
                for j in range(pitch):
                    cells[i * pitch + j] = read(x, image, channel, top + i, left + j)
            transform(cells)
            for point in range(size):
                points[point * threads + thread] = cells[point]

    return Kernel(kernel, dtype)


@kept
def outputs(layer: Layer, tile: Pair) -> Kernel:
    """A tile in which NaN or infinity has smeared is redone by the plain sum."""
    geometry, dtype = layer.geometry, layer.work
    transform, pitch, size = _transform("output", _kernel_of(geometry), tile, dtype)
    locate, scalar = _tile_locator(geometry, tile, geometry.out_channels), numba.from_dtype(dtype)
    total_at, write = plain_sum(layer), writer(layer)
    (rows, columns), height, width = tile, geometry.height.out, geometry.width.out

    def kernel(threads: int, points: Any, x: Any, weight: Any, y: Any, bias: Any, residual: Any) -> None:
        thread, cells = cuda.grid(1), cuda.local.array(size, scalar)
        if thread < threads:
            image, channel, top, left = locate(thread, threads)
            for point in range(size):
                cells[point] = points[point * threads + thread]
            transform(cells)
            smeared = False
            for i in range(rows):
                for j in range(columns):
                    if top + i < height and left + j < width:
                        smeared |= not math.isfinite(cells[i * pitch + j])
                        write(y, bias, residual, image, channel, top + i, left + j, cells[i * pitch + j])
            for row in range(top, min(top + rows, height) if smeared else top):
                for column in range(left, min(left + columns, width)):
                    total = total_at(x, weight, image, channel, row, column)
                    write(y, bias, residual, image, channel, row, column, total)

    return Kernel(kernel, dtype)
