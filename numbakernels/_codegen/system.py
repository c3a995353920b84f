"""What the workers need from the CPU, the operating system and the interpreter: atomics, a clock, locks and the GIL."""

import sys
import time
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types

from .code import I32, I64, Code, Value
from .numba_internals import GET_THREAD_COUNT, SET_THREAD_COUNT, stack_slots
from .primitive import primitive

_VOID = ir.VoidType()


@primitive(types.int64)
def fetch_and_add(code: Code, counter: Value, amount: Value) -> Value:
    """Whoever reads the new count also sees what this thread wrote before."""
    return code.builder.atomic_rmw("add", counter, amount, "release")


@primitive(types.int64)
def read_shared(code: Code, slot: Value) -> Value:
    return code.builder.load_atomic(slot, "acquire", 8, typ=I64)


@primitive(types.boolean)
def compare_and_swap(code: Code, slot: Value, expected: Value, new: Value) -> Value:
    """Returns whether the slot held what was expected, and so holds the new value now."""
    return code.builder.extract_value(code.builder.cmpxchg(slot, expected, new, "acq_rel", "acquire"), 1)


@primitive(types.int64)
def microseconds(code: Code) -> Value:
    """Reads a monotonic clock."""
    if sys.platform == "win32":
        return code.times(code.call("GetTickCount64", I64), 1000)
    reading = stack_slots(code.builder, I64, size=2)
    code.call("clock_gettime", I32, I32(time.CLOCK_MONOTONIC), reading)
    return code.plus(code.times(code.read(reading), 1_000_000), code.builder.udiv(code.read(reading, 1), I64(1000)))


def _c_function(name: str, returns: ir.Type) -> Callable[..., Any]:
    """A primitive that calls this C function. Its arguments and its result are all int64, pointers too."""

    def emit(code: Code, *args: Value) -> Value:
        result = code.call(name, returns, *args)
        return I64(0) if returns is _VOID else code.builder.sext(result, I64)

    return primitive(types.int64)(emit)


set_bytes = _c_function("memset", I64)
yield_core = _c_function("SwitchToThread" if sys.platform == "win32" else "sched_yield", I32)

# CPython's stable interface.
release_gil = _c_function("PyEval_SaveThread", I64)  # gives the thread's state, which `acquire_gil` takes
acquire_gil = _c_function("PyEval_RestoreThread", _VOID)
run_signal_handlers = _c_function("PyErr_CheckSignals", I32)  # gives -1 if one of them raised
unbox_integer = _c_function("PyLong_AsLongLong", I64)
box_integer = _c_function("PyLong_FromLongLong", I64)
thread_id = _c_function("PyThread_get_thread_ident", I32 if sys.platform == "win32" else I64)
new_lock = _c_function("PyThread_allocate_lock", I64)
acquire_lock = _c_function("PyThread_acquire_lock", I32)
release_lock = _c_function("PyThread_release_lock", _VOID)

# How many of Numba's threads this thread's `prange` uses. The public functions would bake in an address.
prange_threads = _c_function(GET_THREAD_COUNT, I64)
set_prange_threads = _c_function(SET_THREAD_COUNT, _VOID)
