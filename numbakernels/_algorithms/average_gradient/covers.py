"""Which windows cover each cell of an axis, and what each window divides by."""

import math
from typing import NamedTuple

import numpy as np

from ..._operations.geometry import Axis


class Coverage(NamedTuple):
    """A cell's windows are every `step`th from `first` on. They lie from `low` to `high`, which never fall."""

    low: np.ndarray
    high: np.ndarray
    first: np.ndarray
    step: int
    divisors: np.ndarray

    @property
    def counts(self) -> np.ndarray:
        return np.maximum((self.high - self.first) // self.step + 1, 0)


def _ceil(dividends: np.ndarray, divisor: int) -> np.ndarray:
    return -(-dividends // divisor)


def adaptive_coverage(axis: Axis) -> Coverage:
    cells, windows = np.arange(axis.size), np.arange(axis.out)
    low, high = cells * axis.out // axis.size, _ceil((cells + 1) * axis.out, axis.size) - 1
    return Coverage(low, high, low, 1, _ceil((windows + 1) * axis.size, axis.out) - windows * axis.size // axis.out)


def _counted_cells(axis: Axis, count_padding: bool) -> np.ndarray:
    start, stop = (-axis.before, axis.size + axis.after) if count_padding else (0, axis.size)
    corners = np.arange(axis.out) * axis.stride - axis.before
    first, end = (np.clip(_ceil(bound - corners, axis.dilation), 0, axis.kernel) for bound in (start, stop))
    return end - first


def sliding_coverage(axis: Axis, count_padding: bool) -> Coverage:
    """Window `o` covers a place if `place - o * stride` is a multiple of the dilation, and within the kernel."""
    places, common = np.arange(axis.size) + axis.before, math.gcd(axis.stride, axis.dilation)
    low = np.maximum(_ceil(places - (axis.kernel - 1) * axis.dilation, axis.stride), 0)
    high, step = np.minimum(places // axis.stride, axis.out - 1), axis.dilation // common
    solution = places // common % step * pow(axis.stride // common, -1, step)
    first = np.where(places % common, high + 1, low + (solution - low) % step)
    return Coverage(low, high, first, step, _counted_cells(axis, count_padding))
