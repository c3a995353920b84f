"""Emits the reduction of one window for a vector of channels, for every kind of pool and every option."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ...._codegen import elementary
from ...._codegen.code import Code, Value, index
from ...._codegen.job import JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Pointer, Table
from ...._operations.dtypes import FLOAT64, INT32, INT64
from ...._operations.reductions import MAXIMUM, MEAN, MINIMUM, NORM

WHOLE_POWERS = 1, 2, 3, 4
MOST_CELLS = 4096  # so sums need no carry, and float64 holds the halves of an integer's exactly
MOST_FLOAT32_CELLS = 64  # a mean of more is summed in float64, so that it stays within a few ulps
MOST_VECTORS = 4  # of channels that are reduced together
_EXPONENT = 0x7FF << 52
_UNIT_ULP = 1.5 * 2**52  # around it, adjacent floats differ by 1, as their bits do


class Cells(NamedTuple):
    """The part of one window that lies inside the input. Its steps in the strip are the job's."""

    data: Pointer
    planes: int
    rows: int
    columns: int
    first_index: int  # flat within its channel
    counted: int  # in the divisor


class Outputs(NamedTuple):
    values: Pointer
    indices: Table


@contextmanager
def _each_cell(code: Code, job: JobReader, cells: Cells) -> Iterator[tuple[Value, Value]]:
    """A loop over the window, which gives each cell's vector and its flat index counted from the first cell."""
    with code.loop(cells.planes) as plane, code.loop(cells.rows) as row, code.loop(cells.columns) as column:
        address, place = cells.data, 0
        for position, step, index_step in zip((plane, row, column), job.steps, job.index_steps, strict=True):
            address, place = code.at(address, position, step), code.plus(place, code.times(position, index_step))
        yield code.load(address), place


def _is_nan(code: Code, value: Value) -> Value:
    return code.compare(value, "uno", value)


def _extreme(code: Code, job: JobReader, cells: Cells, outputs: Outputs) -> None:
    """The first of equal cells wins, and the last NaN."""
    builder, places, indices = code.builder, code.of(INT32), code.of(INT64)
    best, where = code.variable(code.load(cells.data)), code.variable(places.vector(None))
    with _each_cell(code, job, cells) as (value, place):
        held = builder.load(best)
        wins = code.compare(value, ">" if job.reduction == MAXIMUM else "<", held)
        if code.floating:
            wins = builder.or_(wins, _is_nan(code, held if job.omits else value))
        builder.store(builder.select(wins, value, held), best)
        builder.store(builder.select(wins, places.splat_integer(place), builder.load(where)), where)
    code.store(outputs.values, result := builder.load(best))
    if job.gives_indices:
        found = indices.add(builder.sext(builder.load(where), indices.vector), indices.splat(cells.first_index))
        found = builder.select(_is_nan(code, result), indices.constant(-1), found) if job.omits else found
        indices.store(outputs.indices, found)


def _power(code: Code, x: Value, power: Value) -> Value:
    value = elementary.exp(code, code.multiply(elementary.log(code, x), code.splat(power)))
    return code.builder.select(code.compare(x, "<", code.constant(np.finfo(float).tiny)), code.vector(None), value)


def _number(code: Code, cell: Value) -> tuple[Value, Value]:
    """The cell in float64 with NaN replaced by 0, and a mask of the lanes that were NaN."""
    wide = code.of(FLOAT64)
    value = code.convert(cell, code.element.work, FLOAT64)
    return code.builder.select(is_nan := _is_nan(wide, value), wide.vector(None), value), is_nan


def _sum_of_powers(code: Code, job: JobReader, cells: Cells, factor: Value) -> Value:
    """Sums the powers of the cells' magnitudes times `factor`. Small whole powers are taken by multiplying."""
    builder, wide = code.builder, code.of(FLOAT64)
    total = code.variable(wide.vector(None))
    with _each_cell(code, job, cells) as (cell, _):
        share = wide.multiply(elementary.magnitude(wide, _number(code, cell)[0]), factor)
        if job.whole_power:
            code.update(total, wide.add, functools.reduce(wide.multiply, [share] * job.whole_power))
        else:
            code.update(total, wide.add, _power(wide, share, job.power))
    return builder.load(total)


