"""Chooses how many workers a launch gets, and its driver: Numba's `prange`, our own helper threads, or PyTorch's."""

import contextlib
import os
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numba

from .._codegen.numba_internals import started_thread_count
from . import helpers, launch, prange_driver, tape
from .helpers import MAX_THREADS
from .lazy import lazy
from .quota import cpu_quota

Driver = Callable[..., Any]  # of (heeds signals, workers, launch, block, *arrays)
_PF_FORKNOEXEC = 0x40
_borrowed: ContextVar[Driver | None] = ContextVar("numbakernels.borrowed", default=None)


def _may_be_forked() -> bool:
    """Whether threads could have been started before this import, by the parent of a fork."""
    with contextlib.suppress(OSError, ValueError, IndexError):
        if flags := int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]):  # 0 in some sandboxes
            return bool(flags & _PF_FORKNOEXEC)
    return prange_driver.started_layer() is not None


class _Process:
    def __init__(self, forked: bool) -> None:
        self.forked = forked

    @lazy
    def prange_is_safe(self) -> bool:
        return not self.forked and prange_driver.prepare()

    @lazy
    def thread_limit(self) -> int:
        """A count that the user gave overrides the quota. OMP_NUM_THREADS lists one for each level of nesting."""
        if "NUMBA_NUM_THREADS" in os.environ:
            return MAX_THREADS
        count = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        given = int(count) if count.isdecimal() else 0
        return min(given or cpu_quota() or MAX_THREADS, MAX_THREADS)


_process = _Process(_may_be_forked())


def _after_fork() -> None:
    global _process
    _process = _Process(forked=True)
    helpers.forget()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def is_main_thread() -> bool:
    return threading.get_ident() == threading.main_thread().ident


def _numbas_threads() -> int:
    """Numba's thread count, found without starting its threads."""
    return started_thread_count() if prange_driver.started_layer() else numba.config.NUMBA_NUM_THREADS


def default_threads() -> int:
    return min(_numbas_threads(), _process.thread_limit)


def compile_drivers() -> None:
    tape.replayer()
    launch.work_address()
    helpers.driver()
    helpers.serve_address()
    if _process.prange_is_safe:
        prange_driver.driver()


@contextlib.contextmanager
def borrowing(driver: Driver | None) -> Iterator[None]:
    """Runs this thread's launches on another library's threads, except in the child of a fork, which lacks them."""
    token = _borrowed.set(driver)
    try:
        yield
    finally:
        _borrowed.reset(token)


def team(useful: int, limit: int | None, on_main_thread: bool) -> tuple[int, Driver]:
    """The number of workers and the driver, for a launch that could keep `useful` workers busy.

    Only the main thread uses `prange`: before a fork, TBB can stop its threads only if no other thread has used them.
    """
    if useful == 1:
        return 1, helpers.driver()
    workers = min(useful, limit or default_threads())
    if workers > 1 and (driver := _borrowed.get()) and not _process.forked:
        return workers, driver
    if workers > 1 and on_main_thread and (not limit or workers <= _numbas_threads()) and _process.prange_is_safe:
        return workers, prange_driver.driver()
    helpers.hire(workers - 1)
    return workers, helpers.driver()
