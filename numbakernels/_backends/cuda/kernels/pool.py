"""Pooling, a thread for each window."""

import math
from typing import Any

from numba import cuda

from ...._operations.geometry import Axis
from ...._operations.pooling import Pooling
from ..device import Kernel
from .indexing import adder, device_function, locator, reader


def _counter(axis: Axis, count_padding: bool) -> Any:
    taps, stride, dilation = axis.kernel, axis.stride, axis.dilation
    low, high = (0, axis.before + axis.size + axis.after) if count_padding else (axis.before, axis.before + axis.size)

    def count(output: int) -> int:
        cells = 0
        for tap in range(taps):
            cells += 1 if low <= output * stride + tap * dilation < high else 0
        return cells

    return device_function(count)


def pool(pooling: Pooling) -> Kernel:
    geometry, reduction = pooling.geometry, pooling.reduction
    (_, out_rows, rows, down, row_gap, *_), (_, out_columns, columns, across, column_gap, *_) = geometry.axes[1:]
    locate = locator(geometry.planar, geometry.channels, out_rows, out_columns)
    read = reader(geometry, pooling.work.type(pooling.padding_value))
    averages, largest, override = not reduction.is_extreme, reduction.kind == "max", reduction.divisor
    sum_type, add = pooling.work.type, adder(geometry.taps, pooling.work)
    start, zero, nan = map(sum_type, (pooling.padding_value, 0, math.nan))
    count_rows, count_columns = (_counter(axis, reduction.count_padding) for axis in geometry.axes[1:])

    def kernel(threads: int, x: Any, y: Any) -> None:
        thread = cuda.grid(1)
        if thread < threads:
            image, channel, row, column = locate(thread)
            total, lost = start, zero
            for i in range(rows):
                for j in range(columns):
                    value = read(x, image, channel, row * down + i * row_gap, column * across + j * column_gap)
                    if averages:
                        total, lost = add(total, lost, value)
                    elif value != value or (value > total if largest else value < total):
                        total = value
            if averages:
                divisor = override if override else count_rows(row) * count_columns(column)
                total = (total + lost) / sum_type(divisor) if divisor else nan
            y[thread] = total

    return Kernel(kernel, pooling.work)