def _root(wide: Code, job: JobReader, total: Value, count: Value) -> Value:
    """The p-th root of a sum of powers, or of their mean."""
    mean = wide.variable(total)
    with wide.builder.if_then(wide.holds(job.averages, "!=", 0)):
        wide.update(mean, wide.divide, count)
    total = wide.builder.load(mean)
    if job.whole_power in (1, 2):
        return total if job.whole_power == 1 else wide.call_lanewise("sqrt", total)
    return _power(wide, total, wide.builder.fdiv(job.power.type(1), job.power))


def _norm(code: Code, job: JobReader, cells: Cells, peak: Value, count: Value) -> Value:
    """So that no power leaves the range, cells are scaled by the largest, or exactly by the power of two below it."""
    builder, wide, bits = code.builder, code.of(FLOAT64), code.of(INT64)
    scale = wide.clamp(peak, wide.constant(np.finfo(float).tiny), wide.constant(np.finfo(float).max))
    if job.whole_power:
        exponent = builder.and_(builder.bitcast(scale, bits.vector), bits.constant(_EXPONENT))
        scale = builder.bitcast(exponent, wide.vector)
    total = _root(wide, job, _sum_of_powers(code, job, cells, wide.divide(wide.constant(1), scale)), count)
    infinity = wide.constant(np.inf)
    is_peak = builder.or_(wide.compare(peak, "==", infinity), wide.compare(wide.splat(job.power), "==", infinity))
    return builder.select(is_peak, peak, wide.multiply(total, scale))


def _count(code: Code, job: JobReader, cells: Cells) -> Value:
    return code.splat_integer(code.builder.select(code.holds(job.divisor, "!=", 0), job.divisor, cells.counted))


def _short_mean(code: Code, job: JobReader, cells: Cells, outputs: Outputs) -> None:
    total = code.variable(code.vector(None))
    with _each_cell(code, job, cells) as (cell, _):
        code.update(total, code.add, cell)
    code.store(outputs.values, code.divide(code.builder.load(total), _count(code, job, cells)))


def _plain_sum(code: Code, job: JobReader, cells: Cells, outputs: Outputs) -> None:
    """A mean, or a norm whose powers cannot leave float64's range. NaN and infinity look after themselves."""
    builder, wide = code.builder, code.of(FLOAT64)
    total = code.variable(wide.vector(None))
    with _each_cell(code, job, cells) as (cell, _):
        term = elementary.magnitude(code, cell) if job.whole_power == 1 else cell
        value = code.convert(term, code.element.work, FLOAT64)
        code.update(total, wide.add, wide.multiply(value, value) if job.whole_power == 2 else value)
    total, count = builder.load(total), _count(wide, job, cells)
    result = wide.divide(total, count) if job.reduction == MEAN else _root(wide, job, total, count)
    code.store(outputs.values, code.convert(result, FLOAT64, code.element.work))


def is_plain_sum(reduction: int, work: np.dtype, omits: bool, whole_power: int) -> bool:
    return not omits and (reduction == MEAN or (reduction == NORM and work.itemsize == 4 and whole_power in (1, 2)))


def _float_sum(code: Code, job: JobReader, cells: Cells, outputs: Outputs) -> None:
    """A mean or a norm, in float64."""
    if is_plain_sum(job.reduction, code.element.work, job.omits, job.whole_power):
        return _plain_sum(code, job, cells, outputs)
    builder, wide = code.builder, code.of(FLOAT64)
    total, peak, missing = (code.variable(wide.vector(None)) for _ in range(3))
    with _each_cell(code, job, cells) as (cell, _):
        value, is_nan = _number(code, cell)
        size, held = elementary.magnitude(wide, value), builder.load(peak)
        code.update(total, wide.add, value)
        code.update(missing, wide.add, builder.select(is_nan, wide.constant(1), wide.vector(None)))
        builder.store(builder.select(wide.compare(size, ">", held), size, held), peak)
    missing = builder.load(missing)
    counted = wide.subtract(wide.splat_integer(cells.counted), missing)
    count = builder.select(code.holds(job.divisor, "!=", 0), wide.splat_integer(job.divisor), counted)
    if job.reduction == MEAN:
        result = wide.divide(builder.load(total), count)
    else:
        result = _norm(code, job, cells, builder.load(peak), count)
    is_spoilt = wide.compare(missing, ">=", wide.splat_integer(_inside(code, cells)) if job.omits else wide.constant(1))
    result = builder.select(is_spoilt, wide.constant(np.nan), result)
    code.store(outputs.values, code.convert(result, FLOAT64, code.element.work))


