"""im2col and col2im."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda

from ...._operations.geometry import Geometry, dense_strides
from ..device import Kernel
from .indexing import adder, device_function, locator, reader


def patch_placer(geometry: Geometry, bias_column: bool) -> Callable[..., int]:
    """Where the public patch matrix keeps a tap of a window."""
    length = geometry.channels * geometry.taps + bias_column
    per_image, per_value, _, per_row, per_column = dense_strides(
        geometry.planar, length, 1, geometry.height.out, geometry.width.out
    )
    per_channel, per_tap = (per_value * geometry.taps, per_value) if geometry.planar else (1, geometry.channels)

    def place(image: int, channel: int, row: int, column: int, tap: int) -> int:
        return image * per_image + channel * per_channel + row * per_row + column * per_column + tap * per_tap

    return device_function(place)


def unfold(geometry: Geometry, fill: bytes, dtype: np.dtype, bias_column: bool) -> Kernel:
    """A thread copies one channel of one window."""
    (_, out_rows, rows, down, row_gap, *_), (_, out_columns, columns, across, column_gap, *_) = geometry.axes[1:]
    locate = locator(geometry.planar, geometry.channels, out_rows, out_columns)
    read, place = reader(geometry, np.frombuffer(fill, dtype)[0]), patch_placer(geometry, bias_column)

    def kernel(threads: int, x: Any, y: Any) -> None:
        thread = cuda.grid(1)
        if thread < threads:
            image, channel, row, column = locate(thread)
            for i in range(rows):
                for j in range(columns):
                    value = read(x, image, channel, row * down + i * row_gap, column * across + j * column_gap)
                    y[place(image, channel, row, column, i * columns + j)] = value

    return Kernel(kernel, dtype)


def fold(geometry: Geometry, dtype: np.dtype) -> Kernel:
    """A thread collects one cell of the image, so no atomics are needed."""
    (height, out_rows, rows, down, row_gap, top, _), (width, out_columns, columns, across, column_gap, left, _) = (
        geometry.axes[1:]
    )
    locate, place = locator(geometry.planar, geometry.channels, height, width), patch_placer(geometry, False)
    zero, add = dtype.type(0), adder(geometry.taps, dtype)

    def kernel(threads: int, x: Any, y: Any) -> None:
        thread = cuda.grid(1)
        if thread < threads:
            image, channel, row, column = locate(thread)
            total, lost = zero, zero
            for i in range(rows):
                for j in range(columns):
                    a, b = row + top - i * row_gap, column + left - j * column_gap
                    if 0 <= a < out_rows * down and 0 <= b < out_columns * across and a % down == 0 and b % across == 0:
                        value = x[place(image, channel, a // down, b // across, i * columns + j)]
                        total, lost = add(total, lost, value)
            y[thread] = total + lost

    return Kernel(kernel, dtype)
