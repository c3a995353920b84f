"""An item sums one part of the cells of some channels. The lanes hold cells in planes, and otherwise channels."""

from ...._codegen.jit import kernel
from ...._codegen.job import Job
from ...._codegen.types import Pointer, Vector
from ...._codegen.vectors import first_lanes, lanes, load, splat, store, total, zero
from ...._microkernels.runs import copy_run, fill_run
from ...._microkernels.shapes import Matrices, row_of
from ...._operations.geometry import Span, ceil_div, piece_of

_PIXELS_IN_REGISTERS = 16  # before their sum is added to the one in memory


class Deviating(Job):
    """A row of each matrix is a channel."""

    x: Matrices
    centre: Matrices
    y: Matrices
    channels: int
    cells: int
    part_length: int
    chunk: int  # channels in an item
    centres: Pointer  # those of a chunk, side by side
    sums: Pointer


@kernel
def _locate(job: Deviating, item: int) -> tuple[int, Span, int, Span]:
    """An item's matrix, its channels, the number of its part, and that part's cells."""
    rest, chunk = divmod(item, ceil_div(job.channels, job.chunk))
    matrix, part = divmod(rest, ceil_div(job.cells, job.part_length))
    return matrix, piece_of(job.channels, chunk, job.chunk), part, piece_of(job.cells, part, job.part_length)


@kernel
def _write(job: Deviating, matrix: int, channel: int, part: int, summed: float) -> None:
    row_of(job.y, matrix, channel)[part * job.y.column] = summed * (ceil_div(job.cells, job.part_length) / job.cells)


@kernel
def _squared(value: Vector) -> Vector:
    return value * value


def deviations_in_planes(job: Deviating, item: int, previous: int) -> None:
    matrix, channels, part, cells = _locate(job, item)
    paired = cells.count - cells.count % (2 * lanes(job))
    for channel in range(channels.first, channels.first + channels.count):
        row, centre = row_of(job.x, matrix, channel) + cells.first, splat(job, row_of(job.centre, matrix, channel)[0])
        even = odd = zero(job)
        for i in range(0, paired, 2 * lanes(job)):
            even, odd = even + _squared(load(row + i) - centre), odd + _squared(load(row + (i + lanes(job))) - centre)
        for i in range(paired, cells.count, lanes(job)):
            even = even + first_lanes(_squared(load(row + i, cells.count - i) - centre), cells.count - i)
        _write(job, matrix, channel, part, total(even + odd))


def deviations_of_pixels(job: Deviating, item: int, previous: int) -> None:
    matrix, channels, part, cells = _locate(job, item)
    corner = row_of(job.x, matrix, channels.first) + cells.first * job.x.column
    copy_run(job.centres, row_of(job.centre, matrix, channels.first), job.centre.row, channels.count)
    fill_run(job.sums, 0, channels.count)
    for first in range(0, cells.count, _PIXELS_IN_REGISTERS):
        for i in range(0, channels.count, lanes(job)):
            count, sums = channels.count - i, zero(job)
            centre = load(job.centres + i, count)
            for pixel in range(first, min(first + _PIXELS_IN_REGISTERS, cells.count)):
                sums = sums + _squared(load(corner + (pixel * job.x.column + i), count) - centre)
            store(job.sums + i, load(job.sums + i, count) + sums, count)
    for i in range(channels.count):
        _write(job, matrix, channels.first + i, part, job.sums[i])