def _inside(code: Code, cells: Cells) -> Value:
    return code.times(code.times(cells.planes, cells.rows), cells.columns)


def _small_as_float(code: Code, integers: Value) -> Value:
    """Converts integers below 2**51 to float64 through their bits, since AVX2 would convert them one by one."""
    wide = code.of(FLOAT64)
    bits = code.add(integers, code.builder.bitcast(wide.constant(_UNIT_ULP), code.vector))
    return wide.subtract(code.builder.bitcast(bits, wide.vector), wide.constant(_UNIT_ULP))


def _small_rounded(code: Code, floats: Value) -> Value:
    """The inverse of `_small_as_float`, rounding half to even."""
    wide = code.of(FLOAT64)
    bits = code.builder.bitcast(wide.add(floats, wide.constant(_UNIT_ULP)), code.vector)
    return code.subtract(bits, code.builder.bitcast(wide.constant(_UNIT_ULP), code.vector))


def _integer_mean(code: Code, job: JobReader, cells: Cells, outputs: Outputs) -> None:
    """Long division of 64-bit lanes in two halves, each of whose sums is exact in float64. It rounds half to even."""
    builder, wide, shift = code.builder, code.of(FLOAT64), code.constant(32)

    def halves(value: Value) -> list[Value]:
        high = (builder.ashr if code.element.work.kind == "i" else builder.lshr)(value, shift)
        return [high, builder.and_(value, code.constant(2**32 - 1))]

    padding = code.splat_integer(builder.sub(cells.counted, _inside(code, cells)))
    sums = [code.variable(code.multiply(half, padding)) for half in halves(code.splat(job.zero_point))]
    with _each_cell(code, job, cells) as (cell, _):
        for total, half in zip(sums, halves(cell), strict=True):
            code.update(total, code.add, half)
    high, low = (_small_as_float(code, builder.load(total)) for total in sums)
    count = wide.splat_integer(cells.counted)
    upper = wide.call_lanewise("floor", wide.divide(high, count))
    rest = wide.add(wide.multiply(wide.subtract(high, wide.multiply(upper, count)), wide.constant(2**32)), low)
    upper, lower = _small_rounded(code, upper), _small_rounded(code, wide.divide(rest, count))
    code.store(outputs.values, code.add(builder.shl(upper, shift), lower))


def _vectors_at_once(code: Code, job: JobReader) -> int:
    """How many vectors share one loop over the cells, to hide latency. Their state must fit the registers."""
    if job.reduction in (MAXIMUM, MINIMUM) or job.is_short:
        return MOST_VECTORS
    if not code.floating or is_plain_sum(job.reduction, code.element.work, job.omits, job.whole_power):
        return 2
    return 1


@primitive()
def reduce_cells(code: Code, job: JobReader, cells: Cells, channels: Value, outputs: Outputs) -> None:
    """Reduces one window for all the channels. The last vector overlaps earlier channels where it can."""
    reduce = _short_mean if job.is_short else _float_sum if code.floating else _integer_mean
    reduce = _extreme if job.reduction in (MAXIMUM, MINIMUM) else reduce

    def emit(vectors: int) -> None:
        group = Code(code.builder, code.element, vectors * code.lanes)
        last = code.plus(channels, code.builder.neg(code.least(channels, group.lanes)))
        with code.loop(group.vectors_for(channels)) as number:
            first = code.least(code.times(number, group.lanes), last)
            window = cells._replace(data=code.at(cells.data, first))
            reduce(group, job, window, Outputs(*(code.at(each, first) for each in outputs)))

    most = _vectors_at_once(code, job)
    vectors = code.builder.select(code.holds(channels, ">=", most * code.lanes), index(most), index(1))
    code.switch(vectors, sorted({1, most}), emit)
