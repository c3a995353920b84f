"""What depthwise convolution and pooling share: windows that reduce within a channel."""

from .._runtime.jit import kernel
from .._simd.types import Constant, Table, Work
from .window import Axis, Box, Window, cell, steps_within


class Averaging(Window):
    count_padding: int
    divisor: int  # 0 unless it is overridden


class Stencil(Averaging):
    averages: int
    multiplier: int  # output channels per group
    chunk: int  # channels in an item
    offsets: Table
    cells: int  # in a window


class KnownStencil(Stencil):
    reduction: Constant
    known_width: Constant  # of the kernel, or 0
    known_stride: Constant


@kernel
def counted_cells(job: Averaging, axis: Axis, output: int) -> int:
    """A window's share in the divisor. Overhang beyond the padding never counts."""
    start, size = cell(axis, output, 0), axis.size
    if job.count_padding:
        start, size = start + axis.before, axis.before + size + axis.after
    return steps_within(start, axis.dilation, axis.kernel, size).count


@kernel
def count_columns(job: Averaging, band: Box, counts: Work) -> None:
    for j in range(band.columns):
        counts[j] = job.divisor if job.divisor else counted_cells(job, job.width, band.left + j)


@kernel
def count_rows(job: Averaging, band: Box, row: int) -> int:
    """Times a column's count, this is a window's divisor."""
    if job.divisor:
        return 1
    return counted_cells(job, job.depth, band.plane) * counted_cells(job, job.height, band.top + row)
