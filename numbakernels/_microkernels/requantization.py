"""The epilogue of a quantised layer. It takes the place of `scatter_converted`, so it serves any integer kernel.

It is compiled for float32, and reads the sums' bits as int32. Bytes travel as uint8, whatever their sign.
"""

import functools
from typing import NamedTuple

from .._codegen.code import I8, I32, Code, Value
from .._codegen.jit import kernel
from .._codegen.job import JobReader
from .._codegen.primitive import primitive
from .._codegen.types import Constant, Element
from .._codegen.vectors import block_lanes, bytes_on
from .._operations.dtypes import FLOAT32, INT32
from .epilogue import activate_block
from .scatter import CHANNELS, convert_part, part_at, staged_sums
from .shapes import Matrix
from .window import STAGE_ELEMENTS, Box, Window, offset_of

# Adding it rounds a small number, half to even, and leaves that whole number in the low bits.
_ROUNDER = 1.5 * 2**23


class Requantizing(Window):
    to_bytes: Constant  # or else to floats, over which a chain may then run
    adds: Constant


class _Sums(NamedTuple):
    """A block of them, and the channel of its first."""

    rows: int
    columns: int
    channel: int
    channel_step: int  # from row to row, if channels come first


def _number(code: Code, value: Value) -> Value:
    return code.splat(code.builder.fptrunc(value, code.scalar))


def _byte_at(code: Code, matrix: Matrix, row: Value, column: Value) -> Value:
    return code.at(code.at(code.builder.bitcast(matrix.data, I8.as_pointer()), row, matrix.stride), column)


@primitive()
def _requantize(code: Code, job: JobReader, sums: Matrix, block: _Sums, residual: Matrix, target: Matrix) -> None:
    """The strides count elements of each matrix's own type."""
    builder, numbers, rounder = code.builder, job.requantizer, code.constant(_ROUNDER)
    integers, octets = (Code(builder, Element.of(stored, INT32), code.lanes) for stored in (INT32, "u1"))
    number, whole = functools.partial(_number, code), integers.splat_integer

    def with_residual(value: Value, row: Value, column: Value, mask: Value) -> Value:
        stored = builder.zext(octets.load_raw(_byte_at(code, residual, row, column), mask), integers.vector)
        steps = integers.subtract(builder.xor(stored, whole(numbers.residual_flip)), whole(numbers.residual_zero))
        addend = code.multiply(code.convert(steps, INT32, FLOAT32), number(numbers.residual_factor))
        total = code.fma(code.subtract(code.add(value, rounder), rounder), number(numbers.own_factor), addend)
        return code.clamp(total, number(numbers.sum_low), number(numbers.sum_high))

    def emit(row: Value, column: Value, bias: Value, scale: Value, mask: Value) -> None:
        total = integers.load(code.at(code.at(sums.data, row, sums.stride), column), mask)
        value = code.multiply(code.convert(integers.add(total, bias), INT32, FLOAT32), scale)
        value = code.clamp(value, number(numbers.low), number(numbers.high))
        if not job.to_bytes:
            return code.store(code.at(code.at(target.data, row, target.stride), column), value, mask)
        value = with_residual(value, row, column, mask) if job.adds else value
        stored = integers.add(builder.bitcast(code.add(value, rounder), integers.vector), whole(numbers.zero_point))
        octets.store_raw(_byte_at(code, target, row, column), builder.trunc(stored, octets.stored), mask)

    def by_rows() -> None:
        with code.loop(block.rows) as row:
            channel = code.plus(block.channel, code.times(row, block.channel_step))
            bias = code.splat(builder.bitcast(code.read(job.bias, channel), I32))
            scale = code.divide(code.splat_of(code.at(numbers.scales, channel)), number(numbers.step))
            with code.loop(code.vectors_for(block.columns)) as vector:
                column = code.times(vector, code.lanes)
                code.on_first(builder.sub(block.columns, column), functools.partial(emit, row, column, bias, scale))

    def down_a_column(column: Value, mask: Value) -> None:
        channel = code.plus(block.channel, column)
        bias = integers.load(code.at(job.bias, channel), mask)
        scale = code.divide(code.load(code.at(numbers.scales, channel), mask), number(numbers.step))
        with code.loop(block.rows) as row:
            emit(row, column, bias, scale, mask)

    with builder.if_else(code.holds(job.planar, "!=", 0)) as (planar, channels_last):
        with planar:
            by_rows()
        with channels_last, code.loop(code.vectors_for(block.columns)) as vector:
            column = code.times(vector, code.lanes)
            code.on_first(builder.sub(block.columns, column), functools.partial(down_a_column, column))


@kernel
def _finish_part(job: Requantizing, sums: Matrix, part: Box, channel: int, axis: int) -> None:
    """Operands that are not dense along the part's rows pass through the second stage."""
    stage = Matrix(job.stage + STAGE_ELEMENTS, part.columns)
    target = residual = stage
    if job.requantizer.in_place:
        place = offset_of(job.result, part, channel) * (1 if job.to_bytes else 4)
        target = Matrix(bytes_on(job.y, place), job.result[axis])
    if job.adds and job.requantizer.in_place:
        place = offset_of(job.residual_strides, part, channel)
        residual = Matrix(bytes_on(job.residual, place), job.residual_strides[axis])
    elif job.adds:
        convert_part(job, job.residual, job.residual_reader, job.residual_strides, part, channel, axis, stage.data)
    _requantize(job, sums, _Sums(part.rows, part.columns, channel, 1 if axis == CHANNELS else 0), residual, target)
    if not job.to_bytes:
        activate_block(job, target, part.rows, part.columns)
    if not job.requantizer.in_place:
        convert_part(job, job.y, job.writer, job.result, part, channel, axis, stage.data)


def scatter_requantized(job: Requantizing, sums: Matrix, transposed: int, block: Box, channel: int, axis: int) -> None:
    if job.requantizer.in_place and not transposed:
        _finish_part(job, sums, block, channel, axis)
        return
    width = min(block.columns, STAGE_ELEMENTS // (block_lanes(job) if transposed else 1))
    height = block_lanes(job) if transposed else STAGE_ELEMENTS // width
    for i in range(0, block.rows, height):
        for j in range(0, block.columns, width):
            part, first = part_at(block, Box(0, 0, i, j, height, width), channel, axis)
            _finish_part(job, staged_sums(job, sums, transposed, i, j, part), part, first, axis)
