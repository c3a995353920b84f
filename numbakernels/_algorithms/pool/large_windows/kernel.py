"""Means, maxima and minima of large or uneven windows, as in global and adaptive pooling.

A short run of vectors is reduced in the work type, and then merged into the window's *totals*. A mean's totals are
float64, so that long sums stay accurate. The job's fill is the value that changes no total. With few channels last,
`job.abreast` adjacent pixels are read together to fill the vectors. Such a set of pixels is a *bundle*.
"""

from typing import Any

import numba

from ...._codegen.code import Code, Value
from ...._codegen.jit import kernel
from ...._codegen.job import JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Constant, Vector, VectorType
from ...._codegen.vectors import lanes, splat, vector_for
from ...._codegen.wide import as_wide
from ...._microkernels.conversion import Block, convert
from ...._microkernels.shapes import Matrix
from ...._microkernels.stencil import pooled
from ...._microkernels.summation import FLOAT64_BLOCK, bank, rounded_away, withdraw
from ...._microkernels.window import STAGE_ELEMENTS, Box, offset_of
from ...._operations.dtypes import FLOAT64
from ...._operations.geometry import Span, ceil_div
from ...._operations.reductions import MAXIMUM, MEAN
from ...._runtime.watch import is_interrupted
from ..regions import Pool, Region, count_pieces, divisor_of, each_pixel, is_abandoned, piece_at

RUN = 8  # vectors
_LEAD = 8 * RUN  # vectors to prefetch ahead


class LargeWindows(Pool):
    reduction: Constant


def _totals_type(job: Any) -> VectorType:
    return VectorType(FLOAT64 if job.constants["reduction"] == MEAN else job.element.work, job.element.lanes)


def _totals_code(code: Code, job: JobReader) -> Code:
    return code.of(FLOAT64) if job.reduction == MEAN else code


def _in_memory(totals: Code, job: JobReader, place: Value) -> Value:
    """With channels last, a window's totals lie in `job.partial`."""
    return totals.at(totals.builder.bitcast(job.partial, totals.scalar.as_pointer()), place)


def _reduce_run(code: Code, job: JobReader, addresses: list[Value], mask: Value, lead: Value) -> Value:
    """It prefetches the run that lies `lead` further on, unless that is 0. Sums go in pairs, which rounds least."""
    with code.builder.if_then(code.holds(lead, "!=", 0)):
        for address in addresses:
            code.prefetch(code.at(address, lead))
    terms = [code.load(address, mask) for address in addresses]
    while job.reduction == MEAN and len(terms) > 1:
        terms = [*terms[2:], code.add(*terms[:2])]
    run = pooled(code, job, terms)
    return run if mask is None else code.builder.select(mask, run, code.splat(job.fill))


@primitive(_totals_type)
def _as_totals(code: Code, job: JobReader, run: Value) -> Value:
    return code.convert(run, code.element.work, _totals_code(code, job).element.work)


@primitive(_totals_type)
def _merged(code: Code, job: JobReader, a: Value, b: Value) -> Value:
    return pooled(_totals_code(code, job), job, [a, b])


@primitive(_totals_type)
def _with_loss(code: Code, job: JobReader, lost: Value, a: Value, b: Value) -> Value:
    """Adds what merging `a` and `b` rounds away."""
    totals = _totals_code(code, job)
    return totals.add(lost, rounded_away(totals, a, b)) if job.reduction == MEAN else lost


@primitive(lambda job: numba.from_dtype(_totals_type(job).element.work))
def _result(code: Code, job: JobReader, totals: Value, divisor: Value) -> Value:
    if job.reduction == MEAN:
        return code.builder.fdiv(_totals_code(code, job).total(totals), divisor)
    return code.extreme_lane(totals, ">" if job.reduction == MAXIMUM else "<")


@primitive(vector_for)
def _last_cells(code: Code, job: JobReader, first: Value, count: Value) -> Value:
    """Reduces the last `count` cells of a row, which are fewer than a vector."""
    return _reduce_run(code, job, [first], code.mask(count), 0)


