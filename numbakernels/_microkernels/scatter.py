"""Writes a strip of sums to a box of the result, as `activation(sum + bias + residual)`."""

from .._codegen.jit import kernel, routine
from .._codegen.types import Pointer, Vector
from .._codegen.vectors import block_lanes, clamp, lanes, load, present, splat, store
from .._operations.geometry import Span
from .runs import block_start
from .shapes import Matrix
from .transpose import finish_block
from .window import Box, Strip, Window, offset_of


@kernel
def finish(job: Window, value: Vector, offset: int, count: int) -> None:
    if present(job.residual):
        value = value + load(job.residual + offset, count)
    store(job.y + offset, clamp(value, job.low, job.high), count)


@kernel
def _finish_pixel(job: Window, source: Pointer, channels: Span, offset: int) -> None:
    for i in range(0, channels.count, lanes(job)):
        value = load(source + i)
        if present(job.bias):
            value = value + load(job.bias + (channels.first + i), channels.count - i)
        finish(job, value, offset + i, channels.count - i)


@kernel
def _finish_transposed(job: Window, source: Matrix, pixels: int, channels: Span, offset: int) -> None:
    side = block_lanes(job)
    for channel in range(0, channels.count, side):
        i = block_start(channel, channels.count, side)
        for pixel in range(0, pixels, side):
            j = block_start(pixel, pixels, side)
            block = Matrix(source.data + (j * source.stride + i), source.stride)
            place = offset + i * job.result.channel + j
            finish_block(job, block, pixels - j, channels.count - i, channels.first + i, place)


@routine
def scatter_pixels(job: Window, box: Box, channels: Span, strip: Strip) -> None:
    """The strip has its channels last, in whole vectors."""
    rows, columns = box.rows, box.columns
    if columns == job.width.out and strip.row == columns * strip.pitch:  # the rows join up
        rows, columns = 1, rows * columns
    for i in range(rows):
        line, offset = strip.data + i * strip.row, offset_of(job.result, box, channels.first) + i * job.result.row
        if job.planar:
            _finish_transposed(job, Matrix(line, strip.pitch), columns, channels, offset)
        elif strip.pitch == job.out_channels and strip.pitch == channels.count and not present(job.bias):
            _finish_pixel(job, line, Span(0, columns * strip.pitch), offset)
        else:
            for j in range(columns):
                _finish_pixel(job, line + j * strip.pitch, channels, offset + j * job.result.column)


@kernel
def finish_run(job: Window, source: Pointer, count: int, channel: int, offset: int) -> None:
    """Adjacent pixels of one channel of a planar result."""
    for j in range(0, count, lanes(job)):
        value = load(source + j)
        if present(job.bias):
            value = value + splat(job, job.bias[channel])
        finish(job, value, offset + j, count - j)


@routine
def scatter_planes(job: Window, box: Box, channels: Span, strip: Strip) -> None:
    """Both the strip and the result are planar."""
    for channel in range(channels.count):
        offset = offset_of(job.result, box, channels.first + channel)
        for i in range(box.rows):
            line = strip.data + (channel * strip.pitch + i * strip.row)
            finish_run(job, line, box.columns, channels.first + channel, offset + i * job.result.row)
