"""Adds patches back into images."""

from ...._codegen.jit import kernel
from ...._codegen.types import Pointer
from ...._microkernels.conversion import Block, convert
from ...._microkernels.runs import add_run, fill_run
from ...._microkernels.scatter import scatter_pixels, scatter_planes
from ...._microkernels.shapes import Matrix
from ...._microkernels.summation import bank, withdraw
from ...._microkernels.window import Box, Strip, Window, offset_of
from ...._operations.geometry import Axis, Span, ceil_div, cell, piece_of, steps_within
from ...._runtime.watch import is_interrupted


class Fold(Window):
    """`x` holds an image of windows for each tap, `tap_stride` apart, and `y` is the image that they lie on."""

    tap_stride: int
    chunk: int  # channels in an item. If there are several, they fill the lanes, and else a row's pixels do.
    patches: Pointer  # one tap's, if they need converting
    sums: Pointer
    carries: Pointer
    block_terms: int


@kernel
def _window_at(axis: Axis, position: int, tap: int) -> int:
    """The window whose `tap` falls on `position`, or -1."""
    output, miss = divmod(position - cell(axis, 0, tap), axis.stride)
    return output if miss == 0 and 0 <= output < axis.out else -1


@kernel
def _fold_tap(job: Fold, run: Box, channels: int, patches: int, tap: int, sums: Matrix) -> None:
    """Add one tap of a row of windows to a run of the image. A matrix has a row for each pixel."""
    stride = job.width.stride
    inside = steps_within(cell(job.width, 0, tap) - run.left, stride, job.width.out, run.columns)
    target = sums.data + (cell(job.width, inside.first, tap) - run.left) * sums.stride
    offset = patches + tap * job.tap_stride + inside.first * job.source.column
    source = Matrix(job.x + offset, job.source.column)
    if job.reader.converter:
        step = job.source.column if channels == 1 else job.source.channel
        source = Matrix(job.patches, channels)
        block = Block(run.image, offset, inside.count, channels, job.source.column, step)
        convert(job, job.x, job.reader, block, source)
    if job.chunk > 1:
        for j in range(inside.count):
            add_run(target + j * stride * sums.stride, source.data + j * source.stride, channels)
    elif stride == 1:
        add_run(target, source.data, inside.count)
    else:
        for j in range(inside.count):
            target[j * stride] += source.data[j]


@kernel
def _sum_run(job: Fold, run: Box, channels: Span, sums: Matrix) -> None:
    length, reach = run.columns * channels.count, (job.width.out - 1) * job.width.stride
    last_window = cell(job.width, 0, 0) + reach - run.left
    taps = steps_within(last_window, job.width.dilation, job.width.kernel, run.columns + reach)
    fill_run(sums.data, 0, length)
    terms, blocks = 0, 0
    for line in range(job.depth.kernel * job.height.kernel):
        plane = _window_at(job.depth, run.plane, line // job.height.kernel)
        top = _window_at(job.height, run.top, line % job.height.kernel)
        patches = offset_of(job.source, Box(run.image, plane, top, 0, 1, 1), channels.first)
        for tap in range(taps.first, taps.first + (taps.count if plane >= 0 and top >= 0 else 0)):
            _fold_tap(job, run, channels.count, patches + line * job.width.kernel * job.tap_stride, tap, sums)
            terms += 1
            if terms == job.block_terms:
                if is_interrupted(job.watch):
                    return
                bank(job.carries, sums, 1, length, blocks == 0)
                terms, blocks = 0, blocks + 1
    if blocks:
        withdraw(job.carries, sums, 1, length)


@kernel
def _locate_run(job: Fold, item: int) -> tuple[Box, Span]:
    rest, band = divmod(item, ceil_div(job.width.size, job.band_columns))
    rest, row = divmod(rest, job.height.size)
    rest, plane = divmod(rest, job.depth.size)
    image, chunk = divmod(rest, ceil_div(job.channels, job.chunk))
    left, columns = piece_of(job.width.size, band, job.band_columns)
    return Box(image, plane, row, left, 1, columns), piece_of(job.channels, chunk, job.chunk)


def fold(job: Fold, item: int, previous: int) -> None:
    """An item owns some channels of a run of one row of the image, so no two threads add to a cell."""
    run, channels = _locate_run(job, item)
    _sum_run(job, run, channels, Matrix(job.sums, channels.count))
    if job.planar and job.chunk == 1:
        scatter_planes(job, run, channels, Strip(job.sums, 0, 0))
    else:
        scatter_pixels(job, run, channels, Strip(job.sums, 0, channels.count))
