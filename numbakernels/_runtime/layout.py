"""Lays a Program out for the executor: its tasks as tables of int64, and its temporaries and scratch in one block.

Adjacent tasks share one launch, and NumPy steps run between launches. Laying out compiles the kernels.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._codegen.cpu import LINE_BYTES
from .._codegen.jit import Variant, provide_variants
from .._codegen.job import constants_of, pointee, slots_of
from .._codegen.types import Element, Scalar, Table
from . import helpers, launch, memory
from .program import Program, Scratch, Task, Watch
from .sizes import Recording, Size, larger, representative, varies
from .tables import Lattice
from .tape import Tape, replayer
from .threads import default_threads, is_main_thread, team
from .view import View

_CYCLES_PER_WORKER = 20_000  # less work than this does not pay for waking a thread
_LEAST_SHARES = 4  # of that size, to pay for the parallel launch itself
_BRIEF_CYCLES = 1_000_000  # a launch with less work than this does not check for Ctrl-C


def _whole_lines(size: int) -> int:
    return (size + LINE_BYTES - 1) // LINE_BYTES * LINE_BYTES


class Load(NamedTuple):
    """The estimated work of some tasks, and the most workers that any of them can keep busy."""

    cycles: float
    workers: int

    @classmethod
    def of(cls, task: Task) -> "Load":
        return cls(task.cycles, min(representative(task.items), int(task.cycles // _CYCLES_PER_WORKER)))

    @classmethod
    def total(cls, loads: Sequence["Load"]) -> "Load":
        return cls(sum(load.cycles for load in loads), max((load.workers for load in loads), default=1))

    @property
    def useful_workers(self) -> int:
        return 1 if self.cycles < _LEAST_SHARES * _CYCLES_PER_WORKER else max(1, self.workers)


def _variant_of(task: Task) -> Variant:
    return Variant.of(task.kernel, task.job.element, **constants_of(task.job))


def kernel_address(task: Task) -> int:
    return _variant_of(task).address()


def compile_kernels(programs: Sequence[Program], threads: int | None) -> None:
    """Provides all the kernels of these Programs, and of those that make their constants, before any is laid out."""
    makers = (each for program in programs for each in (program, *(maker for _, maker in program.constants)))
    tasks = [step for program in makers for step in program.steps if isinstance(step, Task)]
    leaves = [value for task in tasks for _, value in slots_of(task.job) if isinstance(value, Variant)]

    def compile_needed_drivers() -> None:
        """The run would otherwise compile these after all the kernels. Choosing a team compiles its driver."""
        launch.work_address()
        team(Load.total(list(map(Load.of, tasks))).useful_workers, threads, is_main_thread())
        is_network = len(programs) > 1
        if is_network:  # it will replay its sizes, and pack its small weights on one thread
            replayer()
            helpers.driver()

    provide_variants([*map(_variant_of, tasks), *leaves], threads or default_threads(), compile_needed_drivers)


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

    The others are places in the image: of its shape and then its strides, and of the numbers that add up to its offset.
    """

    array: int
    dtype: np.dtype
    shape_and_strides: list[int]
    offsets: list[int]


class PlacedStep(NamedTuple):
    function: Callable[..., object]
    places: list[Place]


class Launch(NamedTuple):
    """The places in the image of a launch's table, and of its tasks' records."""

    start: int
    records: list[int]


def shifted(stage: Launch | PlacedStep, by: int) -> Any:
    """The stage, for an image that lies so many words further on."""

    def moved(places: list[int]) -> list[int]:
        return [place + by for place in places]

    if isinstance(stage, Launch):
        return Launch(stage.start + by, moved(stage.records))
    places = [Place(array, dtype, moved(axes), moved(offsets)) for array, dtype, axes, offsets in stage.places]
    return PlacedStep(stage.function, places)


