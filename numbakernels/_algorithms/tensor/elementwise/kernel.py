"""Applies a chain or a clamp to one band at a time, by treating the first operand as a convolution's sums."""

from typing import NamedTuple

from ...._codegen.calls import call_address
from ...._codegen.jit import kernel
from ...._codegen.types import Leaf, Pointer, Table
from ...._codegen.vectors import address_of, element_bytes, present
from ...._microkernels.chain import OPERAND_SLOTS, run_chain
from ...._microkernels.conversion import Block, convert
from ...._microkernels.runs import pick_run, transpose
from ...._microkernels.scatter import ROWS, convert_part, scatter_planes
from ...._microkernels.shapes import Matrix
from ...._microkernels.window import Box, Strip, Window, band_at, offset_of
from ...._operations.geometry import Span


class Others(NamedTuple):
    second: Pointer
    third: Pointer
    fourth: Pointer
    fifth: Pointer
    sixth: Pointer


class Readers(NamedTuple):
    """Converters for the operands that are not of the work type, or whose columns are neither dense nor broadcast."""

    second: Leaf
    third: Leaf
    fourth: Leaf
    fifth: Leaf
    sixth: Leaf


class Bands(Window):
    strip: Pointer  # a band for each operand, in case it needs converting or reordering
    transposes: int  # its rows are adjacent, rather than its columns
    picks: Table  # if its rows are shuffled: where each column lies in its row
    others: Others
    other_readers: Readers
    other_count: int
    batch_axes: int
    batch_sizes: Table  # the last axis first
    other_strides: Table  # of each, in bytes: along the batch axes in that order, along rows and along columns


@kernel
def _gather(job: Bands, band: Box, target: Matrix) -> None:
    offset = offset_of(job.source, band, 0)
    if present(job.picks):
        for i in range(band.rows):
            pick_run(target.data + i * target.stride, job.x + (offset + i * job.source.row), job.picks, band.columns)
    elif job.transposes:
        transpose(job, Matrix(job.x + offset, job.source.column), band.columns, band.rows, target)
    else:
        block = Block(band.image, offset, band.rows, band.columns, job.source.row, job.source.column)
        convert(job, job.x, job.reader, block, target)


@kernel
def _point_at_others(job: Bands, band: Box) -> None:
    for i in range(job.other_count):
        strides, entry = job.other_strides + i * (job.batch_axes + 2), job.operands + OPERAND_SLOTS * i
        row, column = strides[job.batch_axes], strides[job.batch_axes + 1]
        image, offset = band.image, band.top * row + band.left * column
        for axis in range(job.batch_axes):
            image, index = divmod(image, job.batch_sizes[axis])
            offset += index * strides[axis]
        address, size = address_of(job.others[i]) + offset, element_bytes(job)
        if job.other_readers[i]:
            copy = Matrix(job.strip + (1 + i) * band.rows * band.columns, band.columns)
            rows, columns = band.rows, band.columns
            if row == columns * column:  # the rows join up
                rows, columns = 1, rows * columns
            call_address(job.other_readers[i], job, address, Block(0, 0, rows, columns, row, column), copy)
            address, row, column = address_of(copy.data), copy.stride * size, size
        entry[0], entry[1], entry[2] = address, row // size, column // size


def elementwise(job: Bands, item: int, previous: int) -> None:
    """An item is one band. The job has a clamp or a chain, but not both."""
    band, is_direct = band_at(job, item), not job.clamps and not job.writer.converter
    source = Matrix(job.x + offset_of(job.source, band, 0), job.source.row)
    target = Matrix(job.y + offset_of(job.result, band, 0), job.result.row)
    if present(job.picks) or job.reader.converter:
        is_a_copy = is_direct and not job.chain_length
        source = target if is_a_copy else Matrix(job.strip, band.columns)
        _gather(job, band, source)
        if is_a_copy:
            return
    if not job.chain_length:
        scatter_planes(job, band, Span(0, 1), Strip(source.data, source.stride, 0))
        return
    _point_at_others(job, band)
    results = target if is_direct else Matrix(job.strip, band.columns)
    run_chain(job, source, results, band.rows, band.columns)
    if not is_direct:
        convert_part(job, job.y, job.writer, job.result, band, 0, ROWS, results.data)