@primitive(vector_for)
def _with_run(code: Code, job: JobReader, earlier: Value, first: Value, vectors: Value, lead: Value) -> Value:
    result = code.variable(earlier)

    def emit(length: int) -> None:
        run = _reduce_run(code, job, [code.at(first, i * code.lanes) for i in range(length)], None, lead)
        code.builder.store(pooled(code, job, [earlier, run]), result)

    code.switch(vectors, range(1, RUN + 1), emit)
    return code.builder.load(result)


@kernel
def _reduce_rows(job: LargeWindows, cells: Matrix, rows: int, count: int) -> Vector:
    if cells.stride == count:  # the rows join up
        rows, count = 1, rows * count
    nothing, lead = splat(job, job.fill), job.prefetches * _LEAD * lanes(job)
    totals, (vectors, rest) = _as_totals(job, nothing), divmod(count, lanes(job))
    for i in range(rows):
        line = cells.data + i * cells.stride
        # The partial vector joins the first run, so that a short row is widened only once.
        run = _last_cells(job, line + vectors * lanes(job), rest) if rest else nothing
        for first in range(0, vectors, RUN):
            if first:
                totals, run = _merged(job, totals, _as_totals(job, run)), nothing
            run = _with_run(job, run, line + first * lanes(job), min(RUN, vectors - first), lead)
        totals = _merged(job, totals, _as_totals(job, run))
    return totals


@kernel
def _reduce_planes(job: LargeWindows, region: Region, channels: Span, results: Matrix) -> None:
    divisor, pieces = divisor_of(job, region.planes, region.rows, region.columns), count_pieces(region)
    if pieces == 1 and not region.source.needs_converting:  # it lies alike in every channel
        cells, rows, count, _ = piece_at(job, region, channels.first, 0)
        for i in range(channels.count):
            plane = Matrix(cells.data + i * region.source.strides.channel, cells.row)
            results.data[i * results.stride] = _result(job, _reduce_rows(job, plane, rows, count), divisor)
        return
    for i in range(channels.count):
        whole = lost = _as_totals(job, splat(job, job.fill))
        for number in range(pieces):
            if is_abandoned(job, number):
                break
            cells, rows, count, _ = piece_at(job, region, channels.first + i, number)
            piece = _reduce_rows(job, Matrix(cells.data, cells.row), rows, count)
            whole, lost = _merged(job, whole, piece), _with_loss(job, lost, whole, piece)
        results.data[i * results.stride] = _result(job, _merged(job, whole, lost), divisor)


def pool_planes(job: LargeWindows, item: int, previous: int) -> None:
    each_pixel(job, item, _reduce_planes)


@primitive()
def _clear_totals(code: Code, job: JobReader, count: Value) -> None:
    totals, nothing = _totals_code(code, job), _as_totals(code, job, code.splat(job.fill))
    with code.loop(code.vectors_for(count)) as vector:
        totals.store(_in_memory(totals, job, code.times(vector, code.lanes)), nothing)


@primitive()
def _merge_bundles(code: Code, job: JobReader, cells: Matrix, bundles: Value, places: Span, lead: Value) -> None:
    """Merges bundles into these places of the totals. The rest of the last vector is written back unchanged."""
    totals = _totals_code(code, job)

    def merge(length: int, place: Value, mask: Value) -> None:
        addresses = [code.at(code.at(cells.data, place), i, cells.stride) for i in range(length)]
        run = _as_totals(code, job, _reduce_run(code, job, addresses, mask, lead))
        address = _in_memory(totals, job, code.plus(places.first, place))
        totals.store(address, pooled(totals, job, [totals.load(address), run]))

    def emit(length: int) -> None:
        with code.loop(code.vectors_for(places.count)) as vector:
            place = code.times(vector, code.lanes)
            code.on_first(code.builder.sub(places.count, place), lambda mask: merge(length, place, mask))

    code.switch(bundles, range(1, RUN + 1), emit)


