"""A kernel bound to its job, ready to run on arrays."""

import struct
from collections.abc import Callable
from typing import Any

import numpy as np

from .._codegen.cpu import LINE_BYTES
from .._codegen.jit import entry_point
from .._codegen.job import JobType
from .._codegen.types import Element
from . import memory, threads
from .lazy import lazy

_CYCLES_PER_WORKER = 20_000  # less work than this does not pay for waking a thread
_ARRAYS = struct.Struct("6Q")


class Task:
    """`kernel(job, item, previous, scratch)` over `items`, with `scratch` bytes for each worker.

    `cycles` is the estimated work. `fields` fill the job class that the kernel's annotation names.
    """

    def __init__(
        self, kernel: Callable[..., int], element: Element, items: int, scratch: int, cycles: float, **fields: Any
    ) -> None:
        self.kernel, self.items, self.fields = kernel, items, fields
        self.job_type = JobType(kernel.__annotations__["job"], element, fields)
        self.scratch_bytes = -(-scratch // LINE_BYTES) * LINE_BYTES
        self.useful_workers = max(1, min(items, int(cycles // _CYCLES_PER_WORKER)))
        self._slots = self.job_type.pack(fields)

    @lazy
    def address(self) -> int:
        return entry_point(self.kernel, self.job_type.element, **self.job_type.constants)

    def __call__(
        self,
        thread_count: int | None,
        x: np.ndarray,
        y: np.ndarray,
        weights: np.ndarray | None = None,
        bias: np.ndarray | None = None,
        residual: np.ndarray | None = None,
        indices: np.ndarray | None = None,
    ) -> int:
        """The arrays must be dense, aligned, and of the shapes and types that the job describes."""
        arrays = x, y, weights, bias, residual, indices
        job = _ARRAYS.pack(*[0 if array is None else memory.address(array) for array in arrays]) + self._slots
        return threads.launch(
            self.address, job, self.items, thread_count, self.useful_workers, self.scratch_bytes, (self, arrays)
        )
