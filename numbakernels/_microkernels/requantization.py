"""The epilogue of a quantised layer. It takes the place of `scatter_converted`, so it serves any integer kernel.

It is compiled for float32, and reads the sums' bits as int32. Bytes travel as uint8, whatever their sign.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from .._codegen.code import I8, I32, Code, Value
from .._codegen.jit import kernel
from .._codegen.job import JobReader
from .._codegen.primitive import primitive
from .._codegen.types import Constant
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
    """The size of a block of sums, and the channel of the first."""

    rows: int
    columns: int
    channel: int
    channel_step: int  # from row to row, if channels come first


class Steps:
    """Emits the arithmetic of a `Requantizer`, on floats that count steps of the result."""

    def __init__(self, code: Code, job: JobReader) -> None:
        self.floats, self.integers, self.bytes = map(code.of, (FLOAT32, INT32, "u1"))
        self._numbers, self._channels = job.requantizer, job.out_channels

    def _number(self, value: Value) -> Value:
        return self.floats.splat(self.floats.builder.fptrunc(value, self.floats.scalar))

    def _clamped(self, steps: Value, low: Value, high: Value) -> Value:
        return self.floats.clamp(steps, self._number(low), self._number(high))

    def scaling(self, channel: Value, load: Callable[[Value], Value]) -> list[Value]:
        """The unit and the offset, for `of_sums`."""
        floats, step = self.floats, self._number(self._numbers.step)
        unit = floats.at(floats.builder.bitcast(self._numbers.scaling, floats.scalar.as_pointer()), channel)
        return [floats.divide(load(place), step) for place in (unit, floats.at(unit, self._channels))]

    def of_sums(self, sums: Value, scaling: list[Value]) -> Value:
        return self._clamped(self.floats.fma(sums, *scaling), self._numbers.low, self._numbers.high)

    def plus_residual(self, steps: Value, stored: Value) -> Value:
        floats, integers, numbers = self.floats, self.integers, self._numbers
        flip, zero = map(integers.splat_integer, (numbers.residual_flip, numbers.residual_zero))
        addend = integers.subtract(floats.builder.xor(floats.builder.zext(stored, integers.vector), flip), zero)
        addend = floats.multiply(floats.convert(addend, INT32, FLOAT32), self._number(numbers.residual_factor))
        rounded = floats.subtract(floats.add(steps, floats.constant(_ROUNDER)), floats.constant(_ROUNDER))
        total = floats.fma(rounded, self._number(numbers.own_factor), addend)
        return self._clamped(total, numbers.sum_low, numbers.sum_high)

    def as_bytes(self, steps: Value) -> Value:
        floats, integers = self.floats, self.integers
        rounded = floats.builder.bitcast(floats.add(steps, floats.constant(_ROUNDER)), integers.vector)
        stored = integers.add(rounded, integers.splat_integer(self._numbers.zero_point))
        return floats.builder.trunc(stored, self.bytes.stored)


def _byte_at(code: Code, matrix: Matrix, row: Value, column: Value) -> Value:
    return code.at(code.at(code.builder.bitcast(matrix.data, I8.as_pointer()), row, matrix.stride), column)


@primitive()
def _requantize(code: Code, job: JobReader, sums: Matrix, block: _Sums, residual: Matrix, target: Matrix) -> None:
    """The strides count elements of each matrix's own type."""
    builder, steps = code.builder, Steps(code, job)

    def emit(row: Value, column: Value, bias: Value, scaling: list[Value], mask: Value) -> None:
        total = steps.integers.load(code.at(code.at(sums.data, row, sums.stride), column), mask)
        value = steps.of_sums(code.convert(steps.integers.add(total, bias), INT32, FLOAT32), scaling)
        if not job.to_bytes:
            return code.store(code.at(code.at(target.data, row, target.stride), column), value, mask)
        if job.adds:
            value = steps.plus_residual(value, steps.bytes.load_raw(_byte_at(code, residual, row, column), mask))
        steps.bytes.store_raw(_byte_at(code, target, row, column), steps.as_bytes(value), mask)

    def along_a_row(row: Value) -> None:
        channel = code.plus(block.channel, code.times(row, block.channel_step))
        bias = code.splat(builder.bitcast(code.read(job.bias, channel), I32))
        scaling = steps.scaling(channel, code.splat_of)
        with code.loop(code.vectors_for(block.columns)) as vector:
            column = code.times(vector, code.lanes)
            code.on_first(builder.sub(block.columns, column), functools.partial(emit, row, column, bias, scaling))

    def down_a_column(column: Value, mask: Value) -> None:
        channel = code.plus(block.channel, column)
        bias = steps.integers.load(code.at(job.bias, channel), mask)
        scaling = steps.scaling(channel, functools.partial(code.load, mask=mask))
        with code.loop(block.rows) as row:
            emit(row, column, bias, scaling, mask)

    with builder.if_else(code.holds(job.planar, "!=", 0)) as (planar, channels_last):
        with planar, code.loop(block.rows) as row:
            along_a_row(row)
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
