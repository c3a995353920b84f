"""Depthwise convolution, narrow groups and pooling on planes, with adjacent pixels in the lanes.

A stride along the row splits the columns into phases, which are gathered apart, so that every cell
of the window is a plain vector load. The second half of `offsets` locates each line's weights.
"""

from ..._codegen.jit import kernel, specialised
from ..._codegen.types import Leaf, Pointer, Work
from ..._codegen.vectors import lanes
from ..._microkernels.epilogue import activate_block
from ..._microkernels.gather import gather_planes
from ..._microkernels.scatter import scatter_planes
from ..._microkernels.shapes import Destination, Matrix
from ..._microkernels.stencil import NEIGHBOURS, Outputs, reduce_rows
from ..._microkernels.window import Box, Strip, box_under, destination_at, locate_chunk, offset_of
from ..._operations.geometry import Axis, Span, extent
from .kernel import KnownStencil, Stencil, advanced, count_cells, outputs_to, tile_size


class AlongRows(Stencil):
    group_channels: int
    strip_plane: int
    sums: Pointer  # of one band, if the result needs converting
    reduce_plane: Leaf


@kernel
def phases(axis: Axis) -> int:
    return min(axis.stride, extent(axis, 1))


@kernel
def halo(axis: Axis) -> int:
    """How far a window reaches within a phase."""
    return (extent(axis, 1) - 1) // axis.stride


@specialised
def reduce_plane(job: KnownStencil, strip: Pointer, rows: int, columns: int, weights: Work, outputs: Outputs) -> None:
    """Reduces a band of one plane, several rows at a time. A lone row is taken several vectors at a time instead."""
    step, run = job.height.stride * job.strip_row, NEIGHBOURS * lanes(job)
    stand_ins = columns // run * run if rows == 1 and not job.known_taps and not job.averages else 0
    row = column = 0
    while row < rows and column < columns:
        place, first_row, stride = row * outputs.stride + column, row, outputs.stride
        source, count, width = Matrix(strip + (row * step + column), step), tile_size(rows - row), columns - column
        if column < stand_ins:
            source, count, width, stride = Matrix(source.data, lanes(job)), NEIGHBOURS, lanes(job), lanes(job)
            column += run
        else:
            row += count
        reduce_rows(job, source, count, width, weights, advanced(job, outputs, place, stride, 0, first_row))


@kernel
def _gather_phases(job: AlongRows, band: Box, channels: Span, strip: Pointer) -> None:
    for tap in range(job.depth.kernel):
        image, plane, top, left, rows, _ = box_under(job, band, tap)
        for phase in range(phases(job.width)):
            box = Box(image, plane, top, left + phase, rows, band.columns + halo(job.width))
            gather_planes(job, box, 1, job.width.stride, channels, Strip(strip, job.strip_row, job.strip_plane))
            strip = strip + job.chunk * job.strip_plane


@kernel
def _reduce_channel(job: AlongRows, band: Box, channel: int, strip: Pointer, upcoming: Pointer) -> None:
    weights, final = job.weights + channel * job.lines * job.height.kernel, 0 if job.writer.converter else 1
    sums = Destination(job.sums, job.sums, band.columns, channel)
    outputs = outputs_to(job, destination_at(job, band, channel, job.result.row) if final else sums, final, upcoming)
    reduce_plane(job, strip, band.rows, band.columns, weights, outputs)
    if final:
        activate_block(job, Matrix(outputs.data, outputs.stride), band.rows, band.columns)
    else:
        scatter_planes(job, band, Span(channel, 1), Strip(job.sums, band.columns, 0))


def along_rows(job: AlongRows, item: int, previous: int) -> None:
    """An item is one chunk of whole groups of one band."""
    band, channels = locate_chunk(job, item, job.chunk)
    _gather_phases(job, band, channels, job.strip)
    if job.averages:
        count_cells(job, band)
    channel = channels.first // job.group_channels * job.multiplier
    for first in range(0, channels.count, job.group_channels):
        upcoming = job.x + (offset_of(job.source, box_under(job, band, 0), channels.first + first) + job.source_lead)
        for _ in range(job.multiplier):
            _reduce_channel(job, band, channel, job.strip + first * job.strip_plane, upcoming)
            channel += 1
            upcoming = upcoming + (job.source.channel if job.group_channels > 1 else 0)
