"""Simulates many cores on one: each item is timed alone, and the times are scheduled as the executor would.

It leaves out the memory bandwidth that real cores share, the call's Python, and the launch.
"""

import copy
import ctypes
import dataclasses
import functools
import heapq
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import numpy as np

import numbakernels as nk
from numbakernels._codegen.job import Job, pointee, slots_of
from numbakernels._runtime import memory
from numbakernels._runtime.executor import Executable
from numbakernels._runtime.layout import Load, kernel_address, plain_slot
from numbakernels._runtime.program import Program, Scratch, Task, Watch
from numbakernels._runtime.sizes import Size
from numbakernels._runtime.tables import Lattice, offsets
from numbakernels._runtime.view import Buffer, View
from numbakernels._runtime.watch import WATCH_SLOTS

from .timing import Row
from .tracked.workloads import LAYERS, LAYOUTS, TRAINED_LAYERS, in_layout

WORKERS = 8, 16, 64
LEAST_SECONDS = 3e-4  # on one worker
_ROUNDS = 15
_Kernel = ctypes.PYFUNCTYPE(None, *[ctypes.c_int64] * 3)


def bound_program(executable: Executable) -> Program:
    """Its Program, with the shape's own number for each recorded size."""

    def bound(value: Any) -> Any:
        if isinstance(value, Job):
            job = copy.copy(value)
            vars(job).update({name: bound(field) for name, field in vars(value).items()})
            return job
        if isinstance(value, Lattice):
            return offsets(*bound(value.axes))
        if isinstance(value, np.ndarray) and value.dtype == object:
            return np.array(bound(tuple(value)), np.int64)
        if isinstance(value, tuple):
            return getattr(value, "_make", tuple)(map(bound, value))
        return executable.image.item(value.register) if type(value) is Size else value

    program = executable.layout.program
    return dataclasses.replace(program, steps=bound(program.steps), temporaries=bound(program.temporaries))


def _zeros(size: int) -> np.ndarray:
    array = memory.aligned((size,), np.dtype(np.uint8))
    array.fill(0)
    return array


def _time_items(kernel: Callable[..., None], job: int, items: int, afresh: bool) -> np.ndarray:
    now, stamps = time.perf_counter, [time.perf_counter()]
    for item in range(items):
        kernel(job, item, -1 if afresh else item - 1)
        stamps.append(now())
    return np.diff(stamps)


@functools.cache
def _timing_overhead() -> float:
    """Of an item that does nothing."""
    return _time_items(_Kernel(("Py_IsInitialized", ctypes.pythonapi)), 0, 10_000, False).min()


class _Timer:
    """Runs one task's items on this thread."""

    def __init__(self, task: Task, buffers: dict[Buffer, np.ndarray]) -> None:
        self._items, self._owned, slots = task.items, [], []
        for annotation, value in slots_of(task.job):
            if isinstance(value, Scratch):
                value = _zeros(value.elements * pointee(annotation, task.job.element).itemsize)
            elif isinstance(value, Watch):
                value = _zeros(8 * WATCH_SLOTS)
            elif isinstance(value, View):
                value = memory.address(buffers[value.buffer]) + value.offset
            self._owned.append(value)
            slots.append(plain_slot(annotation, value, task.job.element))
        self._job = np.array(slots)
        self._kernel, self._condition = _Kernel(kernel_address(task)), None
        if task.condition:
            self._condition = buffers[task.condition.buffer][task.condition.offset :].view(np.int64)

    def seconds(self, afresh: bool) -> np.ndarray:
        """Of each item. `afresh`, it finds nothing in the scratch from the item before, and must redo that."""
        if self._condition is not None and not self._condition[0]:
            return np.zeros(0)
        return _time_items(self._kernel, memory.address(self._job), self._items, afresh) - _timing_overhead()


class _Run(NamedTuple):
    program: Program
    timers: list[_Timer]
    buffers: dict[Buffer, np.ndarray]


def _prepared(call: Callable[[], Any], workers: int) -> _Run:
    """The program that the call runs on so many workers, which must have no NumPy step."""
    with nk.options(threads=workers):
        call()  # compiles and packs
        with mock.patch.object(Executable, "run", autospec=True, side_effect=Executable.run) as run:
            call()
    program, arrays = bound_program(run.call_args.args[0]), run.call_args.args[1]
    counts = {"input": program.inputs, "constant": len(program.constants), "output": len(program.outputs)}
    buffers = dict(zip((Buffer(role, i) for role in counts for i in range(counts[role])), arrays, strict=True))
    buffers |= {Buffer("temporary", i): _zeros(size) for i, size in enumerate(program.temporaries)}
    return _Run(program, [_Timer(task, buffers) for task in program.steps], buffers)


def makespan(following: np.ndarray, afresh: np.ndarray, workers: int) -> float:
    """Each worker runs its own share of the items, and then helps with the following workers' shares."""
    bounds = [len(afresh) * worker // workers for worker in range(workers + 1)]
    shares = [iter(range(*bounds[worker : worker + 2])) for worker in range(workers)]
    clocks, end = [(0.0, worker, None) for worker in range(workers)], 0.0
    while clocks:
        end, worker, previous = heapq.heappop(clocks)
        waiting = (item for turn in range(workers) for item in shares[(worker + turn) % workers])
        if (item := next(waiting, None)) is not None:
            heapq.heappush(clocks, (end + (following if previous == item - 1 else afresh)[item], worker, item))
    return end


def simulated_seconds(call: Callable[[], Any], counts: tuple[int, ...]) -> dict[int, float]:
    """By the number of workers. The programs take turns, and each item counts with its median."""
    runs, seconds = {workers: _prepared(call, workers) for workers in counts}, {}
    times: dict[tuple[_Timer, bool], list[np.ndarray]] = {}
    for _ in range(_ROUNDS):
        for run in runs.values():
            for timer in run.timers:  # fills the caches, as an earlier call would
                timer.seconds(False)
            for afresh in (False, True):
                for timer in run.timers:
                    times.setdefault((timer, afresh), []).append(timer.seconds(afresh))
    for workers, run in runs.items():
        team = min(workers, Load.total(list(map(Load.of, run.program.steps))).useful_workers)
        medians = [[np.median(times[timer, afresh], axis=0) for afresh in (False, True)] for timer in run.timers]
        seconds[workers] = sum(makespan(*pair, team) for pair in medians)
    return seconds


def many_cores() -> Iterator[Row]:
    for layer in [*LAYERS.values(), *TRAINED_LAYERS.values()]:
        x, weight = layer.arrays()
        for layout in LAYOUTS:
            plan, given = nk.ConvPlan(weight, layout=layout, **layer.settings), in_layout(x, layout)
            seconds = simulated_seconds(lambda plan=plan, given=given: plan(given), (1, *WORKERS))
            for workers in WORKERS if seconds[1] >= LEAST_SECONDS else ():
                work = f"simulated on {workers} workers, {layout}" + ", trained layers" * (layer.zeros > 0)
                yield Row(work, layer.label, seconds[workers], "one worker", seconds[1])
