"""Short forms of `min`, `max`, `range` and integer division, which kernels get in place of Numba's.

Numba compiles a function for each signature of `min`, divides to count a range's steps, and branches in a division.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import lower_builtin

from .code import I1, I64, Value
from .numba_internals import stack_slots, unpack_tuple
from .numba_internals.frontend import SUBSTITUTES
from .primitive import define
from .types import represent

_PAIR = types.UniTuple(types.int64, 2)


def _extreme(relation: str) -> Callable[..., Any]:
    def lower(context: Any, builder: ir.IRBuilder, signature: Any, args: list[Value]) -> Value:
        compare = builder.icmp_signed if signature.return_type == types.int64 else builder.fcmp_ordered
        return functools.reduce(lambda best, value: builder.select(compare(relation, value, best), value, best), args)

    def returns(*kinds: types.Type) -> types.Type | None:
        return kinds[0] if set(kinds) in ({types.int64}, {types.float64}) else None

    define(lower, returns, lower)
    return lower


def _on_integers(returns: types.Type, lower: Callable[..., Value]) -> Callable[..., Any]:
    define(lower, lambda *kinds: returns if set(kinds) == {types.int64} else None, lower)
    return lower


def _floor_division(builder: ir.IRBuilder, a: Value, b: Value) -> tuple[Value, Value]:
    """A divisor below 1 counts as 1, so that a value which goes unused cannot trap."""
    b = builder.select(builder.icmp_signed("<", b, I64(1)), I64(1), b)
    quotient, remainder = builder.sdiv(a, b), builder.srem(a, b)
    borrow = builder.ashr(remainder, I64(63))  # -1 if it is negative
    return builder.add(quotient, borrow), builder.add(remainder, builder.and_(borrow, b))


_quotient = _on_integers(types.int64, lambda _, builder, __, args: _floor_division(builder, *args)[0])
_remainder = _on_integers(types.int64, lambda _, builder, __, args: _floor_division(builder, *args)[1])
_both = _on_integers(
    _PAIR, lambda context, builder, _, args: context.make_tuple(builder, _PAIR, _floor_division(builder, *args))
)


class _Range(types.SimpleIteratorType):
    """It is its own iterator, and points to three numbers: the next value, the stop and the step."""


represent(_Range, lambda _: ir.ArrayType(I64, 3).as_pointer())


def _range(context: Any, builder: ir.IRBuilder, signature: Any, args: list[Value]) -> Value:
    bounds = [I64(0), *args] if len(args) == 1 else list(args)
    state = stack_slots(builder, ir.ArrayType(I64, 3))
    builder.store(context.make_tuple(builder, types.UniTuple(types.int64, 3), [*bounds, I64(1)][:3]), state)
    return state


@lower_builtin("iternext", _Range)
def _advance(context: Any, builder: ir.IRBuilder, signature: Any, args: list[Value]) -> Value:
    value, stop, step = unpack_tuple(builder, state := builder.load(args[0]))
    builder.store(builder.insert_value(state, builder.add(value, step, flags=["nsw"]), 0), args[0])
    rises = builder.icmp_signed(">", step, I64(0))
    goes_on = builder.select(rises, builder.icmp_signed("<", value, stop), builder.icmp_signed(">", value, stop))
    pair = ir.LiteralStructType([I64, I1])(None)
    return builder.insert_value(builder.insert_value(pair, value, 0), goes_on, 1)


SUBSTITUTES[min] = _extreme("<")
SUBSTITUTES[max] = _extreme(">")
SUBSTITUTES[range] = _on_integers(_Range("kernel_range", types.int64), _range)
SUBSTITUTES[divmod] = _both
SUBSTITUTES[operator.floordiv] = SUBSTITUTES[operator.ifloordiv] = _quotient
SUBSTITUTES[operator.mod] = SUBSTITUTES[operator.imod] = _remainder
