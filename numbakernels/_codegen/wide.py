"""Lets kernels keep sums that are wider than their terms: float64 for floats, and 128-bit scalars for integers."""

import operator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba import types

from .code import I64, Code, Value
from .primitive import define, primitive
from .types import Element, PointerType, represent

_I128 = ir.IntType(128)


@primitive(PointerType(Element.of(np.float64)))
def as_wide(code: Code, buffer: Value) -> Value:
    return code.builder.bitcast(buffer, ir.DoubleType().as_pointer())


class Int128(types.Type):
    def __init__(self) -> None:
        super().__init__(name="wide_integer")


represent(Int128, lambda _: _I128)


def wide(value: int) -> Any:
    """An integer that can be added and multiplied without overflow. For kernels only."""
    raise NotImplementedError


def _lower_wide(_: Any, builder: ir.IRBuilder, signature: Any, args: list[Value]) -> Value:
    return (builder.sext if signature.args[0].signed else builder.zext)(args[0], _I128)


def _both_wide(a: types.Type, b: types.Type) -> Int128 | None:
    return Int128() if a == b == Int128() else None


define(wide, lambda _: Int128(), _lower_wide)
define(operator.add, _both_wide, lambda _, builder, __, args: builder.add(*args), Int128, Int128)
define(operator.mul, _both_wide, lambda _, builder, __, args: builder.mul(*args), Int128, Int128)


def _divide(code: Code, dividend: Value, divisor: Value) -> Value:
    """Unsigned 128-bit division. It is written out, since Numba does not link the run-time library's."""
    builder = code.builder
    quotient = code.variable(_I128(0))
    with builder.if_else(builder.icmp_unsigned("<", dividend, _I128(1 << 64)), likely=True) as (short, long):
        with short:
            word = builder.udiv(builder.trunc(dividend, I64), builder.trunc(divisor, I64))
            builder.store(builder.zext(word, _I128), quotient)
        with long, code.loop(128) as step:
            shift = builder.sub(_I128(127), builder.zext(step, _I128))
            doubled = builder.shl(builder.load(quotient), _I128(1))
            rest = builder.sub(builder.lshr(dividend, shift), builder.mul(doubled, divisor))
            bit = builder.zext(builder.icmp_unsigned(">=", rest, divisor), _I128)
            builder.store(builder.add(doubled, bit), quotient)
    return builder.load(quotient)


@primitive(lambda job: numba.from_dtype(job.element.work))
def rounded_quotient(code: Code, _: Value, dividend: Value, divisor: Value) -> Value:
    """Rounded half to even, and saturated to the job's integer type."""
    builder, limits = code.builder, np.iinfo(code.element.work)
    pair = dividend, builder.sext(divisor, _I128)
    signs = [builder.icmp_signed("<", number, _I128(0)) for number in pair]
    top, bottom = (builder.select(sign, builder.neg(number), number) for sign, number in zip(signs, pair, strict=True))
    quotient = _divide(code, top, bottom)
    twice_rest = builder.shl(builder.sub(top, builder.mul(quotient, bottom)), _I128(1))
    rounds_up = builder.icmp_unsigned(">", builder.add(twice_rest, builder.and_(quotient, _I128(1))), bottom)
    quotient = builder.add(quotient, builder.zext(rounds_up, _I128))
    quotient = builder.select(builder.xor(*signs), builder.neg(quotient), quotient)
    for relation, limit in (("<", _I128(limits.min)), (">", _I128(limits.max))):
        quotient = builder.select(builder.icmp_signed(relation, quotient, limit), limit, quotient)
    return builder.trunc(quotient, code.scalar)
