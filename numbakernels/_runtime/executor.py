"""Runs a Program on the host. Adjacent tasks share one launch, and NumPy steps run between launches."""

import functools
import itertools
from collections.abc import Callable, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from .._codegen.cpu import LINE_BYTES
from .._codegen.jit import Variant
from .._codegen.job import constants_of, pointee, slots_of
from .._codegen.types import Element, Scalar
from . import helpers, launch, memory, threads
from .program import NumpyStep, Program, Scratch, Task, Watch
from .view import View

_CYCLES_PER_WORKER = 20_000  # less work than this does not pay for waking a thread
_LEAST_SHARES = 4  # of that size, to pay for the parallel launch itself
_BRIEF_CYCLES = 1_000_000  # and Ctrl-C can wait for this much


def _whole_lines(size: int) -> int:
    return -(-size // LINE_BYTES) * LINE_BYTES


def useful_workers(tasks: Sequence[Task]) -> int:
    if sum(task.cycles for task in tasks) < _LEAST_SHARES * _CYCLES_PER_WORKER:
        return 1
    return max(1, *(min(task.items, int(task.cycles // _CYCLES_PER_WORKER)) for task in tasks))


def kernel_address(task: Task) -> int:
    return Variant.of(task.kernel, task.job.element, **constants_of(task.job)).address()


def plain_slot(annotation: Any, value: Any, element: Element) -> int:
    """The bits of a slot that is the same in every call."""
    if annotation is Scalar or annotation is float:
        bits = np.array(value, element.work if annotation is Scalar else float).tobytes()
        return int(np.frombuffer(bits.ljust(8, b"\0"), np.int64)[0])
    if isinstance(value, Variant):
        return value.address()
    return memory.address(value) if isinstance(value, np.ndarray) else int(value or 0)


def array_at(address: int, view: View, owner: np.ndarray) -> np.ndarray:
    interface = {"data": (address, False), "typestr": view.dtype.str, "shape": view.shape, "strides": view.strides}
    return np.asarray(SimpleNamespace(__array_interface__=interface | {"version": 3}, owner=owner))


def _viewed(array: np.ndarray, offset: int, view: View) -> np.ndarray:
    """NumPy views a dense array ten times as fast as it does a bare address."""
    if array.flags.c_contiguous and 0 not in view.shape:
        return np.ndarray(view.shape, view.dtype, array, offset, view.strides)
    return array_at(memory.address(array) + offset, view, array)


class _NumpyStage(NamedTuple):
    function: Callable[..., object]
    places: list[tuple[View, int, int]]  # each view, with its array's position and its offset there

    @np.errstate(all="ignore")
    def run(self, *arrays: Any) -> None:
        self.function(*[_viewed(arrays[i], offset, view) for view, i, offset in self.places])


class Executable:
    """A Program whose kernels are compiled. Threads may share one."""

    def __init__(self, program: Program) -> None:
        self._program = program  # it owns the tables that jobs point to
        self._temporary_starts = [*itertools.accumulate(map(_whole_lines, (launch.STATE_BYTES, *program.temporaries)))]
        self._scratch_start, self._scratch_bytes = self._temporary_starts[-1], 0
        tasks = [step for step in program.steps if isinstance(step, Task)]
        self._task_count, self._useful_workers = len(tasks), useful_workers(tasks)
        records = [self._record(step) if isinstance(step, Task) else self._placed(step) for step in program.steps]
        self._stages: list[Any] = []  # launches and NumPy steps
        for is_launch, group in itertools.groupby(records, lambda record: isinstance(record, list)):
            adjacent = list(group)
            self._stages += [self._launch(adjacent)] if is_launch else adjacent
        # Most small programs are one launch on the calling thread, and every step of Python counts in them.
        self._least_bytes, self._run_at_once = self._block_bytes(1), None
        if tasks and len(self._stages) == self._useful_workers == 1 and sum(t.cycles for t in tasks) < _BRIEF_CYCLES:
            heeds_signals, workers = False, 1
            self._run_at_once = functools.partial(helpers.driver(), heeds_signals, workers, self._stages[0])

    def _block_bytes(self, workers: int) -> int:
        return self._scratch_start + workers * self._scratch_bytes + launch.counter_bytes(self._task_count, workers)

    def _locate(self, view: View) -> tuple[int, int]:
        """The position of a view's array among the block and the call's arrays, and its offset there."""
        (role, number), program = view.buffer, self._program
        if role == "temporary":
            return launch.BLOCK, self._temporary_starts[number] + view.offset
        first = {"input": 0, "constant": program.inputs, "output": program.inputs + len(program.constants)}[role]
        return launch.BLOCK + 1 + first + number, view.offset

    def _record(self, task: Task) -> list[int]:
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
            else:
                slots.append(plain_slot(annotation, value, element))
        self._scratch_bytes = max(self._scratch_bytes, used)
        return launch.task_record(kernel_address(task), task.items, slots, pointers)

    def _placed(self, step: NumpyStep) -> _NumpyStage:
        return _NumpyStage(step.function, [(view, *self._locate(view)) for view in step.views])

    def _launch(self, records: list[Any]) -> np.ndarray:
        return np.array(launch.launch_table(records, self._scratch_start, self._scratch_bytes), np.int64)

    def run(self, arrays: Sequence[np.ndarray | None], thread_limit: int | None) -> None:
        """`arrays` are the inputs, the constants and the outputs, which overlap none of the others."""
        if self._run_at_once is not None:
            self._run_at_once(memory.scratch(self._least_bytes), *arrays)
            return
        on_main_thread = threads.is_main_thread()
        workers, drive = threads.team(self._useful_workers, thread_limit, on_main_thread)
        block = memory.scratch(self._block_bytes(workers), workers)
        kept = memory.withhold()  # a signal handler or a finaliser may make a call of its own meanwhile
        for stage in self._stages:
            if type(stage) is _NumpyStage:
                stage.run(block, *arrays)
            else:
                drive(on_main_thread, workers, stage, block, *arrays)
        memory.restore(kept)