class Stages:
    """What the executor runs. All the numbers that depend on the shape lie in an *image*, which is an array of int64.

    `figures` is the slice of the image with the start and the size of a worker's scratch, and then the size, the shape
    and the strides of the result, which has `ndim` axes.
    """

    def __init__(self, stages: list[Launch | PlacedStep], load: Load, figures: slice, ndim: int) -> None:
        self.stages, self.load, self.figures, self.ndim = stages, load, figures, ndim
        self.most_tasks = max((len(stage.records) for stage in stages if isinstance(stage, Launch)), default=0)
        self.useful_workers = load.useful_workers
        # Most small programs are one launch on the calling thread, and every step of Python counts in them.
        is_one_launch = len(stages) == self.useful_workers == 1 and self.most_tasks
        is_brief, heeds_signals = is_one_launch and load.cycles < _BRIEF_CYCLES, False
        self.drive_briefly: Any = functools.partial(helpers.driver(), heeds_signals, 1) if is_brief else None


class Layout(Stages):
    """The stages of one Program. `tape` makes their image for each shape."""

    def __init__(self, program: Program, recording: Recording | None = None) -> None:
        self.program, self._tables = program, list[np.ndarray]()  # jobs hold the tables' addresses
        self._temporary_starts = [*itertools.accumulate(map(_whole_lines, (launch.STATE_BYTES, *program.temporaries)))]
        self._scratch_bytes = 0
        self._words: list[Any] = []
        self._lattices: list[tuple[int, int, int]] = []
        stages: list[Launch | PlacedStep] = []
        for is_launch, group in itertools.groupby(program.steps, lambda step: isinstance(step, Task)):
            steps: list[Any] = list(group)
            if is_launch:
                stages.append(self._add_launch(steps))
            else:
                stages += [PlacedStep(step.function, list(map(self._place, step.views))) for step in steps]
        scratch = self._temporary_starts[-1], self._scratch_bytes
        for start in [stage.start for stage in stages if isinstance(stage, Launch)]:
            self._words[start + launch.SCRATCH_START], self._words[start + launch.SCRATCH_BYTES] = scratch
        result = [(view.size, *view.shape, *view.strides) for view in (each.fresh() for each in program.outputs[:1])]
        figures = self._add([*scratch, *(result[0] if result else [0])])
        load = Load.total([Load.of(step) for step in program.steps if isinstance(step, Task)])
        self.tape = tape = Tape(recording or Recording(), self._words, self._lattices)
        stages = [shifted(stage, tape.first) for stage in stages]
        super().__init__(stages, load, slice(tape.first + figures, None), len(result[0]) // 2 if result else 0)
        del self._words, self._temporary_starts, self._scratch_bytes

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
        outputs = program.inputs + len(program.constants)
        firsts = {"input": 0, "constant": program.inputs, "output": outputs, "numbers": outputs + len(program.outputs)}
        return launch.BLOCK + 1 + firsts[role] + number, view.offset

    def _slots_and_pointers(self, task: Task) -> tuple[list[Any], list[tuple[int, int, int]]]:
        """A worker's scratch holds its copy of the job, and then the regions that the job asks for."""
        fields, element = [*slots_of(task.job), (Table, task.condition)], task.job.element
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
                self._tables += [value] if isinstance(value, np.ndarray) else []
        self._scratch_bytes = larger(self._scratch_bytes, used)
        return slots, pointers

    def _add_record(self, task: Task) -> int:
        slots, pointers = self._slots_and_pointers(task)
        for slot, array, _ in pointers:
            if array == launch.TABLE:
                slots[slot] = 8 * (slots[slot] - len(self._words))
        return self._add(launch.task_record(kernel_address(task), task.items, slots, pointers))

    def _add_launch(self, tasks: list[Any]) -> Launch:
        records = list(map(self._add_record, tasks))
        table = launch.launch_table(len(self._words), [(record, None) for record in records])
        return Launch(self._add(table), records)

    def _place(self, view: View) -> Place:
        array, offset = self._locate(view)
        start = self._add([offset, *view.shape, *view.strides])
        return Place(array, view.dtype, list(range(start + 1, len(self._words))), [start])
