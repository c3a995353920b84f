"""The one `prange` driver, and the thread pool that stands in where Numba's threads are unsafe."""

import contextlib
import ctypes
import functools
import os
import struct
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numba
from numba import types

from .._codegen.calls import call_address, fetch_and_add, table_at
from .._codegen.jit import compile_once, kernel
from .._codegen.numba_internals import WITH_ALLOCATOR, start_allocator
from . import memory
from .lazy import lazy

MAX_THREADS = 1024
# A launch's control block holds this header, each worker's counter on lines of its own, and the job.
_TASK, _ITEMS, _WORKERS, _SCRATCH, _SCRATCH_BYTES, _STATUS = range(6)
_COUNTER_SLOTS = 16
_COUNTER_BYTES = 8 * _COUNTER_SLOTS
_HEADER = struct.Struct(f"5Q{_COUNTER_BYTES - 40}x")
_TEAM_LIMIT: int = numba.config.NUMBA_NUM_THREADS
_PF_FORKNOEXEC = 0x40


@kernel
def work(address: int, worker: int) -> int:
    """Run this worker's share of the items, then help the others with theirs.

    Shares are contiguous, so a task can reuse what it left in scratch for the previous item.
    """
    control = table_at(address)
    items, workers, previous, status = control[_ITEMS], control[_WORKERS], -1, 0
    scratch = control[_SCRATCH] + worker * control[_SCRATCH_BYTES]
    job = address + _COUNTER_BYTES * (workers + 1)
    for turn in range(workers):
        owner = (worker + turn) % workers
        first, stop = items * owner // workers, items * (owner + 1) // workers
        while True:
            item = first + fetch_and_add(control + (owner + 1) * _COUNTER_SLOTS, 1)
            if item >= stop:
                break
            status += call_address(control[_TASK], job, item, previous, scratch)
            previous = item
    return fetch_and_add(control + _STATUS, status) + status


def work_in_parallel(address: int, workers: int) -> int:
    for worker in numba.prange(workers):
        work(address, numba.int64(worker))
    return fetch_and_add(table_at(address) + _STATUS, 0)


def _callable(function: Callable[..., int], **options: Any) -> Callable[[int, int], int]:
    """ctypes releases the GIL around the call."""
    _, address = compile_once(function, types.int64(types.int64, types.int64), **options)
    return ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)(address)


@functools.cache
def _serial_driver() -> Callable[[int, int], int]:
    return _callable(work)


@functools.cache
def _parallel_driver() -> Callable[[int, int], int]:
    start_allocator()
    return _callable(work_in_parallel, parallel=True, **WITH_ALLOCATOR)


def _layer() -> str | None:
    try:
        return numba.threading_layer()
    except ValueError:
        return None


def _may_be_forked() -> bool:
    """Whether threads could have been started before this import, by the parent of a fork."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        if int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]) & _PF_FORKNOEXEC:
            return True
    return _layer() is not None


class _Process:
    def __init__(self, forked: bool) -> None:
        self.forked = forked
        self.pool = ThreadPoolExecutor(MAX_THREADS, "numbakernels")  # starts threads on demand

    @lazy
    def prange_is_safe(self) -> bool:
        """GNU OpenMP kills a forked child, and the workqueue layer aborts on concurrent launches."""
        if self.forked:
            return False
        with contextlib.suppress(ValueError):  # the layer that the user asked for is missing
            numba.get_num_threads()
        return _layer() in ("omp", "tbb")


_process = _Process(_may_be_forked())


def _after_fork() -> None:
    global _process
    _process = _Process(forked=True)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def default_threads() -> int:
    """Numba's thread count, without starting its threads."""
    return numba.get_num_threads() if _layer() else _TEAM_LIMIT


def compile_drivers() -> None:
    _serial_driver()
    if _process.prange_is_safe:
        _parallel_driver()


def _run_in_pool(address: int, workers: int, owners: object) -> int:
    def help_out(worker: int, _: object) -> int:  # holds the memory if the caller is interrupted
        return driver(address, worker)

    driver = _serial_driver()
    helpers: list[Future] = []
    with contextlib.suppress(RuntimeError):  # no more threads: the caller does their shares
        helpers.extend(_process.pool.submit(help_out, worker, owners) for worker in range(1, workers))
    return max([driver(address, 0), *(helper.result() for helper in helpers if not helper.cancel())])


def launch(
    task: int, job: bytes, items: int, threads: int | None, useful: int, scratch_bytes: int, owners: object
) -> int:
    """Run `task(job, item, previous item, scratch)` for every item, and sum what it returns."""
    in_team = useful > 1 and threads != 1 and _process.prange_is_safe
    if threads is None:  # `prange` itself heeds a lower count that the user has set
        threads = _TEAM_LIMIT if in_team else default_threads() if useful > 1 else 1
    elif in_team:
        in_team = threads <= numba.get_num_threads()
    workers = min(useful, threads)
    control_bytes = (workers + 1) * _COUNTER_BYTES + len(job)
    scratch = memory.borrow(workers * scratch_bytes + control_bytes)
    header = _HEADER.pack(task, items, workers, scratch.start, scratch_bytes)
    offset = workers * scratch_bytes
    scratch.memory[offset : offset + control_bytes] = header + bytes(workers * _COUNTER_BYTES) + job
    if workers == 1:
        status = _serial_driver()(scratch.start + offset, 0)
    elif in_team:
        status = _parallel_driver()(scratch.start + offset, workers)
    else:
        status = _run_in_pool(scratch.start + offset, workers, (scratch, owners))
    memory.give_back(scratch, workers)
    return status
