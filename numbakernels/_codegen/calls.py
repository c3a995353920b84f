"""Calls between separately compiled functions, and the counter that shares out work."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types

from .code import I64, Code, Value
from .numba_internals import declare_function
from .primitive import primitive
from .types import TABLE


@primitive(TABLE)
def table_at(code: Code, address: Value) -> Value:
    return code.builder.inttoptr(address, I64.as_pointer())


@primitive(types.int64)
def fetch_and_add(code: Code, counter: Value, amount: Value) -> Value:
    return code.builder.atomic_rmw("add", counter, amount, "monotonic")


def call_pointer(builder: ir.IRBuilder, address: Value, args: Sequence[Value]) -> Value:
    signature = ir.FunctionType(I64, [arg.type for arg in args])
    return builder.call(builder.inttoptr(address, signature.as_pointer()), args)


@primitive(types.int64)
def call_address(code: Code, address: Value, *args: Value) -> Value:
    return call_pointer(code.builder, address, args)


def call_symbol(context: Any, builder: ir.IRBuilder, symbol: str, returns: types.Type, args: list[Value]) -> Value:
    signature = ir.FunctionType(context.get_value_type(returns), [arg.type for arg in args])
    return builder.call(declare_function(builder.module, signature, symbol), args)
