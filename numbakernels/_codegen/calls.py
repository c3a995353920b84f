"""Calls between separately compiled functions and into the interpreter, and the counters that share out work."""

import sys
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types

from .code import I8, I32, I64, Code, Value
from .numba_internals import declare_function
from .primitive import define, primitive
from .types import TABLE

_OPAQUE = I8.as_pointer()


def call_pointer(builder: ir.IRBuilder, address: Value, returns: ir.Type, args: Sequence[Value]) -> Value:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(builder.inttoptr(address, signature.as_pointer()), args)


def call_symbol(builder: ir.IRBuilder, symbol: str, returns: ir.Type, args: Sequence[Value]) -> Value:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(declare_function(builder.module, signature, symbol), args)


def call_address(address: int, *args: Any) -> None:
    """Call a compiled function that returns nothing. For kernels only."""
    raise NotImplementedError


define(
    call_address, lambda *_: types.none, lambda _, builder, __, args: call_pointer(builder, args[0], _OPAQUE, args[1:])
)


@primitive(TABLE)
def table_at(code: Code, address: Value) -> Value:
    return code.builder.inttoptr(address, I64.as_pointer())


@primitive(types.int64)
def fetch_and_add(code: Code, counter: Value, amount: Value) -> Value:
    """Whoever reads the new count also sees what this thread wrote before."""
    return code.builder.atomic_rmw("add", counter, amount, "release")


@primitive(types.int64)
def read_counter(code: Code, counter: Value) -> Value:
    return code.builder.load_atomic(counter, "acquire", 8, typ=I64)


@primitive()
def yield_core(code: Code) -> None:
    code.call("SwitchToThread" if sys.platform == "win32" else "sched_yield", I32)


# CPython's stable interface. Objects travel as their addresses.


@primitive(types.int64)
def release_gil(code: Code) -> Value:
    """Returns the thread's state."""
    return code.builder.ptrtoint(code.call("PyEval_SaveThread", _OPAQUE), I64)


@primitive()
def acquire_gil(code: Code, state: Value) -> None:
    code.call("PyEval_RestoreThread", ir.VoidType(), code.builder.inttoptr(state, _OPAQUE))


@primitive(types.int64)
def unbox_integer(code: Code, number: Value) -> Value:
    return code.call("PyLong_AsLongLong", I64, code.builder.inttoptr(number, _OPAQUE))


@primitive(types.int64)
def box_integer(code: Code, number: Value) -> Value:
    return code.builder.ptrtoint(code.call("PyLong_FromLongLong", _OPAQUE, number), I64)
