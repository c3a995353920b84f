"""Pointer and vector operations for kernels.

`pointer + n` advances by elements; `+`, `-`, `*` and `/` work on vectors. Where an operation takes a
`count`, it touches that many lanes at most, so it is safe at the end of an array.
"""

import operator
from typing import Any

import numba
from numba import types

from .code import I32, I64, Code, Value
from .cpu import LINE_BYTES, vector_path
from .primitive import define, lowering, primitive
from .types import TABLE, Element, PointerType, VectorType


def vector_for(kind: Any) -> VectorType:
    return kind if isinstance(kind, VectorType) else VectorType(kind.element.work, kind.element.lanes)


def _advanced(pointer: types.Type, count: types.Type) -> types.Type | None:
    return pointer if isinstance(pointer, PointerType) and count == types.int64 else None


def _combined(a: types.Type, b: types.Type) -> types.Type | None:
    return a if isinstance(a, VectorType) and a == b else None


define(operator.add, _advanced, lowering(Code.at), PointerType, types.int64)
for _operator, _emit in {
    operator.add: Code.add,
    operator.sub: Code.subtract,
    operator.mul: Code.multiply,
    operator.truediv: Code.divide,
}.items():
    define(_operator, _combined, lowering(_emit), VectorType, VectorType)

# Methods of `Code` that kernels call as they are.
present = primitive(types.boolean)(Code.present)
bytes_on = primitive(lambda pointer: pointer)(Code.bytes_on)
prefetch = primitive()(Code.prefetch)
total = primitive(lambda vector: numba.from_dtype(vector.element.work))(Code.total)
largest_lane = primitive(lambda vector: numba.from_dtype(vector.element.work))(Code.largest_lane)


@primitive(lambda vector: numba.from_dtype(vector.element.work))
def largest_signed_lane(code: Code, value: Value) -> Value:
    """Unlike `largest_lane`, it takes negative numbers too. NaN wins."""
    return code.extreme_lane(value, ">")


@primitive(types.int64)
def lanes(code: Code, _: Value) -> Value:
    return I64(code.lanes)


@primitive(types.int64)
def block_lanes(code: Code, _: Value) -> Value:
    return I64(code.element.block)


@primitive(types.int64)
def tile_rows(_: Code) -> Value:
    return I64(vector_path().tile_rows)


@primitive(types.int64)
def address_of(code: Code, pointer: Value) -> Value:
    return code.builder.ptrtoint(pointer, I64)


@primitive(TABLE)
def as_table(code: Code, pointer: Value) -> Value:
    return code.builder.bitcast(pointer, I64.as_pointer())


@primitive(PointerType(Element.of("int32")))
def as_indices(code: Code, table: Value) -> Value:
    """Views a table of int64 as twice as many int32."""
    return code.builder.bitcast(table, I32.as_pointer())


@primitive(types.boolean)
def is_within(code: Code, index: Value, size: Value) -> Value:
    """`0 <= index < size`, by one unsigned comparison."""
    return code.builder.icmp_unsigned("<", index, size)


@primitive(types.int64)
def count_ones(code: Code, word: Value) -> Value:
    return code.builder.ctpop(word)


@primitive(vector_for)
def splat(code: Code, _: Value, scalar: Value) -> Value:
    """`scalar`, of the work type or an int64, in every lane of the first argument's vectors."""
    return code.splat(scalar) if scalar.type == code.scalar else code.splat_integer(scalar)


@primitive(vector_for)
def load(code: Code, pointer: Value, count: Value = None) -> Value:
    """Lanes from `count` on are 0."""
    if count is None:
        return code.load(pointer)
    result = code.variable(code.vector(None))
    code.on_first(count, lambda mask: code.builder.store(code.load(pointer, mask), result))
    return code.builder.load(result)


@primitive()
def store(code: Code, pointer: Value, value: Value, count: Value = None) -> None:
    if count is None:
        code.store(pointer, value)
    else:
        code.on_first(count, lambda mask: code.store(pointer, value, mask))


@primitive()
def move(code: Code, target: Value, source: Value, count: Value) -> None:
    code.on_first(count, lambda mask: code.store_raw(target, code.load_raw(source, mask), mask))


@primitive()
def move_alternate(code: Code, target: Value, source: Value, count: Value) -> None:
    """Copy every second element, `block_lanes` of them at most, reading none past the last."""
    code = code.blocks()
    width = code.lanes
    # The second vector starts one element early, so that it ends on the last one wanted.
    order = [2 * i if 2 * i < width else 2 * i + 1 for i in range(width)]

    def emit(mask: Value) -> None:
        spans = (code.plus(code.times(count, 2), shift) for shift in (-1, -width))
        masks = [None, None] if mask is None else [code.mask(span) for span in spans]
        pair = code.load_raw(source, masks[0]), code.load_raw(code.at(source, width - 1), masks[1])
        code.store_raw(target, code.shuffle(*pair, order), mask)

    code.on_first(count, emit)


@primitive(vector_for)
def larger_magnitude(code: Code, a: Value, b: Value) -> Value:
    """The larger absolute value in each lane. NaN wins."""
    return code.largest_magnitude([a, b])


@primitive(vector_for)
def magnitude(code: Code, value: Value) -> Value:
    return code.call_lanewise("fabs", value)


@primitive(vector_for)
def square_root(code: Code, value: Value) -> Value:
    return code.call_lanewise("sqrt", value)


@primitive(vector_for)
def larger(code: Code, a: Value, b: Value) -> Value:
    """Where either is NaN it gives `b`, as x86's own instruction does."""
    return code.builder.select(code.compare(a, ">", b), a, b)


@primitive(vector_for)
def smaller(code: Code, a: Value, b: Value) -> Value:
    """Where either is NaN it gives `b`."""
    return code.builder.select(code.compare(a, "<", b), a, b)


@primitive(vector_for)
def first_lanes(code: Code, value: Value, count: Value) -> Value:
    """Lanes from `count` on become 0."""
    return code.builder.select(code.mask(count), value, code.vector(None))


@primitive(vector_for)
def zero(code: Code, _: Value) -> Value:
    return code.vector(None)


@primitive(types.int64)
def line_elements(code: Code, _: Value) -> Value:
    return I64(LINE_BYTES // code.element.stored.itemsize)


@primitive(types.int64)
def element_bytes(code: Code, _: Value) -> Value:
    return I64(code.element.stored.itemsize)
