"""Lays the arrays between a network's steps out in one buffer, the arena, for inputs of any size.

Two arrays may share bytes if their lifetimes do not overlap. The sizes in hand decide which arrays lie above which.
Each then starts where the highest of those below it ends, and that is right for any other sizes too.
"""

import functools
from collections.abc import Sequence

from ..._codegen.cpu import LINE_BYTES
from ..._operations.geometry import round_up
from ..._runtime.sizes import larger, present
from ..._runtime.view import View
from .steps import Step


def _contemporaries(steps: Sequence[Step]) -> dict[int, set[int]]:
    """For each temporary that a step uses, those whose lifetimes overlap its own."""
    used = [{view.buffer.number for view in step.views if view.buffer.role == "temporary"} for step in steps]
    last_step = {buffer: number for number, buffers in enumerate(used) for buffer in buffers}
    others: dict[int, set[int]] = {}
    alive: set[int] = set()
    for number, buffers in enumerate(used):
        for buffer in sorted(buffers - alive):
            others[buffer] = alive.copy()
            for other in alive:
                others[other].add(buffer)
            alive.add(buffer)
        alive -= {buffer for buffer in buffers if last_step[buffer] == number}
    return others


def _from_the_bottom(sizes: dict[int, int], contemporaries: dict[int, set[int]]) -> list[int]:
    """The buffers by their starts, when the largest are placed first and each in the lowest gap that holds it."""
    spans: dict[int, tuple[int, int]] = {}
    for buffer in sorted(sizes, key=lambda buffer: -sizes[buffer]):
        start = 0
        for other_start, other_stop in sorted(spans[other] for other in contemporaries[buffer] if other in spans):
            if start + sizes[buffer] <= other_start:
                break
            start = max(start, other_stop)
        spans[buffer] = start, start + sizes[buffer]
    return sorted(spans, key=spans.__getitem__)


def arena_of(steps: Sequence[Step], temporaries: Sequence[View]) -> tuple[dict[int, int], int]:
    """The offset of each temporary, and the arena's size."""
    contemporaries = _contemporaries(steps)
    sizes = {buffer: round_up(temporaries[buffer].nbytes, LINE_BYTES) for buffer in contemporaries}
    starts: dict[int, int] = {}
    stops: dict[int, int] = {}
    for buffer in _from_the_bottom({buffer: present(size) for buffer, size in sizes.items()}, contemporaries):
        starts[buffer] = _highest([stops[other] for other in contemporaries[buffer] if other in stops])
        stops[buffer] = starts[buffer] + sizes[buffer]
    return starts, _highest(list(stops.values()))


def _highest(stops: list[int]) -> int:
    distinct = list({id(stop): stop for stop in stops}.values())
    return functools.reduce(larger, distinct) if distinct else 0
