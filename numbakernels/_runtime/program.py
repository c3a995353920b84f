"""Defines a Program, which is steps over numbered buffers, and its Builder. It holds no array of the caller's."""

import math
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .._codegen.job import Job
from .decision import Decision
from .view import Buffer, View

_STEP_BYTES = 5 << 10


class Scratch(NamedTuple):
    """As the value of a job's pointer: room for so many elements, which each worker has to itself.

    It is a size, not a place: two pointers with the same value get a region each.

    It holds whatever an earlier task left. Where spare lanes compute on cells that the kernel never writes, it must be
    `zeroed`: a stale address reads as a subnormal number, which takes an Intel CPU a hundred cycles to multiply, and a
    stale NaN would make Winograd sum its tiles again.
    """

    elements: int
    zeroed: bool = False


class Watch:
    """As the value of a job's table: the launch's record of Ctrl-C, which the kernel passes to `is_interrupted`."""


class Task(NamedTuple):
    """A step that calls `kernel(job, item, previous item)` for each item. `cycles` is the estimated work.

    A pointer of the job holds a View, Scratch, Watch, a table or None. A leaf holds a Variant or None.

    A `condition` is an int64 that an earlier task writes. The task is skipped if that is 0.
    """

    kernel: Callable[..., None]
    job: Job
    items: int
    cycles: float
    condition: View | None = None


class NumpyStep(NamedTuple):
    """A step that calls `function` with an array for each view."""

    function: Callable[..., object]
    views: tuple[View, ...]


class Result(NamedTuple):
    """An output's shape and dtype. A fresh one is dense with its axes in `order`, if there is one."""

    shape: tuple[int, ...]
    dtype: np.dtype
    order: tuple[int, ...] | None = None

    def fresh(self, number: int = 0) -> View:
        order = self.order or range(len(self.shape))
        stored = View.dense(Buffer("output", number), [self.shape[axis] for axis in order], self.dtype)
        return stored.transposed([order.index(axis) for axis in range(len(order))])


@dataclass(frozen=True, eq=False)
class Program:
    steps: tuple[Any, ...]  # Tasks and NumpySteps, or those of another backend
    inputs: int
    constants: tuple[tuple[Hashable, "Program"], ...]  # each made by a program of the same inputs
    outputs: tuple[Result, ...]
    temporaries: tuple[int, ...]  # in bytes
    decision: Decision | None = None
    rivals: int = 1  # programs for the same Operation that are worth timing, this one included

    @property
    def nbytes(self) -> int:
        """About how much memory it takes to keep, with its Operation and its compiled form."""
        return self._own_bytes + sum(maker._own_bytes for _, maker in self.constants)

    @property
    def _own_bytes(self) -> int:
        """This leaves out the constants, since each constant's Program lists all the earlier ones again."""
        values = [value for step in self.steps if isinstance(step, Task) for value in vars(step.job).values()]
        tables = sum(value.nbytes for value in values if isinstance(value, np.ndarray))
        return _STEP_BYTES * (1 + len(self.steps)) + tables


def assign(target: np.ndarray, source: np.ndarray) -> None:
    target[...] = source


class Builder:
    """Collects a Program. One that `keeps_constants` belongs to a plan, whose weights never change.

    Work may be cut into items to suit the number of `workers`, as long as the result keeps its bits.
    """

    def __init__(self, inputs: int, workers: int, keeps_constants: bool = False) -> None:
        self._inputs, self.workers, self._keeps_constants = inputs, workers, keeps_constants
        self._steps: list[Any] = []
        self._temporaries: list[int] = []
        self._spares: list[View] = []
        self._constants: list[tuple[Hashable, Program]] = []
        self._condition: View | None = None

    def step(self, step: Any) -> None:
        self._steps.append(step)

    def task(self, kernel: Callable[..., None], job: Job, items: int, cycles: float) -> None:
        self.step(Task(kernel, job, items, cycles, self._condition))

    @contextmanager
    def only_if(self, condition: View) -> Iterator[None]:
        """Gives a condition to the tasks that are added meanwhile. NumPy steps and a plan's constants have none."""
        self._condition = condition
        yield
        self._condition = None

    def numpy(self, function: Callable[..., object], *views: View) -> None:
        self.step(NumpyStep(function, views))

    def temporary(self, shape: tuple[int, ...], dtype: np.dtype) -> View:
        self._temporaries.append(math.prod(shape) * dtype.itemsize)
        return View.dense(Buffer("temporary", len(self._temporaries) - 1), shape, dtype)

    def spare(self, shape: tuple[int, ...], dtype: np.dtype) -> View:
        """A temporary that is shared by all the operations that ask for this shape and dtype."""
        for view in self._spares:
            if (view.shape, view.dtype) == (shape, dtype):
                return view
        self._spares.append(self.temporary(shape, dtype))
        return self._spares[-1]

    def dense(self, view: View, dtype: np.dtype) -> View:
        """The view itself if it is dense and of this dtype, and else a copy that is."""
        if view.is_dense(dtype):
            return view
        copy = self.temporary(view.shape, dtype)
        self.numpy(assign, copy, view)
        return copy

    def from_weights(
        self, name: Hashable, shape: tuple[int, ...], dtype: np.dtype, write: Callable[["Builder", View], None]
    ) -> View:
        """A dense array that depends on the weights or the bias alone. `write` adds the steps that fill it.

        A plan keeps it for all its programs, by its name, shape and dtype. A plain call makes it each time.
        """
        if not self._keeps_constants:
            target = self.temporary(shape, dtype)
            write(self, target)
            return target
        maker, result = Builder(self._inputs, self.workers), Result(shape, dtype)
        maker._constants = self._constants.copy()
        write(maker, result.fresh())
        self._constants.append(((self._lasting(name), shape, dtype), maker.program(result)))
        return View.dense(Buffer("constant", len(self._constants) - 1), shape, dtype)

    def _lasting(self, name: Hashable) -> Hashable:
        """A name that holds across Programs. A View of another constant has a local number, so its name is used."""
        if isinstance(name, View) and name.buffer.role == "constant":
            return self._constants[name.buffer.number][0], name[1:]
        return tuple(map(self._lasting, name)) if type(name) is tuple else name

    def program(self, *outputs: Result, decision: Decision | None = None, rivals: int = 1) -> Program:
        steps, constants = tuple(self._steps), tuple(self._constants)
        return Program(steps, self._inputs, constants, outputs, tuple(self._temporaries), decision, rivals)
