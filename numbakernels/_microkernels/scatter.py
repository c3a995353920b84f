"""Writes a strip of sums to a box of the result, through the epilogue.

A box goes out as blocks whose columns run along the result's last axis: the width if it is planar, else the channels.
"""

from .._codegen.jit import kernel, leaf, routine
from .._codegen.types import Pointer
from .._codegen.vectors import block_lanes, present
from .._operations.geometry import Span, Strides
from .conversion import Access, Block, convert
from .epilogue import activate_block, finish_run, moved
from .runs import block_start, transpose
from .shapes import Destination, Matrix
from .transpose import finish_block
from .window import STAGE_ELEMENTS, Box, Strip, Window, destination_at, offset_of

# The axis along which a block's rows follow each other.
CHANNELS, ROWS, PIXELS = map(Strides._fields.index, ("channel", "row", "column"))


@kernel
def _finish_rows(job: Window, sums: Matrix, rows: int, columns: int, destination: Destination, axis: int) -> None:
    for i in range(rows):
        row = moved(destination, i * destination.stride, i if axis == CHANNELS else 0)
        finish_run(job, sums.data + i * sums.stride, columns, row)
    activate_block(job, Matrix(destination.data, destination.stride), rows, columns)


@kernel
def _finish_transposed(job: Window, sums: Matrix, channels: int, pixels: int, destination: Destination) -> None:
    side = block_lanes(job)
    for channel in range(0, channels, side):
        i = block_start(channel, channels, side)
        for pixel in range(0, pixels, side):
            j = block_start(pixel, pixels, side)
            block = Matrix(sums.data + (j * sums.stride + i), sums.stride)
            finish_block(job, block, pixels - j, channels - i, moved(destination, i * destination.stride + j, i))
    activate_block(job, Matrix(destination.data, destination.stride), channels, pixels)


@kernel
def convert_part(
    job: Window, operand: Pointer, access: Access, strides: Strides, part: Box, channel: int, axis: int, dense: Pointer
) -> None:
    column_step = strides.column if job.planar else strides.channel
    block = Block(part.image, offset_of(strides, part, channel), part.rows, part.columns, strides[axis], column_step)
    convert(job, operand, access, block, Matrix(dense, part.columns))


@kernel
def part_at(block: Box, within: Box, channel: int, axis: int) -> tuple[Box, int]:
    """Some of a block's rows and columns as a block of the result, and its first channel."""
    i, j = within.top, within.left
    rows, columns = min(within.rows, block.rows - i), min(within.columns, block.columns - j)
    top, left = block.top + (i if axis == ROWS else 0), block.left + (i if axis == PIXELS else j)
    first = channel + (i if axis == CHANNELS else j if axis == PIXELS else 0)
    return Box(block.image, block.plane, top, left, rows, columns), first


@kernel
def staged_sums(job: Window, sums: Matrix, transposed: int, i: int, j: int, part: Box) -> Matrix:
    """The sums of the part that starts at row `i` and column `j`, transposed into the stage if need be."""
    if not transposed:
        return Matrix(sums.data + (i * sums.stride + j), sums.stride)
    stage = Matrix(job.stage, part.columns)
    transpose(job, Matrix(sums.data + (j * sums.stride + i), sums.stride), part.columns, part.rows, stage)
    return stage


@leaf
def scatter_converted(job: Window, sums: Matrix, transposed: int, block: Box, channel: int, axis: int) -> None:
    """Part by part, the epilogue runs in the stage, between converting the residual and converting the result."""
    width = min(block.columns, STAGE_ELEMENTS // (block_lanes(job) if transposed else 1))
    height, addends = STAGE_ELEMENTS // width, job.stage + STAGE_ELEMENTS
    for i in range(0, block.rows, height):
        for j in range(0, block.columns, width):
            part, first = part_at(block, Box(0, 0, i, j, height, width), channel, axis)
            source = staged_sums(job, sums, transposed, i, j, part)
            if present(job.residual):
                convert_part(job, job.residual, job.residual_reader, job.residual_strides, part, first, axis, addends)
            stage = Destination(job.stage, addends, part.columns, first)
            _finish_rows(job, source, part.rows, part.columns, stage, axis)
            convert_part(job, job.y, job.writer, job.result, part, first, axis, job.stage)


@routine
def scatter_pixels(job: Window, box: Box, channels: Span, strip: Strip) -> None:
    """The strip has its channels last."""
    lines, pixels = box.rows, box.columns
    if job.rows_join and pixels == job.width.out and strip.row == pixels * strip.pitch:
        lines, pixels = 1, lines * pixels
    rows, columns, axis = (channels.count, pixels, CHANNELS) if job.planar else (pixels, channels.count, PIXELS)
    pixels_join = not job.planar and strip.pitch == columns and job.result.column == columns
    if pixels_join and not present(job.bias) and not job.writer.converter:
        rows, columns = 1, rows * columns
    for i in range(lines):
        sums = Matrix(strip.data + i * strip.row, strip.pitch)
        block = Box(box.image, box.plane, box.top + i, box.left, rows, columns)
        if job.writer.converter:
            scatter_converted(job, sums, job.planar, block, channels.first, axis)
        elif job.planar:
            _finish_transposed(job, sums, rows, columns, destination_at(job, block, channels.first, job.result.channel))
        else:
            _finish_rows(job, sums, rows, columns, destination_at(job, block, channels.first, job.result.column), axis)


@routine
def scatter_planes(job: Window, box: Box, channels: Span, strip: Strip) -> None:
    """Both the strip and the result are planar."""
    blocks, rows, stride, axis = channels.count, box.rows, strip.row, ROWS
    if box.rows == 1:
        blocks, rows, stride, axis = 1, channels.count, strip.pitch, CHANNELS
    block = Box(box.image, box.plane, box.top, box.left, rows, box.columns)
    for i in range(blocks):
        sums, channel = Matrix(strip.data + i * strip.pitch, stride), channels.first + i
        if job.writer.converter:
            scatter_converted(job, sums, 0, block, channel, axis)
        else:
            _finish_rows(job, sums, rows, box.columns, destination_at(job, block, channel, job.result[axis]), axis)
