"""An item sums one part of the cells of some channels. The lanes hold cells in planes, and otherwise channels."""

from ...._codegen.jit import kernel
from ...._codegen.job import Job
from ...._codegen.types import Pointer, Vector
from ...._codegen.vectors import first_lanes, lanes, load, prefetch, splat, store, total, zero
from ...._microkernels.runs import copy_run, fill_run
from ...._microkernels.shapes import Matrices, row_of
from ...._operations.geometry import Span, ceil_div, piece_of

_PIXELS_IN_REGISTERS = 8  # before their sum is added to the one in memory


class Covarying(Job):
    """A row of each matrix is a channel."""

    a: Matrices
    a_centre: Matrices
    b: Matrices
    b_centre: Matrices
    y: Matrices
    channels: int
    cells: int
    part_length: int
    chunk: int  # channels in an item
    lead: int  # how many pixels ahead to prefetch
    a_centres: Pointer  # those of a chunk, side by side
    b_centres: Pointer
    sums: Pointer


@kernel
def _locate(job: Covarying, item: int) -> tuple[int, Span, int, Span]:
    """An item's matrix, its channels, the number of its part, and that part's cells."""
    rest, chunk = divmod(item, ceil_div(job.channels, job.chunk))
    matrix, part = divmod(rest, ceil_div(job.cells, job.part_length))
    return matrix, piece_of(job.channels, chunk, job.chunk), part, piece_of(job.cells, part, job.part_length)


@kernel
def _write(job: Covarying, matrix: int, channel: int, part: int, summed: float) -> None:
    row_of(job.y, matrix, channel)[part * job.y.column] = summed * (ceil_div(job.cells, job.part_length) / job.cells)


@kernel
def _product(a: Pointer, a_centre: Vector, b: Pointer, b_centre: Vector, count: int) -> Vector:
    return (load(a, count) - a_centre) * (load(b, count) - b_centre)


def covariances_in_planes(job: Covarying, item: int, previous: int) -> None:
    matrix, channels, part, cells = _locate(job, item)
    whole, paired = lanes(job), cells.count - cells.count % (2 * lanes(job))
    for channel in range(channels.first, channels.first + channels.count):
        a, b = row_of(job.a, matrix, channel) + cells.first, row_of(job.b, matrix, channel) + cells.first
        a_centre = splat(job, row_of(job.a_centre, matrix, channel)[0])
        b_centre = splat(job, row_of(job.b_centre, matrix, channel)[0])
        even = odd = zero(job)
        for i in range(0, paired, 2 * whole):
            even = even + _product(a + i, a_centre, b + i, b_centre, whole)
            odd = odd + _product(a + (i + whole), a_centre, b + (i + whole), b_centre, whole)
        for i in range(paired, cells.count, whole):
            even = even + first_lanes(_product(a + i, a_centre, b + i, b_centre, cells.count - i), cells.count - i)
        _write(job, matrix, channel, part, total(even + odd))


def covariances_of_pixels(job: Covarying, item: int, previous: int) -> None:
    matrix, channels, part, cells = _locate(job, item)
    a_corner, b_corner = row_of(job.a, matrix, channels.first), row_of(job.b, matrix, channels.first)
    copy_run(job.a_centres, row_of(job.a_centre, matrix, channels.first), job.a_centre.row, channels.count)
    copy_run(job.b_centres, row_of(job.b_centre, matrix, channels.first), job.b_centre.row, channels.count)
    fill_run(job.sums, 0, channels.count)
    stop = cells.first + cells.count
    for first in range(cells.first, stop, _PIXELS_IN_REGISTERS):
        for i in range(0, channels.count, lanes(job)):
            count, sums = channels.count - i, zero(job)
            a_centre, b_centre = load(job.a_centres + i, count), load(job.b_centres + i, count)
            for pixel in range(first, min(first + _PIXELS_IN_REGISTERS, stop)):
                a, b = a_corner + (pixel * job.a.column + i), b_corner + (pixel * job.b.column + i)
                prefetch(a + job.lead * job.a.column)
                prefetch(b + job.lead * job.b.column)
                sums = sums + _product(a, a_centre, b, b_centre, count)
            store(job.sums + i, load(job.sums + i, count) + sums, count)
    for i in range(channels.count):
        _write(job, matrix, channels.first + i, part, job.sums[i])
