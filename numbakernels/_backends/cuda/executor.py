"""Runs a Program on the GPU, by queueing its steps on the current stream.

Queueing the steps often takes the host longer than the GPU needs to run them. But memory pools give a loop the same
addresses again and again. So for addresses that keep coming, each run of our own kernels becomes a CUDA graph, which is
cheaper to launch than a single kernel.
"""

import itertools
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np

from ..._operations.geometry import round_up
from ..._runtime.lazy import lazy
from ..._runtime.program import NumpyStep, Program, Result
from ..._runtime.view import View
from .device import device
from .libraries import allocator
from .steps import Launch, Product

Addresses = tuple[int, ...]  # of a call's inputs, its output, its constants and its scratch, and then 0
Recording = list[Callable[[], object]]  # each call queues some steps
_ALIGNMENT = 256  # bytes, as cuBLAS likes them
_SCRATCH, _NOWHERE = -2, -1  # the last two of a call's addresses
_RUNS_BEFORE_RECORDING = 2  # since recording takes as long as several runs
_MOST_RECORDINGS, _MOST_COUNTED = 128, 512  # sets of addresses. All the equal layers of a network share one Program.


def _queuer(step: Launch | Product | NumpyStep) -> Callable[..., object]:
    """A function that queues the step, given the address of each of its views."""
    if isinstance(step, NumpyStep):
        return lambda *addresses: step.function(*map(device.array_at, addresses, step.views))
    return device.launcher(step) if isinstance(step, Launch) else device.multiplier(step)


class DeviceProgram:
    """A Program for one GPU, whose results are of the same library as `like`. It is compiled when it first runs."""

    def __init__(self, program: Program, like: Any) -> None:
        self.program, self.nbytes = program, program.nbytes
        self._starts = [0, *itertools.accumulate(round_up(size, _ALIGNMENT) for size in program.temporaries)]
        self._makers = [(f"GPU {device.current_gpu()} {key!r}", maker) for key, maker in program.constants]
        self.new_result = allocator(like, program.outputs[0])
        scratch = Result((self._starts[-1],), np.dtype(np.uint8))
        self._new_scratch = allocator(like, scratch) if self._starts[-1] else lambda: (None, 0)
        self._places = [list(map(self._place, step.views)) for step in program.steps]
        self._runs: dict[Addresses, int] = {}
        self._recordings: dict[Addresses, Recording] = {}

    def _place(self, view: View | None) -> tuple[int, int]:
        """The position of its buffer among a call's addresses, and its offset there."""
        if view is None:
            return _NOWHERE, 0
        (role, number), program = view.buffer, self.program
        if role == "temporary":
            return _SCRATCH, self._starts[number] + view.offset
        first = {"input": 0, "output": program.inputs, "constant": program.inputs + 1}[role]
        return first + number, view.offset

    @lazy
    def _queuers(self) -> list[Callable[..., object]]:
        return list(map(_queuer, self.program.steps))

    def run(self, given: list[int], constants: dict[Hashable, Any]) -> None:
        """`given` holds the addresses of the inputs and then of the output.

        The temporaries go back to the memory pool at once. That is safe, since the pool reuses them in stream order.
        """
        addresses = given.copy()
        for key, maker in self._makers:
            if (constant := constants.get(key)) is None:
                # If another thread got there first, its array is in use and must stay.
                constant = constants.setdefault(key, _made(maker, given[:-1], constants))
            addresses.append(device.address_of(constant))
        _scratch, scratch = self._new_scratch()
        everything = *addresses, scratch, 0
        # If the caller is capturing a graph of their own, ours can be neither launched nor made.
        recording = None if device.is_capturing() else self._recordings.get(everything) or self._record(everything)
        if recording:
            for queue in recording:
                queue()
        else:
            for queuer, own in zip(self._queuers, self._addresses_of_steps(everything), strict=True):
                queuer(*own)

    def _addresses_of_steps(self, addresses: Addresses) -> list[list[int]]:
        return [[addresses[position] + offset for position, offset in places] for places in self._places]

    def _record(self, addresses: Addresses) -> Recording | None:
        """Counts a run, and makes a recording once these addresses have come often enough.

        No recording is ever dropped. A loop with too many addresses would otherwise make new ones all the time.
        """
        if len(self._runs) >= _MOST_COUNTED:
            self._runs.clear()
        self._runs[addresses] = runs = self._runs.get(addresses, 0) + 1
        if runs <= _RUNS_BEFORE_RECORDING or len(self._recordings) >= _MOST_RECORDINGS:
            return None
        recording: Recording = []
        steps = zip(self.program.steps, self._addresses_of_steps(addresses), strict=True)
        for are_launches, group in itertools.groupby(steps, lambda pair: isinstance(pair[0], Launch)):
            if are_launches:
                recording.append(device.Graph(list(group)))
            else:
                recording += [partial(_queuer(step), *own) for step, own in group]
        self._recordings[addresses] = recording
        return recording


def _made(maker: Program, inputs: list[int], constants: dict[Hashable, Any]) -> Any:
    def write(y: Any) -> None:
        DeviceProgram(maker, y).run([*inputs, device.address_of(y)], constants)

    shape, dtype, _ = maker.outputs[0]
    return device.lasting(shape, dtype, write)
