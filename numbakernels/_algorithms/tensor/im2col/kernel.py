"""Writes patch matrices."""

from ...._codegen.jit import kernel, routine
from ...._codegen.types import Pointer
from ...._microkernels.conversion import Block, convert
from ...._microkernels.gather import gather_pixels, gather_planes
from ...._microkernels.runs import copy_run
from ...._microkernels.shapes import Matrix
from ...._microkernels.window import Box, Strip, Window, box_under, locate_chunk, offset_of
from ...._operations.geometry import Span, cell


class Patches(Window):
    """The patch matrix is an image for each tap, `tap_stride` apart."""

    chunk: int  # channels in an item
    tap_stride: int
    strip: Pointer  # an item's patches, if they need converting


@routine
def gather_patches(job: Window, band: Box, channels: Span, strip: Strip, tap_stride: int) -> None:
    """One copy of the band per tap, `tap_stride` apart."""
    target = strip.data
    for d in range(job.depth.kernel):
        for i in range(job.height.kernel):
            for j in range(job.width.kernel):
                top, left = cell(job.height, band.top, i), cell(job.width, band.left, j)
                box = Box(band.image, cell(job.depth, band.plane, d), top, left, band.rows, band.columns)
                shifted = Strip(target, strip.row, strip.pitch)
                if job.planar:
                    gather_planes(job, box, job.height.stride, job.width.stride, channels, shifted)
                else:
                    gather_pixels(job, box, job.height.stride, job.width.stride, channels, shifted)
                target = target + tap_stride


@kernel
def _unfold_converted(job: Patches, band: Box, channels: Span) -> None:
    pixels, result = band.rows * band.columns, job.result
    pixel_step = result.column if band.columns > 1 else result.row
    strip = Strip(job.strip, band.columns * channels.count, channels.count)
    if job.planar:
        strip = Strip(job.strip, band.columns, pixels)
    gather_patches(job, band, channels, strip, pixels * channels.count)
    for tap in range(job.depth.kernel * job.height.kernel * job.width.kernel):
        offset = offset_of(result, band, channels.first) + tap * job.tap_stride
        block = Block(band.image, offset, pixels, channels.count, pixel_step, result.channel)
        if job.planar:
            block = Block(band.image, offset, channels.count, pixels, result.channel, pixel_step)
        convert(job, job.y, job.writer, block, Matrix(job.strip + tap * pixels * channels.count, strip.pitch))


def unfold(job: Patches, item: int, previous: int) -> None:
    band, channels = locate_chunk(job, item, job.chunk)
    if job.writer.converter:
        _unfold_converted(job, band, channels)
    else:
        pitch = job.result.channel if job.planar else job.result.column
        strip = Strip(job.y + offset_of(job.result, band, channels.first), job.result.row, pitch)
        gather_patches(job, band, channels, strip, job.tap_stride)


def unfold_3x3(job: Patches, item: int, previous: int) -> None:
    """No padding and no dilation, so no bounds to test, and three taps of a pixel are one run."""
    band, channels = locate_chunk(job, item, job.chunk)
    x = job.x + offset_of(job.source, box_under(job, band, 0), channels.first)
    y, step = job.y + offset_of(job.result, band, channels.first), job.width.stride
    for channel in range(channels.count if job.planar else 1):
        for i in range(3):
            for row in range(band.rows):
                line = x + (channel * job.source.channel + (row * job.height.stride + i) * job.source.row)
                target = y + (channel * job.result.channel + row * job.result.row + 3 * i * job.tap_stride)
                if job.planar:
                    for j in range(3):
                        copy_run(target + j * job.tap_stride, line + j, step, band.columns)
                else:
                    for j in range(band.columns):
                        copy_run(target + j * job.result.column, line + j * step * job.channels, 1, 3 * job.channels)
