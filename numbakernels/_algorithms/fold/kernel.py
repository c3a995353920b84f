"""Adds patches back into images."""

from ..._codegen.jit import kernel
from ..._codegen.types import Pointer
from ..._codegen.vectors import lanes, load, store
from ..._microkernels.runs import fill_run
from ..._microkernels.window import Box, offset_of
from ..._operations.geometry import Axis, cell, steps_within
from ..patches.kernel import Patches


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
        target = line + cell(job.width, inside.first, tap) * job.result.column
        source = patches + (tap * job.tap_stride + inside.first * job.source.column)
        if not job.planar:
            for j in range(inside.count):
                _add_run(target + j * stride * job.channels, source + j * job.source.column, job.channels)
        elif stride == 1:
            _add_run(target, source, inside.count)
        else:
            for j in range(inside.count):
                target[j * stride] += source[j]


def fold(job: Patches, item: int, previous: int) -> None:
    """From patches in `x` to an image in `y`. An item owns one row of it, so no two threads add to a cell."""
    rest, row = divmod(item, job.height.size)
    rest, plane = divmod(rest, job.depth.size)
    image, channel = divmod(rest, job.channels if job.planar else 1)
    line = job.y + offset_of(job.result, Box(image, plane, row, 0, 1, 1), channel)
    fill_run(line, job.fill, job.width.size * job.result.column)
    for d in range(job.depth.kernel):
        for i in range(job.height.kernel):
            windows = Box(image, _window_at(job.depth, plane, d), _window_at(job.height, row, i), 0, 1, 1)
            if windows.plane >= 0 and windows.top >= 0:
                taps = (d * job.height.kernel + i) * job.width.kernel * job.tap_stride
                _fold_taps(job, line, job.x + (offset_of(job.source, windows, channel) + taps))
