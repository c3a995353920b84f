"""The kernels of direct convolution, and the one that applies the epilogue after a matrix product."""

from collections.abc import Callable
from typing import Any

import numba
from numba import cuda

from ...._microkernels.summation import block_terms
from ...._operations.geometry import ceil_div, even_share, extent
from ..steps import Kernel
from .epilogue import writer
from .indexing import device_function, kept, locator, plain_sum, reader, split, unrolled
from .layer import Layer

_TILED_BLOCK = 128  # threads, of which each needs many registers


@kept
def finishing(layer: Layer) -> Kernel:
    """A thread finishes one sum, in its place."""
    geometry, write = layer.geometry, writer(layer)
    locate = locator(geometry.planar, geometry.out_channels, geometry.height.out, geometry.width.out)

    def kernel(threads: int, y: Any, bias: Any, residual: Any) -> None:
        thread = cuda.grid(1)
        if thread < threads:
            image, channel, row, column = locate(thread)
            write(y, bias, residual, image, channel, row, column, y[thread])

    return Kernel(kernel, layer.work)


@kept
def plain(layer: Layer) -> Kernel:
    """A thread sums one output, of any length."""
    geometry = layer.geometry
    locate = locator(geometry.planar, geometry.out_channels, geometry.height.out, geometry.width.out)
    total_at, write = plain_sum(layer), writer(layer)

    def kernel(threads: int, x: Any, weight: Any, y: Any, bias: Any, residual: Any, _: Any) -> None:
        thread = cuda.grid(1)
        if thread < threads:
            image, channel, row, column = locate(thread)
            write(y, bias, residual, image, channel, row, column, total_at(x, weight, image, channel, row, column))

    return Kernel(kernel, layer.work)


def _wanted(layer: Layer, rows: int, tile: tuple[int, int] | None) -> Callable[..., bool]:
    """Whether so many rows of a column, from `top` on, reach into a tile that failed. Without tiles all are wanted."""
    if tile is None:
        return device_function(lambda allowances, image, top, column: True)
    (tile_rows, tile_columns), height, zero = tile, layer.geometry.height.out, layer.work.type(0)
    down, across = ceil_div(height, tile_rows), ceil_div(layer.geometry.width.out, tile_columns)

    def is_wanted(allowances: Any, image: int, top: int, column: int) -> bool:
        wanted = False
        for row in range(split(top, tile_rows)[0], split(min(top + rows, height) - 1, tile_rows)[0] + 1):
            wanted |= not allowances[(image * down + row) * across + split(column, tile_columns)[0]] >= zero
        return wanted

    return device_function(is_wanted)


@kept
def tiled(layer: Layer, outputs: int, rows: int, mends: tuple[int, int] | None = None) -> Kernel:
    """A thread sums so many output channels of a group, in so many rows of one column.

    The weights are OIHW for planes, and else IHWO. Given the size of Winograd's tiles, it `mends` those that failed.
    """
    geometry, inputs, group_out, taps = layer.geometry, layer.group_in, layer.group_out, layer.geometry.taps
    (_, height, kernel_rows, down, row_gap, *_), (_, width, kernel_columns, across, column_gap, *_) = geometry.axes[1:]
    per_output, per_tap = (inputs * taps, 1) if geometry.planar else (1, geometry.out_channels)
    shares, span, size = group_out // outputs, extent(geometry.height, rows), outputs * rows
    locate = locator(geometry.planar, geometry.out_channels // outputs, ceil_div(height, rows), width)
    zero, scalar = layer.work.type(0), numba.from_dtype(layer.work)
    read, write, is_wanted = reader(geometry, zero), writer(layer), _wanted(layer, rows, mends)
    block = even_share(inputs, max(1, 2 * block_terms(layer.work) // taps))  # channels whose products are summed apart

    def add_column(k: int, state: tuple) -> None:
        sums, cells, weight, start = state
        for i in range(kernel_rows):
            factor = weight[start + k * shares * per_output + i * kernel_columns * per_tap]
            for row in range(rows):
                sums[k * rows + row] += factor * cells[row * down + i * row_gap]

    def write_column(k: int, state: tuple) -> None:
        sums, y, bias, residual, image, first, top, column = state
        for row in range(rows):
            if top + row < height:
                write(y, bias, residual, image, first + k * shares, top + row, column, sums[k * rows + row])

    add_columns, write_columns = unrolled(outputs, add_column), unrolled(outputs, write_column)

    def kernel(threads: int, x: Any, weight: Any, y: Any, bias: Any, residual: Any, allowances: Any) -> None:
        thread, cells = cuda.grid(1), cuda.local.array(span, scalar)
        sums, totals = cuda.local.array(size, scalar), cuda.local.array(size, scalar)
        if thread >= threads:
            return
        image, index, band, column = locate(thread)
        group, share = split(index, shares)
        first, top = group * group_out + share, band * rows  # its channels are `shares` apart
        if not is_wanted(allowances, image, top, column):
            return
        for start in range(0, inputs, block):
            for i in range(size):
                sums[i] = zero
            for c in range(start, min(start + block, inputs)):
                for j in range(kernel_columns):
                    for i in range(span):
                        cells[i] = read(x, image, group * inputs + c, top * down + i, column * across + j * column_gap)
                    add_columns((sums, cells, weight, first * per_output + (c * taps + j) * per_tap))
            for i in range(size):
                totals[i] = totals[i] + sums[i] if start else sums[i]
        write_columns((totals, y, bias, residual, image, first, top, column))

    return Kernel(kernel, layer.work, _TILED_BLOCK)
