"""Lets a kernel use an integer as an address: of a separately compiled function, or of a table of int64."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types

from .code import I8, I64, Code, Value
from .primitive import define, primitive
from .types import TABLE

_OPAQUE = I8.as_pointer()


def call_pointer(builder: ir.IRBuilder, address: Value, returns: ir.Type, args: Sequence[Value]) -> Value:
    signature = ir.FunctionType(returns, [arg.type for arg in args])
    return builder.call(builder.inttoptr(address, signature.as_pointer()), args)


def call_address(address: int, *args: Any) -> None:
    """Call a compiled function that returns nothing. For kernels only."""
    raise NotImplementedError


define(
    call_address, lambda *_: types.none, lambda _, builder, __, args: call_pointer(builder, args[0], _OPAQUE, args[1:])
)


@primitive(TABLE)
def table_at(code: Code, address: Value) -> Value:
    return code.builder.inttoptr(address, I64.as_pointer())
