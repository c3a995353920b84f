"""Calls between separately compiled functions, and the counter that shares out work."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from .code import I64, Code, Value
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
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, symbol), args)
