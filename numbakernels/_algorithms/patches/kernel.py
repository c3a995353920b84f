"""Writes patch matrices, and adds them back into images."""

from ..._codegen.jit import kernel, routine
from ..._codegen.types import Pointer
from ..._codegen.vectors import lanes, load, store
from ..._microkernels.gather import gather_pixels, gather_planes
from ..._microkernels.runs import copy_run, fill_run
from ..._microkernels.window import Box, Strip, Window, box_under, locate_chunk, offset_of
from ..._operations.geometry import Axis, Span, cell, steps_within


class Patches(Window):
    """`result` holds the strides of the patch matrix, seen as an image with a channel per row."""

    chunk: int  # channels in an item
    tap_stride: int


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


def unfold(job: Patches, item: int, previous: int, scratch: Pointer) -> int:
    band, channels = locate_chunk(job, item, job.chunk)
    pitch = job.result.channel if job.planar else job.result.column
    strip = Strip(job.y + offset_of(job.result, band, channels.first), job.result.row, pitch)
    gather_patches(job, band, channels, strip, job.tap_stride)
    return 0


def unfold_3x3(job: Patches, item: int, previous: int, scratch: Pointer) -> int:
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
    return 0


@kernel
def _add_run(target: Pointer, source: Pointer, count: int) -> None:
    for i in range(0, count, lanes(target)):
        store(target + i, load(target + i, count - i) + load(source + i, count - i), count - i)


@kernel
def _window_at(axis: Axis, position: int, tap: int) -> int:
    """The window whose `tap` falls on `position`, or -1."""
    output, miss = divmod(position - cell(axis, 0, tap), axis.stride)
    return output if miss == 0 and 0 <= output < axis.out else -1


@kernel
def _fold_taps(job: Patches, line: Pointer, patches: Pointer) -> None:
    """Add one row of the kernel, for one row of windows, to a row of the image."""
    stride = job.width.stride
    for tap in range(job.width.kernel):
        inside = steps_within(cell(job.width, 0, tap), stride, job.width.out, job.width.size)
        target = line + cell(job.width, inside.first, tap) * job.source.column
        source = patches + (tap * job.tap_stride + inside.first * job.result.column)
        if not job.planar:
            for j in range(inside.count):
                _add_run(target + j * stride * job.channels, source + j * job.result.column, job.channels)
        elif stride == 1:
            _add_run(target, source, inside.count)
        else:
            for j in range(inside.count):
                target[j * stride] += source[j]


def fold(job: Patches, item: int, previous: int, scratch: Pointer) -> int:
    """From patches in `x` to an image in `y`. An item owns one row of it, so no two threads add to a cell."""
    rest, row = divmod(item, job.height.size)
    rest, plane = divmod(rest, job.depth.size)
    image, channel = divmod(rest, job.channels if job.planar else 1)
    line = job.y + item * job.source.row
    fill_run(job, line, job.source.row)
    for d in range(job.depth.kernel):
        for i in range(job.height.kernel):
            windows = Box(image, _window_at(job.depth, plane, d), _window_at(job.height, row, i), 0, 1, 1)
            if windows.plane >= 0 and windows.top >= 0:
                taps = (d * job.height.kernel + i) * job.width.kernel * job.tap_stride
                _fold_taps(job, line, job.x + (offset_of(job.result, windows, channel) + taps))
    return 0
