"""Joins the Programs of a network's steps into launches, which the executor runs without returning to Python.

The image of a network is that of its schedule's sizes, then that of each distinct call, and last the launches' tables.
Those tables point at the calls' records, and say where each step's operands lie.
"""

import itertools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ..._backends.host import HostProgram
from ..._runtime import launch
from ..._runtime.layout import Launch, Load, Place, PlacedStep, Stages, shifted
from ..._runtime.tape import JoinedTapes

_MOST_TASKS = 1024  # in one launch, since each needs counters for every worker
_BYTES_PER_WORD = 40  # of the tables, with the lists that describe them


class Operand(NamedTuple):
    """The position of an array among those that the driver is given, and the register with an offset into it."""

    array: int
    offset: int


class Part(NamedTuple):
    """A step that runs the Program with this number, on operands in the order in which its Layout numbers them."""

    program: int
    operands: list[Operand]


def _moved(place: Place, operands: list[Operand]) -> Place:
    if place.array == launch.BLOCK:
        return place
    array, offset = operands[place.array - launch.BLOCK - 1]
    return place._replace(array=array, offsets=[*place.offsets, offset])


class Linked(Stages):
    """The stages of steps that run these very Programs.

    `registers` counts the words of the schedule's image, and `inputs` says which of those each Program reads.
    """

    def __init__(
        self,
        parts: Sequence[Part | PlacedStep],
        programs: Sequence[HostProgram],
        inputs: Sequence[Sequence[int]],
        registers: int,
    ) -> None:
        self.parts, self.programs = parts, programs
        *self.starts, self._first = itertools.accumulate(
            [registers, *(each.layout.tape.image.size for each in programs)]
        )
        self._words, self._offsets = [0, 0, 0], list[tuple[int, int]]()  # the figures come first
        stages: list[Launch | PlacedStep] = []
        for is_numpy, group in itertools.groupby(self._tasks_and_steps(), lambda each: isinstance(each, PlacedStep)):
            run: list[Any] = list(group)
            if is_numpy:
                stages += run
            else:
                stages += [self._add_launch(run[i : i + _MOST_TASKS]) for i in range(0, len(run), _MOST_TASKS)]
        load = Load.total([programs[part.program].layout.load for part in parts if isinstance(part, Part)])
        super().__init__(stages, load, slice(self._first, self._first + 3), 0)
        launches = np.array([stage.start for stage in stages if isinstance(stage, Launch)], int)
        self._tables, self._copies = np.array(self._words, np.int64), np.array(self._offsets, int).reshape(-1, 2).T
        self._scratch_starts = np.append(launches + launch.SCRATCH_START, self._first)
        self._scratch_sizes = np.append(launches + launch.SCRATCH_BYTES, self._first + 1)
        figures = [start + each.layout.figures.start for start, each in zip(self.starts, programs, strict=True)]
        self._tapes = JoinedTapes(list(zip((each.layout.tape for each in programs), self.starts, inputs, strict=True)))
        self._figures, self.nbytes = np.array(figures, int), _BYTES_PER_WORD * len(self._words) + self._tapes.nbytes
        del self._words, self._offsets

    def _tasks_and_steps(self) -> list[tuple[int, int] | PlacedStep]:
        """A task is given as the places of its record and of its operands."""
        found: list[tuple[int, int] | PlacedStep] = []
        for part in self.parts:
            if isinstance(part, PlacedStep):
                found.append(part)
                continue
            start, table = self.starts[part.program], self._first + len(self._words)
            for array, offset in part.operands:
                self._offsets.append((self._first + len(self._words) + 1, offset))
                self._words += array, 0
            for stage in self.programs[part.program].layout.stages:
                if isinstance(stage, Launch):
                    found += [(start + record, table) for record in stage.records]
                else:
                    places = [_moved(place, part.operands) for place in shifted(stage, start).places]
                    found.append(PlacedStep(stage.function, places))
        return found

    def _add_launch(self, tasks: list) -> Launch:
        start = self._first + len(self._words)
        self._words += launch.launch_table(start, tasks)
        return Launch(start, [record for record, _ in tasks])

    def image_of(self, sizes: np.ndarray) -> np.ndarray | None:
        """The image for the schedule's `sizes`, or None if they fail a guard of one of the Programs."""
        image = np.empty(self._first + self._tables.size, np.int64)
        image[: sizes.size], image[self._first :] = sizes, self._tables
        if not self._tapes.replay_in(image):
            return None
        image[self._copies[0]] = image[self._copies[1]]
        # The steps' own temporaries and scratch share one block, which must hold those of any of them.
        image[self._scratch_starts] = image[self._figures].max(initial=launch.STATE_BYTES)
        image[self._scratch_sizes] = image[self._figures + 1].max(initial=0)
        return image
