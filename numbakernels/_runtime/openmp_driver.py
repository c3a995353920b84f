"""Runs a launch on the OpenMP threads of another library, such as PyTorch.

Those threads spin for a while after each of that library's calls. Threads of our own would have to fight them for the
cores. The two functions that start and end a parallel region are GNU's, and LLVM's and Intel's runtimes have them too.
"""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numba

from .._codegen.builtin import builtin
from .._codegen.calls import call_address, table_at
from .._codegen.system import unbox_integer
from .._codegen.units import Unit
from .launch import begin, join, state_of, work
from .watch import return_to_python

_START, _END, _MEMBER = range(3)  # the functions whose addresses the driver has


def _member(arguments: int) -> None:
    join(arguments)


def drive_in_openmp(owner: int, arguments: int, count: int) -> int:
    functions = table_at(unbox_integer(owner))
    call_address(functions[_START], functions[_MEMBER], arguments, begin(arguments))
    work(arguments, 0)
    call_address(functions[_END])
    return return_to_python(state_of(arguments))


@functools.cache
def driver(path: str) -> Callable[..., Any] | None:
    """The driver for the OpenMP runtime that this loaded library links to, or None if it has none."""
    library = ctypes.CDLL(path)
    if not hasattr(library, "GOMP_parallel_start"):
        return None
    start, end = (
        ctypes.cast(each, ctypes.c_void_p) for each in (library.GOMP_parallel_start, library.GOMP_parallel_end)
    )
    functions = (ctypes.c_void_p * 3)(start, end, Unit(_member, numba.none(numba.int64)).address())
    _tables.append(functions)
    return builtin(drive_in_openmp, ctypes.addressof(functions))


_tables: list[Any] = []  # a driver holds only the address of its own
