"""Writes a strip of sums to a box of the result, through the epilogue."""

from .._codegen.jit import kernel, routine
from .._codegen.vectors import block_lanes, present
from .._operations.geometry import Span
from .epilogue import Destination, activate_block, finish_run, moved
from .runs import block_start
from .shapes import Matrix
from .transpose import finish_block
from .window import Box, Strip, Window, destination_at


@kernel
def _finish_rows(
    job: Window, sums: Matrix, rows: int, columns: int, destination: Destination, channel_step: int
) -> None:
    for i in range(rows):
        finish_run(
            job, sums.data + i * sums.stride, columns, moved(destination, i * destination.stride, i * channel_step)
        )
    activate_block(job, Matrix(destination.data, destination.stride), rows, columns)


@kernel
def _finish_transposed(job: Window, sums: Matrix, pixels: int, channels: int, destination: Destination) -> None:
    side = block_lanes(job)
    for channel in range(0, channels, side):
        i = block_start(channel, channels, side)
        for pixel in range(0, pixels, side):
            j = block_start(pixel, pixels, side)
            block = Matrix(sums.data + (j * sums.stride + i), sums.stride)
            finish_block(job, block, pixels - j, channels - i, moved(destination, i * destination.stride + j, i))
    activate_block(job, Matrix(destination.data, destination.stride), channels, pixels)


@routine
def scatter_pixels(job: Window, box: Box, channels: Span, strip: Strip) -> None:
    """The strip has its channels last."""
    rows, columns = box.rows, box.columns
    if columns == job.width.out and strip.row == columns * strip.pitch:  # the rows join up
        rows, columns = 1, rows * columns
    pixels, length = columns, channels.count
    if strip.pitch == length and job.result.column == length and not present(job.bias):  # and so do the pixels
        pixels, length = 1, columns * length
    for i in range(rows):
        sums, line = (
            Matrix(strip.data + i * strip.row, strip.pitch),
            Box(box.image, box.plane, box.top + i, box.left, 1, 1),
        )
        if job.planar:
            planes = destination_at(job, line, channels.first, job.result.channel)
            _finish_transposed(job, sums, columns, channels.count, planes)
        else:
            _finish_rows(job, sums, pixels, length, destination_at(job, line, channels.first, job.result.column), 0)


@routine
def scatter_planes(job: Window, box: Box, channels: Span, strip: Strip) -> None:
    """Both the strip and the result are planar."""
    by_channels = box.rows == 1
    blocks, rows = (1, channels.count) if by_channels else (channels.count, box.rows)
    source_stride, stride = (strip.pitch, job.result.channel) if by_channels else (strip.row, job.result.row)
    for i in range(blocks):
        sums, destination = (
            Matrix(strip.data + i * strip.pitch, source_stride),
            destination_at(job, box, channels.first + i, stride),
        )
        _finish_rows(job, sums, rows, box.columns, destination, 1 if by_channels else 0)