@primitive()
def _write_pixel(code: Code, job: JobReader, channels: Value, divisor: Value, results: Value) -> None:
    """Merges the totals of a bundle's pixels, and writes the window's result."""
    totals = _totals_code(code, job)
    with code.loop(code.vectors_for(channels)) as vector:
        place, merged = code.times(vector, code.lanes), code.variable(_as_totals(code, job, code.splat(job.fill)))
        with code.loop(job.abreast) as pixel:
            own = totals.load(_in_memory(totals, job, code.plus(place, code.times(pixel, channels))))
            code.update(merged, lambda a, b: pooled(totals, job, [a, b]), own)
        if job.reduction == MEAN:
            code.update(merged, totals.divide, totals.splat(divisor))
        result = code.convert(code.builder.load(merged), totals.element.work, code.element.work)
        code.on_first(code.builder.sub(channels, place), lambda mask: code.store(code.at(results, place), result, mask))


@kernel
def _count_runs(job: LargeWindows, region: Region) -> int:
    """The number of runs in the window. A run is up to `RUN` bundles in one row."""
    return region.planes.inside * region.rows.inside * ceil_div(region.columns.inside, RUN * job.abreast)


@kernel
def _take_run(job: LargeWindows, region: Region, channels: Span, number: int) -> None:
    """Merges one run into the totals, as many channels at a time as the stage holds. A short last bundle goes apart.

    The stage holds all the channels if several pixels are abreast, so their places are adjacent.
    """
    planes, rows, columns, output, source, corner = region
    longest = RUN * job.abreast
    line, run = divmod(number, ceil_div(columns.inside, longest))
    plane, row = divmod(line, rows.inside)
    left = run * longest
    pixels = Box(0, plane * planes.step, row * rows.step, left, 1, min(longest, columns.inside - left))
    most = STAGE_ELEMENTS // longest if source.needs_converting else channels.count
    bundles, rest = divmod(pixels.columns, job.abreast)
    for first in range(0, channels.count, most):
        count = min(most, channels.count - first)
        offset = corner + offset_of(source.strides, pixels, channels.first + first)
        cells = Matrix(source.data + offset, source.strides.column)
        if source.needs_converting:
            block = Block(output.image, offset, pixels.columns, count, job.source.column, job.source.channel)
            cells = Matrix(job.stage, count)
            convert(job, job.x, job.reader, block, cells)
        step = job.abreast * cells.stride
        lead = job.prefetches * max(RUN * step, _LEAD * lanes(job))
        if bundles:
            _merge_bundles(job, Matrix(cells.data, step), bundles, Span(first, job.abreast * count), lead)
        if rest:
            _merge_bundles(job, Matrix(cells.data + bundles * step, step), 1, Span(first, rest * count), lead)


@kernel
def _reduce_pixels(job: LargeWindows, region: Region, channels: Span, results: Matrix) -> None:
    width, runs = job.abreast * channels.count, _count_runs(job, region)
    sums, carries = Matrix(as_wide(job.partial), 0), as_wide(job.carries)
    _clear_totals(job, width + lanes(job))  # the last pixel's last vector may reach so far
    for done in range(1, runs + 1):
        _take_run(job, region, channels, done - 1)
        if done % FLOAT64_BLOCK == 0:
            if is_interrupted(job.watch):
                return
            if job.reduction == MEAN:
                bank(carries, sums, 1, width, done == FLOAT64_BLOCK)
    if job.reduction == MEAN and runs >= FLOAT64_BLOCK:
        withdraw(carries, sums, 1, width)
    _write_pixel(job, channels.count, divisor_of(job, region.planes, region.rows, region.columns), results.data)


def pool_pixels(job: LargeWindows, item: int, previous: int) -> None:
    each_pixel(job, item, _reduce_pixels)
