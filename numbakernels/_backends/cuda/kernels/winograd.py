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
from ...._operations.convolution import Convolution
from ...._operations.geometry import ceil_div
from ..device import Kernel
from .indexing import device_function, locator, plain_sum, reader, split, writer

Pair = tuple[int, int]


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
    vertical, horizontal, size, scalar = (
        _product(down, pitch),
        _product(across, 1),
        max(down.shape) * pitch,
        numba.from_dtype(dtype),
    )

    def transform(cells: Any) -> None:
        half = cuda.local.array(size, scalar)
        for j in range(columns):
            vertical(cells, half, j)
        for i in range(rows):
            horizontal(half, cells, i * pitch)

    return device_function(transform), pitch, size


def _tile_locator(conv: Convolution, tile: Pair, channels: int) -> Callable[..., tuple[int, int, int, int]]:
    """From a thread to its image, channel and first output."""
    (height, width), planar = tile, conv.geometry.planar
    locate = locator(False, 1, ceil_div(conv.geometry.height.out, height), ceil_div(conv.geometry.width.out, width))

    def locate_tile(thread: int, threads: int) -> tuple[int, int, int, int]:
        high, low = split(thread, split(threads, channels)[0] if planar else channels)
        image, _, row, column = locate(low if planar else high)
        return image, high if planar else low, row * height, column * width

    return device_function(locate_tile)


def _kernel_of(conv: Convolution) -> Pair:
    return conv.geometry.height.kernel, conv.geometry.width.kernel


def weights(conv: Convolution, tile: Pair) -> Kernel:
    """From OIHW to `[point, output, input]`."""
    (rows, columns), scalar = _kernel_of(conv), numba.from_dtype(conv.work)
    transform, pitch, size = _transform("weight", (rows, columns), tile, conv.work)

    def kernel(threads: int, weight: Any, points: Any) -> None:
        thread, cells = cuda.grid(1), cuda.local.array(size, scalar)
        if thread < threads:
            for i in range(rows):
                for j in range(columns):
                    cells[i * pitch + j] = weight[(thread * rows + i) * columns + j]
            transform(cells)
            for point in range(size):
                points[point * threads + thread] = cells[point]

    return Kernel(kernel, conv.work)


def inputs(conv: Convolution, tile: Pair) -> Kernel:
    transform, pitch, size = _transform("input", _kernel_of(conv), tile, conv.work)
    locate, read = (
        _tile_locator(conv, tile, conv.geometry.channels),
        reader(conv.geometry, conv.work.type(0)),
    )
    scalar, rows = numba.from_dtype(conv.work), size // pitch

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

    return Kernel(kernel, conv.work)


def outputs(conv: Convolution, tile: Pair, has_bias: bool, has_residual: bool) -> Kernel:
    """A tile in which NaN or infinity has smeared is redone by the plain sum."""
    transform, pitch, size = _transform("output", _kernel_of(conv), tile, conv.work)
    locate, scalar = _tile_locator(conv, tile, conv.geometry.out_channels), numba.from_dtype(conv.work)
    total_at, write = plain_sum(conv), writer(conv, has_bias, has_residual)
    (rows, columns), height, width = tile, conv.geometry.height.out, conv.geometry.width.out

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
                    write(
                        y, bias, residual, image, channel, row, column, total_at(x, weight, image, channel, row, column)
                    )

    return Kernel(kernel, conv.work)
