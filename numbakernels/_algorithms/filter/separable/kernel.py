"""Runs the passes of a filter on one tile: it gathers the strip, sweeps over it in place, and writes the result.

Sums take their terms in the order given, and round each product on its own. That is SciPy's arithmetic, bit for bit.
"""

from typing import NamedTuple

import numpy as np

from ...._codegen.casts import cast
from ...._codegen.code import Code, Value
from ...._codegen.jit import kernel, switched
from ...._codegen.job import JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Constant, Leaf, Scalar, Table, Work
from ...._codegen.vectors import lanes
from ...._microkernels.runs import fill_run
from ...._microkernels.tiles import Tiles, first_output, gather_tile, scatter_tile, tile_axis
from ...._operations.geometry import steps_within
from ...._operations.reductions import HIGHEST, LOWEST, MAXIMUM, MEAN, SUM, WEIGHTED
from ...._runtime.watch import is_interrupted

BLOCK_VECTORS = 8  # independent chains enough to hide the latency of an addition
PARTIAL, BETWEEN_PASSES, FINAL = range(3)
_MANY_TERMS = 64


class Stages(NamedTuple):
    partial: Leaf
    between_passes: Leaf
    final: Leaf


class SweepRecord(NamedTuple):
    """One sweep. It writes `rows` runs from `start` to `stop`, `step` apart, one chunk of all the runs at a time."""

    stage: int
    target: int
    first_term: int
    terms: int
    rows: int
    step: int
    start: int
    stop: int
    chunk: int
    refilled_axis: int  # whose border is to hold the fill again first, or -1
    reach: int  # from a window's first cell to its last
    factor: int  # the sign of a partner, or the divisor of a mean


_RECORD_SLOTS = len(SweepRecord._fields)


class Sweeps(Tiles):
    sweep_chunk: Stages
    records: Table
    record_count: int
    offsets: Table  # of all terms
    weights: Work
    strip_size: int


class KnownSweeps(Sweeps):
    reduction: Constant
    has_weights: Constant
    has_partners: Constant
    kind: Constant  # of a dtype to round to, as a character code, or 0. A sum rounds its result, an extreme its terms.
    itemsize: Constant


def _rounded(code: Code, job: JobReader, value: Value) -> Value:
    if not job.kind:
        return value
    dtype, work = np.dtype(f"{chr(job.kind)}{job.itemsize}"), code.element.work
    return cast(code, cast(code, value, work, dtype), dtype, work)


def _terms(code: Code, job: JobReader, sweep: SweepRecord, at: Value, term: Value, count: int, first: bool) -> list:
    """One term of each of `count` vectors of outputs."""

    def vectors(offset: Value) -> list[Value]:
        start = code.at(at, offset)
        return [code.load(code.at(start, i * code.lanes)) for i in range(count)]

    offset = code.read(job.offsets, term)
    values = vectors(offset)
    if job.has_partners and not first:
        sign, partners = code.splat_integer(sweep.factor), vectors(code.builder.sub(sweep.reach, offset))
        values = [code.fma(partner, sign, value) for partner, value in zip(partners, values, strict=True)]
    if not job.has_weights:
        return values
    weight = code.splat_of(code.at(job.weights, term))
    if job.reduction == WEIGHTED:
        return [code.multiply(value, weight) for value in values]
    raised = [code.add(value, weight) for value in values]
    return raised if first else [_rounded(code, job, value) for value in raised]  # SciPy leaves the first in float64


def _combined(code: Code, job: JobReader, total: Value, value: Value) -> Value:
    if job.reduction in (WEIGHTED, MEAN, SUM):
        return code.add(total, value)
    if job.reduction == LOWEST:
        return code.in_order(total, value)[0]
    if job.reduction == HIGHEST:
        wins = code.builder.or_(code.compare(value, ">", total), code.compare(total, "uno", total))
        return code.builder.select(wins, value, total)
    return code.extreme(total, ">" if job.reduction == MAXIMUM else "<", value)


def _emit_vectors(code: Code, job: JobReader, sweep: SweepRecord, position: Value, count: int) -> None:
    builder, at = code.builder, code.at(job.strip, position)
    totals = [code.variable(value) for value in _terms(code, job, sweep, at, sweep.first_term, count, True)]
    with (
        builder.if_then(code.holds(sweep.terms, ">", 1), likely=True),
        code.loop(code.plus(sweep.first_term, sweep.terms), code.plus(sweep.first_term, 1)) as term,
    ):
        for total, value in zip(totals, _terms(code, job, sweep, at, term, count, False), strict=True):
            builder.store(_combined(code, job, builder.load(total), value), total)
    target, results = code.at(at, sweep.target), [builder.load(total) for total in totals]
    if job.reduction == MEAN:
        results = code.quotients(results, code.splat_integer(sweep.factor))
    for i, result in enumerate(results):
        is_rounded = job.reduction == WEIGHTED or not job.has_weights
        code.store(code.at(target, i * code.lanes), _rounded(code, job, result) if is_rounded else result)


@primitive()
def _sweep_block(code: Code, job: JobReader, sweep: SweepRecord, position: Value) -> None:
    _emit_vectors(code, job, sweep, position, BLOCK_VECTORS)


@primitive()
def _sweep_vector(code: Code, job: JobReader, sweep: SweepRecord, position: Value) -> None:
    _emit_vectors(code, job, sweep, position, 1)


@switched
def sweep_chunk(job: KnownSweeps, stage: int, sweep: SweepRecord, start: int, length: int) -> None:
    block = BLOCK_VECTORS * lanes(job)
    in_blocks = (length + lanes(job) - 1) // block * block
    for row in range(start, start + sweep.rows * sweep.step, sweep.step):
        for position in range(row, row + in_blocks, block):
            _sweep_block(job, sweep, position)
        for position in range(row + in_blocks, row + length, lanes(job)):
            _sweep_vector(job, sweep, position)


@kernel
def _refill(job: Sweeps, item: int, number: int, origin: int, fill: Scalar) -> None:
    """Writes the fill value to the border again, since earlier passes have filtered the border too."""
    axis = tile_axis(job, number)
    inside = steps_within(first_output(axis, item) - axis.before, 1, axis.extent, axis.size)
    stop = inside.first + inside.count
    if inside.count < axis.extent:
        period = tile_axis(job, number + 1).step if number + 1 < job.axis_count else job.strip_size
        for line in range(origin, origin + job.strip_size, period):
            fill_run(job.strip + line, fill, inside.first * axis.step)
            fill_run(job.strip + (line + stop * axis.step), fill, (axis.extent - stop) * axis.step)


@kernel
def run_sweeps(job: Sweeps, item: int, origin: int, fill: Scalar) -> None:
    """Filters the image that starts at `origin` in the strip."""
    for number in range(job.record_count):
        at = job.records + number * _RECORD_SLOTS
        sweep = SweepRecord(at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7], at[8], at[9], at[10], at[11])
        if sweep.refilled_axis >= 0:
            _refill(job, item, sweep.refilled_axis, origin, fill)
        for start in range(sweep.start, sweep.stop, sweep.chunk):
            if sweep.terms > _MANY_TERMS and is_interrupted(job.watch):
                return
            sweep_chunk(job, sweep.stage, sweep, origin + start, min(sweep.chunk, sweep.stop - start))


def sweep_tile(job: Sweeps, item: int, previous: int) -> None:
    gather_tile(job, item)
    run_sweeps(job, item, 0, job.fill)
    scatter_tile(job, item, job.strip)
