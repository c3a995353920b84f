"""Vector averages over large or uneven windows: adaptive and global pooling.

Short runs are summed in the work type, and their sums in float64.
"""

from ..._codegen.jit import kernel
from ..._codegen.types import Vector
from ..._codegen.vectors import lanes, load, splat, store, total, zero
from ..._codegen.wide import as_wide, load_wide, narrow, store_wide, widen
from ..._microkernels.conversion import Block, convert
from ..._microkernels.shapes import Matrix
from ..._microkernels.summation import FLOAT64_BLOCK, add_compensated, bank, withdraw
from ..._microkernels.window import STAGE_ELEMENTS, Box, offset_of
from ..._operations.geometry import Span
from ..._runtime.watch import is_interrupted
from ..general_pool.regions import (
    Pool,
    Region,
    Source,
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
def _add_pixels(job: Pool, source: Source, pixels: Box, channels: Span) -> None:
    """Add a run of one row to the sums, as many channels at a time as the stage holds."""
    most = STAGE_ELEMENTS // _RUN if source.needs_converting else channels.count
    for first in range(0, channels.count, most):
        count, offset = min(most, channels.count - first), offset_of(source.strides, pixels, channels.first + first)
        cells = Matrix(source.data + offset, source.strides.column)
        if source.needs_converting:
            block = Block(pixels.image, offset, pixels.columns, count, job.source.column, job.source.channel)
            cells = Matrix(job.stage, count)
            convert(job, job.x, job.reader, block, cells)
        for i in range(0, count, lanes(job)):
            run = zero(job)
            if count - i >= lanes(job):
                for j in range(pixels.columns):
                    run = run + load(cells.data + (j * cells.stride + i))
            else:
                for j in range(pixels.columns):
                    run = run + load(cells.data + (j * cells.stride + i), count - i)
            store_wide(job.partial, first + i, load_wide(job.partial, first + i) + widen(run))


@kernel
def _sum_pixels(job: Pool, region: Region, channels: Span) -> None:
    planes, rows, columns, output, source, _ = region
    for i in range(0, channels.count, lanes(job)):
        store_wide(job.partial, i, widen(zero(job)))
    runs, sums, carries = 0, Matrix(as_wide(job.partial), 0), as_wide(job.carries)
    for plane in range(planes.start, planes.stop, planes.step):
        for row in range(rows.start, rows.stop, rows.step):
            for left in range(columns.start, columns.stop, _RUN):
                run = Box(output.image, plane, row, left, 1, min(_RUN, columns.stop - left))
                _add_pixels(job, source, run, channels)
                runs += 1
                if runs % FLOAT64_BLOCK == 0:
                    if is_interrupted(job.watch):
                        return
                    bank(carries, sums, 1, channels.count, runs == FLOAT64_BLOCK)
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
