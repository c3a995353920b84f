"""Breaks a pass into sweeps over the strip, each of which reduces a few terms at fixed offsets.

A weighted sum is one sweep. Runs of equal weight go by Horner's rule, with doubling in the place of multiplication:
a partial result is widened along the run, and shorter runs join it on the way. So a line costs the logarithm of its
length, and a flat footprint about one term for each of its rows.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from ...._operations.filters import Footprint, Pass
from ...._operations.reductions import MEAN

Position = tuple[int, ...]
_MOST_WIDENED = 3  # terms. More are cheaper to reduce first, in a sweep of their own.


class Sweep(NamedTuple):
    """Terms are rows of coordinates. The last sweep of a pass replaces its input, and the others the partial result."""

    cells: np.ndarray  # in the pass's input
    partials: np.ndarray
    axis: int = 0
    surplus: int = 0  # outputs beyond the tile, along that axis, that later sweeps read

    @property
    def terms(self) -> int:
        return len(self.cells) + len(self.partials)


class _Step(NamedTuple):
    """Each term is joined by the one `shift` further on, and then the `joining` cells are added."""

    shift: int
    joining: list[Position]
    surplus: int  # before the step


def _moved(position: Position, axis: int, shift: int) -> Position:
    return *position[:axis], position[axis] + shift, *position[axis + 1 :]


def _by_horners_rule(first: list[Position], steps: Iterable[_Step], axis: int) -> Iterator[Sweep]:
    ndim = len(first[0])
    cells: set[Position] = set(first)
    partials: set[Position] = set()

    def sweep(surplus: int) -> Sweep:
        terms = (np.array(sorted(each), np.int64).reshape(-1, ndim) for each in (cells, partials))
        return Sweep(next(terms), next(terms), axis, surplus)

    for step in steps:
        if len(cells) + len(partials) > _MOST_WIDENED:
            yield sweep(step.surplus)
            cells, partials = set(), {(0,) * ndim}
        for terms in cells, partials:
            terms.update([_moved(term, axis, step.shift) for term in terms])
        cells.update(step.joining)
    yield sweep(0)


def _of_mean(footprint: Footprint) -> Iterator[Sweep]:
    """The binary digits of the line's length say which cells join."""
    origin, size, axis = (0,) * len(footprint.shape), footprint.area, int(np.argmax(footprint.shape))
    powers = [1 << digit for digit in reversed(range(size.bit_length() - 1))]
    steps = [
        _Step(power, [_moved(origin, axis, size - size % (2 * power))] if size & power else [], 2 * power - 1)
        for power in powers
    ]
    return _by_horners_rule([origin], steps, axis)


def _runs(footprint: Footprint, axis: int) -> dict[int, list[Position]]:
    """Where its runs along this axis start, by their lengths."""
    starts, stops = footprint.runs(axis)
    lengths = stops[:, axis] - starts[:, axis]
    runs: dict[int, list[Position]] = {}
    for length, start in zip(lengths.tolist(), starts.tolist(), strict=True):
        runs.setdefault(length, []).append(tuple(start))
    return runs


def _of_flat_extreme(footprint: Footprint) -> Iterator[Sweep]:
    """Windows may overlap here, so a step can shorten the length that is left by anything up to half."""
    choices = {axis: _runs(footprint, axis) for axis in footprint.spanned[::-1] or [0]}
    axis = min(choices, key=lambda axis: sum(map(len, choices[axis].values())))
    runs, steps = choices[axis], []
    left = longest = max(runs)
    while left > 1:
        shorter = max(length for length in (*runs, (left + 1) // 2) if length < left)
        steps.append(_Step(left - shorter, runs.get(shorter, []), left - 1))
        left = shorter
    return _by_horners_rule(runs[longest], steps, axis)


def sweeps_of(one: Pass) -> list[Sweep]:
    if one.weights is not None:
        cells = one.footprint.positions()
        return [Sweep(cells, cells[:0])]
    return list((_of_mean if one.reduction == MEAN else _of_flat_extreme)(one.footprint))
