"""Vector averages over large or uneven windows: adaptive and global pooling.

Short runs are summed in the work type, and their sums in float64.
"""

from collections.abc import Callable

from ..._codegen.code import Code, Value
from ..._codegen.jit import kernel
from ..._codegen.primitive import primitive
from ..._codegen.types import Vector
from ..._codegen.vectors import lanes, load, splat, store, total, vector_for, zero
from ..._codegen.wide import as_wide, load_wide, narrow, store_wide, widen
from ..._microkernels.conversion import Block, convert
from ..._microkernels.shapes import Matrix
from ..._microkernels.summation import FLOAT64_BLOCK, add_compensated, bank, withdraw
from ..._microkernels.window import STAGE_ELEMENTS, Box, offset_of
from ..._operations.geometry import Span, ceil_div
from ..._runtime.watch import is_interrupted
from ..general_pool.regions import (
    Pool,
    Region,
    count_pieces,
    divisor_of,
    each_pixel,
    is_abandoned,
    piece_of,
)

_RUN = 8  # vectors


@kernel
def _sum_rows(job: Pool, cells: Matrix, rows: int, count: int) -> Vector:
    if cells.stride == count:  # the rows join up
        rows, count = 1, rows * count
    sums = widen(zero(job))
    for i in range(rows):
        line, first = cells.data + i * cells.stride, 0
        while first < count:
            run, stop = zero(job), min(count, first + _RUN * lanes(job))
            while first < stop:
                run, first = run + load(line + first, count - first), first + lanes(job)
            sums = sums + widen(run)
    return sums


@kernel
def _plane_means(job: Pool, region: Region, channels: Span, results: Matrix) -> None:
    divisor, pieces = divisor_of(job, region.planes, region.rows, region.columns), count_pieces(region)
    if pieces == 1 and not region.source.needs_converting:  # it lies alike in every channel
        cells, rows, count, _ = piece_of(job, region, channels.first, 0)
        for i in range(channels.count):
            plane = Matrix(cells.data + i * region.source.strides.channel, cells.row)
            results.data[i * results.stride] = total(_sum_rows(job, plane, rows, count)) / divisor
        return
    for i in range(channels.count):
        whole, lost = 0.0, 0.0
        for number in range(pieces):
            if is_abandoned(job, number):
                break
            cells, rows, count, _ = piece_of(job, region, channels.first + i, number)
            block = total(_sum_rows(job, Matrix(cells.data, cells.row), rows, count))
            whole, lost = add_compensated(whole, lost, block) if number else (block, 0.0)
        results.data[i * results.stride] = (whole + lost) / divisor


def average_planes(job: Pool, item: int, previous: int) -> None:
    each_pixel(job, item, _plane_means)


@kernel
def count_runs(region: Region) -> int:
    """Of up to `_RUN` pixels in one row."""
    return region.planes.inside * region.rows.inside * ceil_div(region.columns.inside, _RUN)


@kernel
def take_run(
    job: Pool, region: Region, channels: Span, number: int, take: Callable[[Pool, Matrix, int, Span], None]
) -> None:
    """Hands `take` a run's cells and its length, with as many of the channels at a time as the stage holds."""
    planes, rows, columns, output, source, corner = region
    line, run = divmod(number, ceil_div(columns.inside, _RUN))
    plane, row = divmod(line, rows.inside)
    pixels = Box(0, plane * planes.step, row * rows.step, run * _RUN, 1, min(_RUN, columns.inside - run * _RUN))
    most = STAGE_ELEMENTS // _RUN if source.needs_converting else channels.count
    for first in range(0, channels.count, most):
        count, offset = (
            min(most, channels.count - first),
            corner + offset_of(source.strides, pixels, channels.first + first),
        )
        cells = Matrix(source.data + offset, source.strides.column)
        if source.needs_converting:
            block = Block(output.image, offset, pixels.columns, count, job.source.column, job.source.channel)
            cells = Matrix(job.stage, count)
            convert(job, job.x, job.reader, block, cells)
        take(job, cells, pixels.columns, Span(first, count))


@primitive(vector_for)
def _sum_of_run(code: Code, first: Value, stride: Value, pixels: Value, channels: Value) -> Value:
    total = code.variable(code.vector(None))

    def emit(mask: Value) -> None:
        with code.loop(pixels) as pixel:
            code.update(total, code.add, code.load(code.at(first, pixel, stride), mask))

    code.on_first(channels, emit)
    return code.builder.load(total)


@kernel
def _add_run(job: Pool, cells: Matrix, pixels: int, channels: Span) -> None:
    for i in range(0, channels.count, lanes(job)):
        run, place = _sum_of_run(cells.data + i, cells.stride, pixels, channels.count - i), channels.first + i
        store_wide(job.partial, place, load_wide(job.partial, place) + widen(run))


@kernel
def _sum_pixels(job: Pool, region: Region, channels: Span) -> None:
    for i in range(0, channels.count, lanes(job)):
        store_wide(job.partial, i, widen(zero(job)))
    runs, sums, carries = count_runs(region), Matrix(as_wide(job.partial), 0), as_wide(job.carries)
    for done in range(1, runs + 1):
        take_run(job, region, channels, done - 1, _add_run)
        if done % FLOAT64_BLOCK == 0:
            if is_interrupted(job.watch):
                return
            bank(carries, sums, 1, channels.count, done == FLOAT64_BLOCK)
    if runs >= FLOAT64_BLOCK:
        withdraw(carries, sums, 1, channels.count)


@kernel
def _pixel_mean(job: Pool, region: Region, channels: Span, results: Matrix) -> None:
    _sum_pixels(job, region, channels)
    divisor = divisor_of(job, region.planes, region.rows, region.columns)
    for i in range(0, channels.count, lanes(job)):
        sums = load_wide(job.partial, i)
        store(results.data + i, narrow(job, sums / splat(sums, divisor)), channels.count - i)


def average_pixels(job: Pool, item: int, previous: int) -> None:
    each_pixel(job, item, _pixel_mean)
