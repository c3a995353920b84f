"""One task packs the right factors into panels, and another multiplies a block of rows at a time by those."""

from ...._codegen.jit import kernel, routine
from ...._codegen.job import Job
from ...._codegen.types import Pointer
from ...._codegen.vectors import lanes
from ...._microkernels.matrix import Panels, Product, multiply, nowhere
from ...._microkernels.runs import copy_run, fill_run, transpose
from ...._microkernels.shapes import Destination, Indexed, Matrices, Matrix, PrefetchList, row_of
from ...._operations.geometry import Span, ceil_div, piece_of


class MatrixPacking(Job):
    """The panels have a group for each matrix."""

    source: Matrices
    y: Pointer
    panels: Panels
    k: int


def pack_matrices(job: MatrixPacking, item: int, previous: int) -> None:
    """An item is one panel."""
    matrix, number = divmod(item, job.panels.number)
    columns, source = piece_of(job.panels.channels, number, job.panels.width), job.source
    corner = row_of(source, matrix, 0) + columns.first * source.column
    panel = Matrix(job.y + item * job.k * job.panels.width, job.panels.width)
    if columns.count < panel.stride:
        fill_run(panel.data, 0, job.k * panel.stride)
    if source.row == 1:
        transpose(job, Matrix(corner, source.column), columns.count, job.k, panel)
        return
    for i in range(job.k):
        copy_run(panel.data + i * panel.stride, corner + i * source.row, source.column, columns.count)


class Batched(Product):
    """`weights` holds the packed right factors."""

    left: Matrices
    results: Matrices  # their columns are adjacent
    rows: int
    block: int  # rows in an item
    sums: Pointer  # of a block and one panel


@kernel
def locate_rows(job: Batched, item: int) -> tuple[int, Span]:
    """An item is a block of rows of one matrix."""
    matrix, block = divmod(item, ceil_div(job.rows, job.block))
    return matrix, piece_of(job.rows, block, job.block)


@kernel
def multiply_panel(
    job: Batched, left: Pointer, rows: int, matrix: int, number: int, sums: Matrix, destination: Destination
) -> None:
    """The arguments `sums` and `destination` are those of `multiply`."""
    width = job.panels.width
    panel = Matrix(job.weights + (matrix * job.panels.number + number) * job.k * width, width)
    columns, factor = piece_of(job.panels.channels, number, width), Indexed(left, job.starts, rows, job.offsets, job.k)
    multiply(job, factor, panel, columns.count, sums, 0, destination, PrefetchList(0, 0))


@routine
def write_product(job: Batched, left: Pointer, matrix: int, rows: Span) -> None:
    """Multiplies the block at `left` into these rows of the result. A panel of whole vectors goes straight there."""
    sums = Matrix(job.sums, job.panels.width)
    for number in range(job.panels.number):
        columns = piece_of(job.panels.channels, number, job.panels.width)
        target = row_of(job.results, matrix, rows.first) + columns.first
        if columns.count % lanes(job) == 0:
            multiply_panel(job, left, rows.count, matrix, number, sums, Destination(target, target, job.results.row, 0))
            continue
        multiply_panel(job, left, rows.count, matrix, number, sums, nowhere(job))
        for i in range(rows.count):
            copy_run(target + i * job.results.row, sums.data + i * sums.stride, 1, columns.count)


def batched_product(job: Batched, item: int, previous: int) -> None:
    matrix, rows = locate_rows(job, item)
    write_product(job, row_of(job.left, matrix, rows.first), matrix, rows)
