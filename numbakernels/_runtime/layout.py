"""Lays a Program out for the executor: its tasks as tables of int64, and its temporaries and scratch in one block.

Adjacent tasks share one launch, and NumPy steps run between launches. Laying out compiles the kernels.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._codegen.cpu import LINE_BYTES
from .._codegen.jit import Variant
from .._codegen.job import constants_of, pointee, slots_of
from .._codegen.types import Element, Scalar
from . import helpers, launch, memory
from .program import Program, Scratch, Task, Watch
from .sizes import Recording, Size, larger, representative, varies
from .tables import Lattice
from .tape import Tape
from .view import View

_CYCLES_PER_WORKER = 20_000  # less work than this does not pay for waking a thread
_LEAST_SHARES = 4  # of that size, to pay for the parallel launch itself
_BRIEF_CYCLES = 1_000_000  # a launch with less work than this does not check for Ctrl-C


def _whole_lines(size: int) -> int:
    return (size + LINE_BYTES - 1) // LINE_BYTES * LINE_BYTES


def useful_workers(tasks: Sequence[Task]) -> int:
    if sum(task.cycles for task in tasks) < _LEAST_SHARES * _CYCLES_PER_WORKER:
        return 1
    return max(1, *(min(representative(task.items), int(task.cycles // _CYCLES_PER_WORKER)) for task in tasks))


def kernel_address(task: Task) -> int:
    return Variant.of(task.kernel, task.job.element, **constants_of(task.job)).address()


def plain_slot(annotation: Any, value: Any, element: Element) -> Any:
    """The value of a job's slot that does not point into a call's arrays, as the bits of an int64 or a Size."""
    if annotation is Scalar or annotation is float:
        bits = np.array(value, element.work if annotation is Scalar else float).tobytes()
        return int(np.frombuffer(bits.ljust(8, b"\0"), np.int64)[0])
    if isinstance(value, Variant):
        return value.address()
    if isinstance(value, np.ndarray):
        return memory.address(value)
    return value if type(value) is Size else int(value or 0)


class Place(NamedTuple):
    """Where to find a view of a NumPy step. `array` is its position among the block and the call's arrays.

    Its offset, shape and strides lie among the tape's words, from `start` on.
    """

    array: int
    dtype: np.dtype
    ndim: int
    start: int


class PlacedStep(NamedTuple):
    function: Callable[..., object]
    places: list[Place]


class Layout:
    """A Program as the executor reads it. All numbers that depend on the shape lie in the image of `tape`.

    `stages` holds a PlacedStep for each NumPy step, and for each launch the place in the image where its table starts.
    `figures` is the slice of the image with the start and the size of a worker's scratch, and then the size, the shape
    and the strides of the result.
    """

    def __init__(self, program: Program, recording: Recording | None = None) -> None:
        self.program = program  # it owns the tables that jobs point to
        tasks = [step for step in program.steps if isinstance(step, Task)]
        self.task_count, self.useful_workers = len(tasks), useful_workers(tasks)
        self.ndim = len(program.outputs[0].shape) if program.outputs else 0
        self._temporary_starts = [*itertools.accumulate(map(_whole_lines, (launch.STATE_BYTES, *program.temporaries)))]
        self._scratch_bytes = 0
        self._words: list[Any] = []
        self._lattices: list[tuple[int, int, int]] = []
        stages: list[Any] = []
        for is_launch, group in itertools.groupby(program.steps, lambda step: isinstance(step, Task)):
            steps: list[Any] = list(group)
            if is_launch:
                stages.append(self._add_launch(steps))
            else:
                stages += [PlacedStep(step.function, list(map(self._place, step.views))) for step in steps]
        launches = [stage for stage in stages if type(stage) is int]
        for start in launches:
            self._words[start + launch.SCRATCH_BYTES] = self._scratch_bytes
        result = [(view.size, *view.shape, *view.strides) for view in (each.fresh() for each in program.outputs[:1])]
        figures = self._add([self._temporary_starts[-1], self._scratch_bytes, *(result[0] if result else [0])])
        self.tape = Tape(recording or Recording(), self._words, self._lattices)
        self.stages = [self.tape.first + stage if type(stage) is int else stage for stage in stages]
        self.figures = slice(self.tape.first + figures, None)
        # Most small programs are one launch on the calling thread, and every step of Python counts in them.
        is_one_launch = len(stages) == len(launches) == self.useful_workers == 1
        is_brief, heeds_signals = is_one_launch and sum(task.cycles for task in tasks) < _BRIEF_CYCLES, False
        self.drive_briefly: Any = functools.partial(helpers.driver(), heeds_signals, 1) if is_brief else None
        del self._words

    def _add(self, words: Sequence[Any]) -> int:
        self._words += words
        return len(self._words) - len(words)

    def _add_table(self, table: np.ndarray | Lattice) -> int:
        """Puts a table that depends on recorded sizes among the tape's words, and returns where it starts."""
        if isinstance(table, np.ndarray):
            return self._add([entry if varies(entry) else int(entry) for entry in table.flat])
        room = max(1, representative(table.size))
        while table.size > room:
            room *= 2
        start, axes = self._add([0] * room), self._add([*itertools.chain(*table.axes)])
        self._lattices.append((start, axes, len(table.axes)))
        return start

    def _locate(self, view: View) -> tuple[int, int]:
        """The position of a view's array among the block and the call's arrays, and its offset there."""
        (role, number), program = view.buffer, self.program
        if role == "temporary":
            return launch.BLOCK, self._temporary_starts[number] + view.offset
        first = {"input": 0, "constant": program.inputs, "output": program.inputs + len(program.constants)}[role]
        return launch.BLOCK + 1 + first + number, view.offset

    def _slots_and_pointers(self, task: Task) -> tuple[list[Any], list[tuple[int, int, int]]]:
        """A worker's scratch holds its copy of the job, and then the regions that the job asks for."""
        fields, element = list(slots_of(task.job)), task.job.element
        slots, pointers, used = [], [], _whole_lines(8 * len(fields))
        for slot, (annotation, value) in enumerate(fields):
            if isinstance(value, View):
                array, offset = self._locate(value)
                pointers.append((slot, array, 0))
                slots.append(offset)
            elif isinstance(value, Scratch):
                size = value.elements * pointee(annotation, element).itemsize
                pointers.append((slot, launch.OWN_SCRATCH, size if value.zeroed else 0))
                slots.append(used)
                used += _whole_lines(size)
            elif isinstance(value, Watch):
                pointers.append((slot, launch.BLOCK, 0))
                slots.append(0)
            elif isinstance(value, Lattice) or (isinstance(value, np.ndarray) and value.dtype == object):
                pointers.append((slot, launch.TABLE, 0))
                slots.append(self._add_table(value))
            else:
                slots.append(plain_slot(annotation, value, element))
        self._scratch_bytes = larger(self._scratch_bytes, used)
        return slots, pointers

    def _add_launch(self, tasks: list[Any]) -> int:
        jobs, records = list(map(self._slots_and_pointers, tasks)), []
        for task, (slots, pointers) in zip(tasks, jobs, strict=True):
            for slot, array, _ in pointers:
                if array == launch.TABLE:  # the tables lie just before the launch's own
                    slots[slot] = 8 * (slots[slot] - len(self._words))
            records.append(launch.task_record(kernel_address(task), task.items, slots, pointers))
        return self._add(launch.launch_table(records, self._temporary_starts[-1]))

    def _place(self, view: View) -> Place:
        array, offset = self._locate(view)
        return Place(array, view.dtype, view.ndim, self._add([offset, *view.shape, *view.strides]))
