"""Copies each value to the cell that its index names, as an unsigned integer. If an index repeats, the last wins."""

from ...._codegen.jit import kernel
from ...._codegen.job import Job
from ...._codegen.types import Pointer, Scalar, Table
from ...._codegen.vectors import as_table
from ...._microkernels.conversion import Access, Block, convert
from ...._microkernels.shapes import Matrix
from ...._microkernels.window import Box, Window, offset_of
from ...._operations.geometry import Strides, ceil_div
from ...._runtime.watch import is_interrupted


class Unpool(Window):
    indices: Table
    index_strides: Strides
    index_reader: Access
    chunk: int


@kernel
def _read(job: Job, operand: Pointer, access: Access, image: int, offset: int, stage: Pointer) -> Scalar:
    if not access.converter:
        return operand[offset]
    convert(job, operand, access, Block(image, offset, 1, 1, 0, 0), Matrix(stage, 0))
    return stage[0]


@kernel
def _write(job: Unpool, image: int, offset: int, value: Scalar) -> None:
    if job.writer.converter:
        job.stage[0] = value
        convert(job, job.y, job.writer, Block(image, offset, 1, 1, 0, 0), Matrix(job.stage, 0))
    else:
        job.y[offset] = value


@kernel
def _move_cell(job: Unpool, cell: Box, channel: int) -> None:
    place, image = offset_of(job.index_strides, cell, channel), cell.image
    index = _read(job, job.indices, job.index_reader, image, place, as_table(job.stage))
    if 0 <= index < job.depth.out * job.height.out * job.width.out:
        plane, top, left = 0, 0, index
        if job.depth.out > 1 or not job.rows_join:
            line, left = divmod(index, job.width.out)
            plane, top = divmod(line, job.height.out)
        value = _read(job, job.x, job.reader, image, offset_of(job.source, cell, channel), job.stage)
        _write(job, image, offset_of(job.result, Box(image, plane, top, left, 1, 1), channel), value)


def unpool(job: Unpool, item: int, previous: int) -> None:
    """An item is one chunk of channels of one image, so no two threads write to a cell."""
    image, chunk = divmod(item, ceil_div(job.channels, job.chunk))
    for plane in range(job.depth.size):
        for row in range(job.height.size):
            for column in range(job.width.size):
                if column % 1024 == 0 and is_interrupted(job.watch):
                    return
                for channel in range(chunk * job.chunk, min(job.channels, (chunk + 1) * job.chunk)):
                    _move_cell(job, Box(image, plane, row, column, 1, 1), channel)
