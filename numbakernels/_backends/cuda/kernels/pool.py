"""The pooling kernels. One thread takes several small windows, and a team of threads shares a large one."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import cuda

from ...._operations.geometry import Axis, Geometry, ceil_div, dense_strides, extent
from ...._operations.pooling import Reduction
from ..steps import BLOCK, Kernel
from .indexing import adder, device_function, kept, locator, reader, split


def _counter(axis: Axis, count_padding: bool) -> Any:
    taps, stride, dilation = axis.kernel, axis.stride, axis.dilation
    low, high = (0, axis.before + axis.size + axis.after) if count_padding else (axis.before, axis.before + axis.size)
    if low == 0 and extent(axis, axis.out) <= high:
        return device_function(lambda output: taps)

    def count(output: int) -> int:
        return max(
            0, min(taps, -((output * stride - high) // dilation)) - max(0, -((output * stride - low) // dilation))
        )

    return device_function(count)


def _joiner(kind: str, terms: int, dtype: np.dtype) -> Callable[..., tuple[Any, Any]]:
    """As `adder`, for any reduction."""
    if kind == "avg":
        return adder(terms, dtype)
    largest = kind == "max"

    def keep_extreme(best: Any, lost: Any, value: Any) -> tuple[Any, Any]:
        return (value if value != value or (value > best if largest else value < best) else best), lost

    return device_function(keep_extreme)


def _identity(kind: str, dtype: np.dtype) -> Any:
    return dtype.type({"max": -math.inf, "min": math.inf}.get(kind, 0))


def _finisher(geometry: Geometry, reduction: Reduction, dtype: np.dtype) -> Callable[[Any, int, int], Any]:
    """From a window's total, row and column to its result."""
    if reduction.is_extreme:
        return device_function(lambda total, row, column: total)
    count_rows, count_columns = (_counter(axis, reduction.count_padding) for axis in geometry.axes[1:])
    number, nan, override = dtype.type, dtype.type(math.nan), reduction.divisor

    def average(total: Any, row: int, column: int) -> Any:
        divisor = override if override else count_rows(row) * count_columns(column)
        return total / number(divisor) if divisor else nan

    return device_function(average)


@kept
def pool_by_columns(geometry: Geometry, dtype: np.dtype, reduction: Reduction, windows: int) -> Kernel:
    """A thread takes so many small windows, one below the other. They share the totals of their rows."""
    (_, height, rows, down, row_gap, *_), (_, width, columns, across, column_gap, *_) = geometry.axes[1:]
    locate = locator(geometry.planar, geometry.channels, ceil_div(height, windows), width)
    per_image, per_channel, _, per_row, per_column = dense_strides(geometry.planar, geometry.channels, 1, height, width)
    span, scalar, start = extent(geometry.height, windows), numba.from_dtype(dtype), _identity(reduction.kind, dtype)
    read, join = reader(geometry, start), _joiner(reduction.kind, geometry.taps, dtype)
    finish = _finisher(geometry, reduction, dtype)

    def kernel(threads: int, x: Any, y: Any) -> None:
        thread, lines = cuda.grid(1), cuda.local.array(span, scalar)
        if thread >= threads:
            return
        image, channel, band, column = locate(thread)
        top, left = band * windows * down, column * across
        for i in range(span):
            lines[i] = read(x, image, channel, top + i, left)
            for j in range(1, columns):
                lines[i] = join(lines[i], start, read(x, image, channel, top + i, left + j * column_gap))[0]
        for window in range(windows):
            total, row = lines[window * down], band * windows + window
            for i in range(1, rows):
                total = join(total, start, lines[window * down + i * row_gap])[0]
            if row < height:
                place = image * per_image + channel * per_channel + row * per_row + column * per_column
                y[place] = finish(total, row, column)

    return Kernel(kernel, dtype)


@kept
def pool_by_teams(geometry: Geometry, dtype: np.dtype, reduction: Reduction, team: int) -> Kernel:
    """So many threads take a window's cells in turns, and so read adjacent ones. They join their totals by halves."""
    (_, height, _, down, row_gap, *_), (_, width, columns, across, column_gap, *_) = geometry.axes[1:]
    locate, finish = locator(geometry.planar, geometry.channels, height, width), _finisher(geometry, reduction, dtype)
    taps, turns, halvings = geometry.taps, ceil_div(geometry.taps, team), team.bit_length() - 1
    start, zero, scalar = _identity(reduction.kind, dtype), dtype.type(-0.0), numba.from_dtype(dtype)
    read, join = reader(geometry, start), _joiner(reduction.kind, turns, dtype)

    @device_function
    def join_team(total: Any, member: int) -> Any:
        totals, place = cuda.shared.array(BLOCK, scalar), cuda.threadIdx.x
        totals[place] = total
        for step in range(1, halvings + 1):
            cuda.syncthreads()
            if member < team >> step:
                totals[place] = join(totals[place], zero, totals[place + (team >> step)])[0]
        return totals[place]

    def kernel(threads: int, x: Any, y: Any) -> None:
        thread = cuda.grid(1)
        window, member = split(min(thread, threads - 1), team)  # spare threads must reach the barriers too
        image, channel, row, column = locate(window)
        total, lost = start, zero
        for turn in range(turns):
            tap = turn * team + member
            if tap < taps:
                i, j = split(tap, columns)
                value = read(x, image, channel, row * down + i * row_gap, column * across + j * column_gap)
                total, lost = join(total, lost, value)
        total = join_team(total + lost, member) if team > 1 else total + lost
        if member == 0 and thread < threads:
            y[window] = finish(total, row, column)

    return Kernel(kernel, dtype)
