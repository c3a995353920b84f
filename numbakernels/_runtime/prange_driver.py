"""Runs a launch on Numba's threads through `prange`, and decides whether those threads are safe to use."""

import ctypes
import functools
import importlib.metadata
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba

from .._codegen import interrupts, numba_internals
from .._codegen.builtin import builtin
from .._codegen.system import prange_threads, set_prange_threads
from .launch import begin, state_of, work
from .watch import return_to_python

_TBB_LIBRARIES = "libtbb.so.12", "tbb12.dll"


def drive_in_prange(_: int, arguments: int, count: int) -> int:
    workers, allowed = begin(arguments), prange_threads()
    set_prange_threads(workers)  # or all of them would be woken
    for worker in numba.prange(workers):
        work(arguments, numba.int64(worker))
    set_prange_threads(allowed)
    return return_to_python(state_of(arguments))


@functools.cache
def driver() -> Callable[..., Any]:
    with interrupts.held():
        numba_internals.declare_allocator()
    return builtin(drive_in_prange, has_prange=True)


def started_layer() -> str | None:
    try:
        return numba.threading_layer()
    except ValueError:
        return None


def _chosen_layer() -> str:
    name = str(numba.config.THREADING_LAYER).lower()
    return numba.config.THREADING_LAYER_PRIORITY[0] if name == "default" else name


def _load_tbb() -> bool:
    """Intel's wheel puts its library where the loader does not look."""
    with suppress(importlib.metadata.PackageNotFoundError, OSError):
        for file in importlib.metadata.files("tbb") or ():
            if file.name in _TBB_LIBRARIES:
                ctypes.CDLL(str(file.locate()))
    return numba_internals.can_use_tbb()


def _start_layer() -> None:
    """Starts Numba's threads. Its OpenMP layer changes a thread count that PyTorch shares, so that is restored."""
    torch = sys.modules.get("torch")
    count = torch and torch.get_num_threads()
    with suppress(ValueError):  # the layer that the user asked for is missing
        numba_internals.start_threads()
    if torch and torch.get_num_threads() != count:
        torch.set_num_threads(count)


@interrupts.held()
def prepare() -> bool:
    """Starts Numba's threads if its threading layer is safe, and returns whether they can be used.

    TBB is safe. OpenMP is used only if the user chose or started it: GNU's spins on NumPy's cores, and breaks every
    later fork. The workqueue layer aborts on concurrent launches, the user's own included.
    """
    chosen = _chosen_layer()
    if started_layer() is None and chosen != "workqueue" and (chosen == "omp" or _load_tbb()):
        _start_layer()
    return started_layer() in ("tbb", "omp")
