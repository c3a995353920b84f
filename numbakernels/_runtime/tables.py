"""Builds the tables of integers that jobs point to. One that holds recorded sizes is filled again for each shape."""

import math
from typing import Any, NamedTuple

import numpy as np

from .sizes import pinned, varies


class Lattice(NamedTuple):
    """A `lattice` that depends on recorded sizes."""

    axes: tuple[tuple[int, int], ...]

    @property
    def size(self) -> int:
        return math.prod(count for count, _ in self.axes)


Offsets = np.ndarray | Lattice


def offsets(*axes: tuple[int, int]) -> np.ndarray:
    """Every sum of `index * step`, for axes of (count, step), the last running fastest. It pins recorded sizes."""
    sums = np.zeros(1, np.int64)
    for count, step in pinned(axes):
        sums = np.add.outer(sums, np.arange(count, dtype=np.int64) * (step if count > 1 else 0)).ravel()
    return sums


def lattice(*axes: tuple[int, int]) -> Offsets:
    """The same as `offsets`, for a table that goes straight into a job. It leaves recorded sizes free to vary."""
    used = tuple((count, step) for count, step in axes if varies(count) or count != 1)
    return Lattice(used) if any(varies(number) for axis in used for number in axis) else offsets(*used)


def table(rows: list[Any]) -> np.ndarray:
    """A flat table from rows of integers or recorded sizes. `np.array` would pin those."""
    entries = [entry for row in rows for entry in row]
    return np.fromiter(entries, object if any(map(varies, entries)) else np.int64, len(entries))
