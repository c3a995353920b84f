"""Pooling. A window has a thread, or a team of them."""

import math
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import cuda

from ...._operations.geometry import Axis, Geometry, ceil_div
from ...._operations.pooling import Reduction
from ..steps import BLOCK, Kernel
from .indexing import adder, device_function, kept, locator, reader, split


def _counter(axis: Axis, count_padding: bool) -> Any:
    taps, stride, dilation = axis.kernel, axis.stride, axis.dilation
    low, high = (0, axis.before + axis.size + axis.after) if count_padding else (axis.before, axis.before + axis.size)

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


@kept
def pool(geometry: Geometry, dtype: np.dtype, reduction: Reduction, team: int) -> Kernel:
    """A team's members take the cells in turns, so they read adjacent ones. Then they join their totals by halves."""
    (_, out_rows, _, down, row_gap, *_), (_, out_columns, columns, across, column_gap, *_) = geometry.axes[1:]
    locate, taps, scalar = (
        locator(geometry.planar, geometry.channels, out_rows, out_columns),
        geometry.taps,
        numba.from_dtype(dtype),
    )
    start, zero, nan = map(dtype.type, ({"max": -math.inf, "min": math.inf}.get(reduction.kind, 0), 0, math.nan))
    turns, halvings, number = ceil_div(taps, team), team.bit_length() - 1, dtype.type
    read, join = reader(geometry, start), _joiner(reduction.kind, turns, dtype)
    averages, override = not reduction.is_extreme, reduction.divisor
    count_rows, count_columns = (_counter(axis, reduction.count_padding) for axis in geometry.axes[1:])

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
        total = total + lost if averages else total
        total = join_team(total, member) if team > 1 else total
        if averages:
            divisor = override if override else count_rows(row) * count_columns(column)
            total = total / number(divisor) if divisor else nan
        if member == 0 and thread < threads:
            y[window] = total

    return Kernel(kernel, dtype)
