"""Depthwise convolution, narrow groups and pooling on planes, with adjacent pixels in the lanes.

A stride splits a plane into phases, which are gathered apart. Every cell of the window is then a
fixed offset in the strip, and a band is one long run. The sums that fall between rows are dropped.
"""

from .._runtime.jit import kernel, leaf
from .._simd.shapes import Span
from .._simd.stencil import RUN_VECTORS, reduce_run
from .._simd.types import Pointer, Work
from .._simd.vectors import as_work, lanes, load, splat, store
from .gather import gather_planes
from .scatter import finish_run
from .stencil import KnownStencil, Stencil, count_columns, count_rows
from .window import Axis, Box, Strip, box_under, extent, locate_chunk, offset_of


class AlongRows(Stencil):
    group_channels: int
    strip_row: int
    strip_plane: int
    counts_at: int  # positions in scratch, which starts with the sums
    strip_at: int
    reduce_plane: int


@kernel
def phases(axis: Axis) -> int:
    return min(axis.stride, extent(axis, 1))


@kernel
def halo(axis: Axis) -> int:
    """How far a window reaches within a phase."""
    return (extent(axis, 1) - 1) // axis.stride


@leaf
def reduce_plane(job: KnownStencil, source: Pointer, weights: Pointer, sums: Work, count: int) -> int:
    for i in range(0, count, RUN_VECTORS * lanes(job)):
        reduce_run(job, source + i, weights, sums + i)
    return 0


@kernel
def _gather_phases(job: AlongRows, band: Box, channels: Span, strip: Pointer) -> None:
    rows, columns = band.rows + halo(job.height), band.columns + halo(job.width)
    for tap in range(job.depth.kernel):
        under = box_under(job, band, tap)
        for i in range(phases(job.height)):
            for j in range(phases(job.width)):
                box = Box(under.image, under.plane, under.top + i, under.left + j, rows, columns)
                target = Strip(strip, job.strip_row, job.strip_plane)
                gather_planes(job, box, job.height.stride, job.width.stride, channels, target)
                strip = strip + job.chunk * job.strip_plane


@kernel
def _write_plane(job: AlongRows, band: Box, channel: int, sums: Work, counts: Work) -> None:
    for i in range(band.rows):
        line, offset = sums + i * job.strip_row, offset_of(job.result, band, channel) + i * job.result.row
        if job.averages:
            rows = splat(job, count_rows(job, band, i))
            for j in range(0, band.columns, lanes(job)):
                store(job.y + (offset + j), load(line + j) / (load(counts + j) * rows), band.columns - j)
        else:
            finish_run(job, line, band.columns, channel, offset)


def along_rows(job: AlongRows, item: int, previous: int, scratch: Pointer) -> int:
    """An item is one chunk of whole groups of one band."""
    band, channels = locate_chunk(job, item, job.chunk)
    sums, counts, strip = as_work(scratch), as_work(scratch + job.counts_at), scratch + job.strip_at
    _gather_phases(job, band, channels, strip)
    if job.averages:
        count_columns(job, band, counts)
    channel, run = channels.first // job.group_channels * job.multiplier, (band.rows - 1) * job.strip_row + band.columns
    for first in range(0, channels.count, job.group_channels):
        for _ in range(job.multiplier):
            reduce_plane(job, strip + first * job.strip_plane, job.weights + channel * job.cells, sums, run)
            _write_plane(job, band, channel, sums, counts)
            channel += 1
    return 0
