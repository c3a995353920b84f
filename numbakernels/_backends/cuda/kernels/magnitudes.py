"""Sums the magnitudes of the cells in each window. Winograd's error test and the scaling of halves both need those."""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from numba import cuda

from ...._operations.geometry import Geometry, ceil_div
from ..steps import BLOCK, Kernel
from .indexing import device_function, kept, split, window_reader

_LOADS_PER_MEMBER, _LARGEST_TEAM = 32, 32


def _team(geometry: Geometry) -> int:
    """How many threads share a window. With channels last, they read neighbouring cells."""
    members = geometry.channels * geometry.taps // _LOADS_PER_MEMBER if geometry.planar else geometry.channels // 4
    return 1 << (max(1, min(members, geometry.channels, _LARGEST_TEAM)).bit_length() - 1)


@kept
def window_sums(geometry: Geometry, dtype: np.dtype, finish: Callable[[Any], Any] | None = None) -> Kernel:
    """Each channel counts with its factor, and a window's result is `finish(sum)`.

    A team of threads takes each window, and they join their sums in pairs.
    """
    zero, scalar, team = dtype.type(0), numba.from_dtype(dtype), _team(geometry)
    (read, locate), result_of = window_reader(geometry, zero), finish or device_function(lambda total: total)
    channels, rows, columns, planar = geometry.channels, geometry.height.kernel, geometry.width.kernel, geometry.planar
    windows_in_a_block, halvings, turns = BLOCK // team, team.bit_length() - 1, ceil_div(channels, team)
    distance, is_even = windows_in_a_block if planar else 1, channels % team == 0  # between the members of a team

    def kernel(windows: int, x: Any, factors: Any, result: Any) -> None:
        sums, own = cuda.shared.array(BLOCK, scalar), cuda.threadIdx.x
        quotient, remainder = split(own, windows_in_a_block if planar else team)
        member, offset = (quotient, remainder) if planar else (remainder, quotient)
        window = cuda.blockIdx.x * windows_in_a_block + offset
        place, total = locate(min(window, windows - 1)), zero  # spare threads must reach the barriers too
        for turn in range(turns):
            channel = turn * team + member
            if is_even or channel < channels:
                factor = factors[channel]
                for i in range(rows):
                    for j in range(columns):
                        total += abs(read(x, place, channel, i, j)) * factor
        sums[own] = total
        for step in range(1, halvings + 1):
            cuda.syncthreads()
            if member < team >> step:
                sums[own] += sums[own + (team >> step) * distance]
        if member == 0 and window < windows:
            result[window] = result_of(sums[own])

    return Kernel(kernel, dtype, team=team)
