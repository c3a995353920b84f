"""Runs an optimised graph on inputs of any size, and keeps its schedules and its latest bound shapes."""

import itertools
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from ..._backends.cache import Cache
from ..._codegen.collector import paused_collector
from ..._operations import options
from ..._operations.dtypes import native
from ..._runtime import memory
from ..._runtime.sizes import Recording
from ..nodes import Graph
from ..weights import Weights
from . import bands
from .binding import Binder, Bound
from .calls import reader
from .scheduler import Schedule

_MOST_SCHEDULES = 16


class Shared:
    """What all the traces of one network share."""

    def __init__(self) -> None:
        self.weights, self.programs, self.arenas = Weights(), Cache(4), memory.Arenas()


def _dense(array: np.ndarray) -> np.ndarray:
    flags = array.flags
    is_dense = flags.c_contiguous and flags.aligned and array.dtype.isnative
    return array if is_dense else array.astype(native(array.dtype), "C")


class Runner:
    """Its methods take the `values` of the registers of the trace's ledger, among which are the graph's sizes."""

    def __init__(self, graph: Graph, inputs: int, shared: Shared) -> None:
        self._graph, self._inputs, self._shared, self._options = graph, inputs, shared, options.current.get()
        self.sizes = graph.sizes()
        self._registers = [number.register for number in self.sizes]
        self._sizes_of = reader(self._registers)
        self._binders: list[Binder] = []  # the latest first
        self._bound = Cache(1 / 2)

    def _schedule(self, sizes: Sequence[Any]) -> Schedule:
        return Schedule(self._graph.resized(dict(zip(self._registers, sizes, strict=True))), self._shared.weights)

    def _for_any_size(self, sizes: tuple[int, ...]) -> tuple[Binder, np.ndarray]:
        """A schedule is recorded anew where a guard fails, as when an axis of size 1 turns a copy into a view."""
        for binder in self._binders:
            if (image := binder.tape.replay(sizes)) is not None:
                return binder, image
        recording = Recording()
        recorded = [size if size > 1 else int(size) for size in map(recording.input, sizes)]
        binder = Binder(self._schedule(recorded), recording, self._inputs)
        self._binders = [binder, *self._binders[: _MOST_SCHEDULES - 1]]
        return binder, binder.tape.image

    def binder_for(self, values: Sequence[Any]) -> tuple[Binder, np.ndarray]:
        """The schedule for this shape, and the image of its sizes. Bands are cut for the one shape."""
        binder, image = self._for_any_size(sizes := self._sizes_of(values))
        if binder.largest_buffer(image) > bands.LARGE_BYTES and bands.cut(schedule := self._schedule(sizes)):
            banded = Binder(schedule, Recording(), self._inputs)
            if banded.arena_bytes(banded.tape.image) < bands.MOST_OF_THE_MEMORY * binder.arena_bytes(image):
                return banded, banded.tape.image
        return binder, image

    def _bound_for(self, values: Sequence[Any]) -> Bound:
        if (bound := self._bound.get(sizes := self._sizes_of(values))) is None:
            with paused_collector():
                binder, image = self.binder_for(values)
                self._bound.put(sizes, bound := binder.bound(image, self._shared.programs))
        return bound

    def outputs_for(
        self, arrays: Sequence[np.ndarray], values: Sequence[Any], variables: np.ndarray
    ) -> list[np.ndarray]:
        bound, arenas = self._bound_for(values), self._shared.arenas
        arena, outputs = arenas.take(bound.arena_bytes), bound.new_outputs()
        bound.run(arena, variables, [*map(_dense, arrays), *outputs], self._options.threads)
        arenas.keep(arena)
        return outputs

    def time_steps(
        self, binder: Binder, image: np.ndarray, arrays: Sequence[np.ndarray], variables: np.ndarray, rounds: int
    ) -> list[float]:
        """The median time of each step in seconds. The steps run in order, each as a launch of its own."""
        if not (steps := binder.each_step(image, self._shared.programs)):
            return []
        arena = self._shared.arenas.take(binder.arena_bytes(image))
        given = [*map(_dense, arrays), *steps[0].new_outputs()]
        seconds = np.zeros((rounds + 1, len(steps)))
        for times, (number, step) in itertools.product(seconds, enumerate(steps)):
            start = time.perf_counter()
            step.run(arena, variables, given, self._options.threads)
            times[number] = time.perf_counter() - start
        return np.median(seconds[1:], axis=0).tolist()
