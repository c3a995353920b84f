"""The one `prange` driver, and the thread pool that stands in where Numba's threads are unsafe."""

import contextlib
import functools
import os
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numba

from .._codegen.builtin import builtin
from .._codegen.numba_internals import WITH_ALLOCATOR, start_allocator
from .launch import work_address, work_as_one, work_as_team
from .lazy import lazy

Driver = Callable[..., Any]  # of (0, workers, launch, block, *arrays)
MAX_THREADS = 1024
_TEAM_LIMIT: int = numba.config.NUMBA_NUM_THREADS
_PF_FORKNOEXEC = 0x40


@functools.cache
def serial_driver() -> Driver:
    return builtin(work_as_one)


@functools.cache
def _prange_driver() -> Driver:
    start_allocator()
    return builtin(work_as_team, parallel=True, **WITH_ALLOCATOR)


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
    work_address()
    serial_driver()
    if _process.prange_is_safe:
        _prange_driver()


def _help_out(turn: Future, drive: Driver, *arguments: Any) -> None:
    if turn.set_running_or_notify_cancel():
        try:
            drive(*arguments)
        finally:
            turn.set_result(None)


def _pool_driver(_: int, workers: int, *arguments: Any) -> None:
    """Each helper holds the arguments, so their memory outlives a caller that is interrupted.

    The turns are futures of our own, since `submit` can queue its work and then fail, giving nothing to cancel.
    """
    drive, turns = serial_driver(), [Future[None]() for _ in range(1, workers)]
    with contextlib.suppress(RuntimeError):  # no more threads: the caller does their shares
        for worker, turn in enumerate(turns, 1):
            _process.pool.submit(_help_out, turn, drive, worker, workers, *arguments)
    drive(0, workers, *arguments)
    for turn in turns:
        if not turn.cancel():
            turn.result()


def team(useful: int, limit: int | None) -> tuple[int, Driver]:
    """How many workers to use for a launch that could occupy so many, and what drives them."""
    if useful == 1 or limit == 1:
        return 1, serial_driver()
    in_prange = _process.prange_is_safe and (limit is None or limit <= numba.get_num_threads())
    if limit is None:  # `prange` itself heeds a lower count that the user has set
        limit = _TEAM_LIMIT if in_prange else default_threads()
    workers = min(useful, limit)
    return workers, serial_driver() if workers == 1 else _prange_driver() if in_prange else _pool_driver
