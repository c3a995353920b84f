"""Builds the network that finds one rank in each of several windows, which lie one row apart.

It follows Adams, "Fast median filters using separable sorting networks" (2021). The cells that all the windows share
are sorted once, and those that can no longer have the rank are dropped. Each half of the windows then merges in the
cells that it shares, and so on. A row is sorted once for all the windows that hold it.
"""

import functools
from typing import NamedTuple

import numpy as np

from ...._operations.filters import Footprint

LEAST_WINDOWS = 4  # that share a network, if any do
Cell = tuple[int, ...]  # its row, and then its coordinates in the first window
Wire = int | Cell  # comparator `n` has the outputs `2 * n` and `2 * n + 1`


class Network(NamedTuple):
    """Values live in numbered slots. Slot 0 takes what is never read, and the cells start in the slots after it."""

    cells: np.ndarray  # rows of coordinates
    comparators: np.ndarray  # the slots of two inputs, of the smaller and of the larger
    results: np.ndarray  # for each window, a slot for each rank
    slots: int


class _Graph:
    def __init__(self) -> None:
        self.comparators: list[tuple[Wire, Wire]] = []
        self._sorted: dict[tuple[Cell, ...], list[Wire]] = {}

    def _in_order(self, a: Wire, b: Wire) -> list[Wire]:
        self.comparators.append((a, b))
        return [2 * len(self.comparators) - 2, 2 * len(self.comparators) - 1]

    def merge(self, a: list[Wire], b: list[Wire]) -> list[Wire]:
        """Batcher's odd-even merge."""
        if not a or not b:
            return a or b
        if len(a) == len(b) == 1:
            return self._in_order(*a, *b)
        (first, *even), odd = self.merge(a[::2], b[::2]), self.merge(a[1::2], b[1::2])
        pairs = [wire for pair in zip(odd, even, strict=False) for wire in self._in_order(*pair)]
        return [first, *pairs, *odd[len(even) :], *even[len(odd) :]]

    def sort(self, cells: tuple[Cell, ...]) -> list[Wire]:
        """Splits the rows at multiples of a power of two, so that other sets of rows can reuse the sorted halves."""
        if len(cells) <= 1:
            return list(cells)
        if cells not in self._sorted:
            top, bottom, half = cells[0][0], cells[-1][0], len(cells) // 2
            if top < bottom:
                digit = (top ^ bottom).bit_length() - 1
                half = sum(cell[0] >> digit == top >> digit for cell in cells)
            self._sorted[cells] = self.merge(self.sort(cells[:half]), self.sort(cells[half:]))
        return self._sorted[cells]

    def select(self, windows: list[set[Cell]], candidates: list[Wire], lowest: int, highest: int) -> list[Wire]:
        """The ranks from the lowest to the highest, among the sorted candidates and each window's remaining cells."""
        shared = set.intersection(*windows)
        merged = self.merge(candidates, self.sort(tuple(sorted(shared))))
        if len(windows) == 1:
            return merged[lowest : highest + 1]
        rest, half = [window - shared for window in windows], len(windows) // 2
        too_low = max(0, lowest - len(rest[0]))
        kept = merged[too_low : highest + 1], lowest - too_low, highest - too_low
        return self.select(rest[:half], *kept) + self.select(rest[half:], *kept)


def _assign_slots(
    comparators: list[tuple[Wire, Wire]], cells: list[Cell], results: list[Wire]
) -> tuple[list, list, int]:
    """Drops the comparators that no result needs. A slot is free again after its last reader."""
    last_reader: dict[Wire, int] = dict.fromkeys(results, len(comparators))
    needed = []
    for number in reversed(range(len(comparators))):
        if 2 * number in last_reader or 2 * number + 1 in last_reader:
            needed.append(number)
            for wire in comparators[number]:
                last_reader.setdefault(wire, number)
    slot_of: dict[Wire, int] = {cell: slot for slot, cell in enumerate(cells, 1)}
    rows, free, slots = [], [], len(cells) + 1
    for number in reversed(needed):
        free += [slot_of[wire] for wire in comparators[number] if last_reader[wire] == number]
        for wire in 2 * number, 2 * number + 1:
            if wire in last_reader and not free:
                free, slots = [slots], slots + 1
            slot_of[wire] = free.pop() if wire in last_reader else 0
        rows.append([slot_of[wire] for wire in (*comparators[number], 2 * number, 2 * number + 1)])
    return rows, [slot_of[wire] for wire in results], slots


@functools.lru_cache(16)
def selection_network(footprint: Footprint, rank: int, axis: int, windows: int, with_lower: bool) -> Network:
    """The windows are adjacent along `axis`. It is cached, since it is slow to build and suits any image.

    `with_lower` asks for all the lower ranks too. A window with gaps has its result among those, as NaN sorts last.
    """
    positions, graph = footprint.positions(), _Graph()
    rows, step = positions[:, axis].tolist(), np.eye(positions.shape[1], dtype=np.int64)[axis]
    members = [
        {(row + i, *position) for row, position in zip(rows, (positions + i * step).tolist(), strict=True)}
        for i in range(windows)
    ]
    results, cells = graph.select(members, [], 0 if with_lower else rank, rank), sorted(set.union(*members))
    comparators, result_slots, slots = _assign_slots(graph.comparators, cells, results)
    return Network(np.array(cells)[:, 1:], np.array(comparators, np.int64), np.array(result_slots, np.int64), slots)


def median_network(side: int, with_lower: bool) -> Network:
    """The network for the medians of squares."""
    return selection_network(Footprint((side, side), (0, 0), 0), side * side // 2, 0, LEAST_WINDOWS, with_lower)
