"""The kernels of im2col and col2im."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda

from ...._operations.geometry import Geometry, dense_strides
from ..steps import Kernel
from .indexing import adder, device_function, kept, locator, reader, split


def patch_placer(geometry: Geometry, bias_column: bool, groups: int = 1) -> Callable[..., int]:
    """Where the patch matrix keeps a tap of a window. Each group's values lie together."""
    length = geometry.channels * geometry.taps + bias_column
    per_image, per_value, _, per_row, per_column = dense_strides(
        geometry.planar, length, 1, geometry.height.out, geometry.width.out
    )
    group_in = 1 if geometry.planar else geometry.channels // groups
    per_group, per_tap = per_value * group_in * geometry.taps, per_value * group_in

    def place(image: int, channel: int, row: int, column: int, tap: int) -> int:
        group, member = split(channel, group_in)
        return image * per_image + group * per_group + member + row * per_row + column * per_column + tap * per_tap

    return device_function(place)


@kept
def unfold(geometry: Geometry, dtype: np.dtype, fill: bytes, bias_column: bool, groups: int = 1) -> Kernel:
    """A thread copies one channel of one window."""
    (_, out_rows, rows, down, row_gap, *_), (_, out_columns, columns, across, column_gap, *_) = geometry.axes[1:]
    locate = locator(geometry.planar, geometry.channels, out_rows, out_columns)
    read, place = reader(geometry, np.frombuffer(fill, dtype)[0]), patch_placer(geometry, bias_column, groups)

    def kernel(threads: int, x: Any, y: Any) -> None:
        thread = cuda.grid(1)
        if thread < threads:
            image, channel, row, column = locate(thread)
            for i in range(rows):
                for j in range(columns):
                    value = read(x, image, channel, row * down + i * row_gap, column * across + j * column_gap)
                    y[place(image, channel, row, column, i * columns + j)] = value

    return Kernel(kernel, dtype)


@kept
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
