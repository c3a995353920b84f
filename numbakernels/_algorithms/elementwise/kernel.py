"""The first operand takes the place of a strip of sums."""

from typing import NamedTuple

from ..._codegen.jit import kernel
from ..._codegen.types import Pointer, Table
from ..._codegen.vectors import address_of, present
from ..._microkernels.chain import run_chain
from ..._microkernels.conversion import Block, convert
from ..._microkernels.runs import pick_run, transpose
from ..._microkernels.scatter import scatter_planes
from ..._microkernels.shapes import Matrix
from ..._microkernels.window import Box, Strip, Window, band_at, offset_of
from ..._operations.geometry import Span


class Others(NamedTuple):
    """They are of the work type, and their columns are adjacent or repeat one element."""

    second: Pointer
    third: Pointer
    fourth: Pointer
    fifth: Pointer
    sixth: Pointer


class Bands(Window):
    strip: Pointer  # if the first operand needs converting or reordering
    transposes: int  # its rows are adjacent, rather than its columns
    picks: Table  # if its rows are shuffled: where each column lies in its row
    others: Others
    other_count: int
    batch_axes: int
    batch_sizes: Table  # the last axis first
    other_strides: Table  # of each: along the batch axes in that order, along rows and along columns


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
        strides, entry = job.other_strides + i * (job.batch_axes + 2), job.operands + 3 * i
        row, column = strides[job.batch_axes], strides[job.batch_axes + 1]
        image, offset = band.image, band.top * row + band.left * column
        for axis in range(job.batch_axes):
            image, index = divmod(image, job.batch_sizes[axis])
            offset += index * strides[axis]
        entry[0], entry[1], entry[2] = address_of(job.others[i] + offset), row, column


def elementwise(job: Bands, item: int, previous: int) -> None:
    band, is_direct = band_at(job, item), not job.clamps and not job.writer.converter
    source = Matrix(job.x + offset_of(job.source, band, 0), job.source.row)
    target = Matrix(job.y + offset_of(job.result, band, 0), job.result.row)
    if present(job.picks) or job.reader.converter:
        is_a_copy = is_direct and not job.chain_length
        source = target if is_a_copy else Matrix(job.strip, band.columns)
        _gather(job, band, source)
        if is_a_copy:
            return
    if is_direct and job.chain_length:
        _point_at_others(job, band)
        run_chain(job, source, target, band.rows, band.columns)
    else:
        scatter_planes(job, band, Span(0, 1), Strip(source.data, source.stride, 0))
