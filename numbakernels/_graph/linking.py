"""Joins the Programs of a network's steps into one, which the executor runs without returning to Python."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._backends.host import HostProgram
from .._codegen.cpu import LINE_BYTES
from .._codegen.job import Job
from .._operations.geometry import round_up
from .._runtime.executor import array_at
from .._runtime.memory import address
from .._runtime.program import Program
from .._runtime.view import Buffer, View
from .schedule import Schedule
from .steps import Step

_ARENA, _SCRATCH = Buffer("temporary", 0), Buffer("temporary", 1)
Place = tuple[Buffer, int]


def _moved(value: Any, place_of: Callable[[Buffer], Place]) -> Any:
    """A copy of a Program's step, or of any part of one, with each view moved to where `place_of` puts its buffer."""
    if isinstance(value, View):
        buffer, offset = place_of(value.buffer)
        return value._replace(buffer=buffer, offset=offset + value.offset)
    if isinstance(value, Job):
        return type(value)(**{name: _moved(field, place_of) for name, field in vars(value).items()})
    if isinstance(value, tuple):
        return getattr(value, "_make", tuple)([_moved(item, place_of) for item in value])
    return value


def _scratch_starts(step: Step) -> list[int]:
    """The offset of each of the step's own temporaries in the scratch buffer, followed by their total size."""
    return [0, *itertools.accumulate(round_up(size, LINE_BYTES) for size in step.program.temporaries)]


def arena_of(schedule: Schedule) -> tuple[dict[int, int], int]:
    """Lays the arrays between the steps out in one buffer, the arena. Returns their offsets and the arena's size.

    Two arrays may share bytes if their lifetimes do not overlap. The largest are placed first, each in the lowest gap.
    """
    sizes = schedule.temporaries
    lives: dict[int, tuple[int, int]] = {}  # the first and the last step that use each buffer
    for number, step in enumerate(schedule.steps):
        touched = [view.buffer.number for view in step.views if view.buffer.role == "temporary"]
        lives |= {buffer: (lives.get(buffer, (number,))[0], number) for buffer in touched}
    spans: dict[int, tuple[int, int]] = {}
    for buffer in sorted(lives, key=lambda buffer: -sizes[buffer]):
        (first, last), size, start = lives[buffer], round_up(sizes[buffer], LINE_BYTES), 0
        taken = [span for other, span in spans.items() if lives[other][0] <= last and first <= lives[other][1]]
        for other_start, other_stop in sorted(taken):
            if start + size <= other_start:
                break
            start = max(start, other_stop)
        spans[buffer] = start, start + size
    return {buffer: start for buffer, (start, _) in spans.items()}, max((stop for _, stop in spans.values()), default=0)


class Linker:
    """Makes Programs whose inputs are the network's inputs and then `constants`. Making one packs the weights."""

    def __init__(self, schedule: Schedule, inputs: int, threads: int | None) -> None:
        self._schedule, self._inputs, self._threads = schedule, inputs, threads
        self._starts, self.arena_bytes = arena_of(schedule)
        self.constants = list(schedule.constants)

    def _place(self, view: View, arena: Buffer) -> Place:
        role, number = view.buffer
        if role == "temporary":
            return arena, self._starts[number] + view.offset
        return Buffer("input", self._inputs + number) if role == "constant" else view.buffer, view.offset

    def _array(self, view: View | None) -> np.ndarray | None:
        if view is None or view.buffer.role != "constant":
            return None
        array = self.constants[view.buffer.number]
        return array_at(address(array) + view.offset, view, array)

    def _packed(self, step: Step) -> list[Place]:
        arrays, first = list(map(self._array, step.inputs)), self._inputs + len(self.constants)
        if step.packed is not None:
            HostProgram(step.program, self._threads).add_constants(arrays, step.packed)
        self.constants += arrays[len(step.inputs) :]  # type: ignore[arg-type]
        return [(Buffer("input", number), 0) for number in range(first, self._inputs + len(self.constants))]

    def _relocated(self, step: Step, arena: Buffer) -> tuple:
        places: dict[str, Sequence[Any]] = {
            "input": [view and self._place(view, arena) for view in step.inputs],
            "output": [self._place(view, arena) for view in step.outputs],
            "constant": self._packed(step),
            "temporary": [(_SCRATCH, start) for start in _scratch_starts(step)],
        }
        return _moved(step.program.steps, lambda buffer: places[buffer.role][buffer.number])

    def _program(self, steps: Sequence[Step], arena: Buffer) -> Program:
        linked = tuple(each for step in steps for each in self._relocated(step, arena))
        scratch = max((_scratch_starts(step)[-1] for step in steps), default=0)
        sizes = self.arena_bytes if arena == _ARENA else 0, scratch
        return Program(linked, self._inputs + len(self.constants), (), self._schedule.outputs, sizes)

    def whole(self) -> Program:
        return self._program(self._schedule.steps, _ARENA)

    def each_step(self) -> list[Program]:
        """One Program for each step, for timing. Each takes the arena as an extra output, so that they share it."""
        arena = Buffer("output", len(self._schedule.outputs))
        return [self._program([step], arena) for step in self._schedule.steps]
