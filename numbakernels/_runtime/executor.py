"""Runs a Program on the host, once it is laid out and bound to a shape."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any, cast

import numpy as np

from . import launch, memory, threads
from .layout import Launch, Layout, Place, PlacedStep, Stages
from .program import Program
from .view import Buffer, View


def array_at(address: int, view: View, owner: np.ndarray) -> np.ndarray:
    interface = {"data": (address, False), "typestr": view.dtype.str, "shape": view.shape, "strides": view.strides}
    return np.asarray(SimpleNamespace(__array_interface__=interface | {"version": 3}, owner=owner))


def _viewed(place: Place, image: np.ndarray, arrays: Sequence[Any]) -> np.ndarray:
    """NumPy views a dense array ten times as fast as it does a bare address."""
    numbers, offset = list(map(image.item, place.shape_and_strides)), sum(map(image.item, place.offsets))
    array, shape, strides = arrays[place.array], numbers[: len(numbers) // 2], numbers[len(numbers) // 2 :]
    if array.flags.c_contiguous and 0 not in shape:
        return np.ndarray(shape, place.dtype, array, offset, strides)
    view = View(Buffer("input", place.array), place.dtype, tuple(shape), tuple(strides))
    return array_at(memory.address(array) + offset, view, array)


@np.errstate(all="ignore")
def _run_in_numpy(step: PlacedStep, image: np.ndarray, *arrays: Any) -> None:
    step.function(*[_viewed(place, image, arrays) for place in step.places])


class Executable:
    """Stages, with the image that holds the sizes of one shape. Threads may share one."""

    __slots__ = (
        "_brief_bytes", "_brief_table", "_scratch_bytes", "_scratch_start",
        "image", "layout", "shape", "size", "strides",
    )  # fmt: skip

    def __init__(self, layout: Stages, image: np.ndarray) -> None:
        """This runs for each new shape, so it makes few objects, which the garbage collector would have to visit."""
        figures, middle = image[layout.figures].tolist(), 3 + layout.ndim
        self.layout, self.image = layout, image
        self._scratch_start, self._scratch_bytes, self.size = figures[:3]
        self.shape, self.strides = tuple(figures[3:middle]), tuple(figures[middle:])  # of the result
        self._brief_table = image[cast(Launch, layout.stages[0]).start :] if layout.drive_briefly else None
        self._brief_bytes = self.block_bytes(1)

    @classmethod
    def of(cls, program: Program) -> "Executable":
        """For a Program without recorded sizes."""
        layout = Layout(program)
        return cls(layout, layout.tape.image)

    def block_bytes(self, workers: int) -> int:
        counter_bytes = launch.counter_bytes(self.layout.most_tasks, workers)
        return self._scratch_start + workers * self._scratch_bytes + counter_bytes

    def run(self, arrays: Sequence[np.ndarray | None], thread_limit: int | None) -> None:
        """`arrays` are the inputs, the constants and the outputs, which overlap none of the others."""
        if self._brief_table is not None:
            self.layout.drive_briefly(self._brief_table, memory.scratch(self._brief_bytes), *arrays)
            return
        on_main_thread = threads.is_main_thread()
        workers, drive = threads.team(self.layout.useful_workers, thread_limit, on_main_thread)
        block = memory.scratch(self.block_bytes(workers), workers)
        kept = memory.withhold()  # a signal handler or a finaliser may make a call of its own meanwhile
        for stage in self.layout.stages:
            if isinstance(stage, PlacedStep):
                _run_in_numpy(stage, self.image, block, *arrays)
            else:
                drive(on_main_thread, workers, self.image[stage.start :], block, *arrays)
        memory.restore(kept)
