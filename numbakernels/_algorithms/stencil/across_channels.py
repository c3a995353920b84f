"""Depthwise convolution and pooling with a channel in each lane.

The windows read through a table of pixel addresses. Where channels come last it points into `x`,
and at one pixel of padding; otherwise it points into a gathered strip. Under a dilation a row of the table may list
its pixels phase by phase: the windows of one phase then share their loads, as undilated ones do.
"""

from ..._codegen.jit import kernel, specialised
from ..._codegen.types import Leaf, Pointer, Table
from ..._codegen.vectors import address_of, lanes
from ..._microkernels.epilogue import activate_block
from ..._microkernels.gather import gather_pixels
from ..._microkernels.runs import fill_run
from ..._microkernels.scatter import scatter_pixels
from ..._microkernels.shapes import Destination, Matrix
from ..._microkernels.stencil import Outputs, reduce_pixels
from ..._microkernels.window import Box, Strip, band_at, box_under, destination_at, offset_of
from ..._operations.geometry import Span, ceil_div, extent, piece_of, round_up, source_index, steps_within
from .kernel import KnownStencil, Stencil, advanced, count_cells, outputs_to, tile_size


class AcrossChannels(Stencil):
    in_place: int
    phases: int  # in which a row of `pixels` is listed: 1, or the dilation
    pitch: int  # between the strip's pixels; below a vector, the surplus lanes spill onto the next pixel
    weight_pitch: int
    pixels: Table
    sums: Pointer
    reduce_row: Leaf


@specialised
def reduce_row(
    job: KnownStencil, pixels: Table, columns: int, channels: Span, weights: Matrix, outputs: Outputs
) -> None:
    done = 0
    while done < columns:
        count = min(columns - done, job.neighbours_in_pairs) if job.in_pairs else tile_size(columns - done)
        here = advanced(job, outputs, done * outputs.stride, outputs.stride, done, 0)
        reduce_pixels(job, pixels + done * job.width.stride, count, channels, weights, here)
        done += count


@kernel
def _point_at_row(job: AcrossChannels, image: int, plane: int, row: int, columns: Span, entries: Table) -> None:
    """Fills the table with the addresses of one phase of an input row."""
    line = job.x + offset_of(job.source, Box(image, plane, row, 0, 1, 1), 0)
    inside = steps_within(columns.first, job.phases, columns.count if (plane | row) >= 0 else 0, job.width.size)
    for j in range(inside.first, inside.first + inside.count):
        entries[j] = address_of(line + (columns.first + j * job.phases) * job.source.column)
    for border in range(columns.count - inside.count):
        j = border if border < inside.first else border + inside.count
        column = source_index(columns.first + j * job.phases, job.width.size, job.mode)
        entries[j] = address_of(job.strip if (plane | row | column) < 0 else line + column * job.source.column)


@kernel
def _point_at_input(job: AcrossChannels, band: Box) -> None:
    rows, per_phase = extent(job.height, job.band_rows), job.strip_row // job.phases
    for tap in range(job.depth.kernel):
        box = box_under(job, band, tap)
        plane = source_index(box.plane, job.depth.size, job.mode)
        for i in range(box.rows):
            row = source_index(box.top + i, job.height.size, job.mode)
            for phase in range(job.phases):
                entries = job.pixels + ((tap * rows + i) * job.strip_row + phase * per_phase)
                _point_at_row(job, box.image, plane, row, Span(box.left + phase, per_phase), entries)


@kernel
def _repeat_channels(job: AcrossChannels, strip: Pointer, pixels: int, outputs: Span) -> None:
    """Give each output channel a copy of its input. Going backwards overwrites nothing still needed."""
    for lane in range(outputs.count - 1, 0, -1):
        source = (outputs.first + lane) // job.multiplier - outputs.first // job.multiplier
        for pixel in range(pixels):
            strip[pixel * job.chunk + lane] = strip[pixel * job.chunk + source]


@kernel
def _gather_chunk(job: AcrossChannels, band: Box, outputs: Span) -> None:
    rows, columns = extent(job.height, job.band_rows), extent(job.width, job.band_columns)
    first = outputs.first // job.multiplier
    inputs = Span(first, ceil_div(outputs.first + outputs.count, job.multiplier) - first)
    for tap in range(job.depth.kernel):
        target = Strip(job.strip + tap * rows * columns * job.pitch, columns * job.pitch, job.pitch)
        gather_pixels(job, box_under(job, band, tap), 1, 1, inputs, target)
    if job.multiplier > 1:
        _repeat_channels(job, job.strip, job.depth.kernel * rows * columns, outputs)


@kernel
def _reduce_band(job: AcrossChannels, band: Box, channels: Span, weights: Pointer, outputs: Outputs, row: int) -> None:
    if job.averages:
        count_cells(job, band)
    per_phase = job.strip_row // job.phases
    for i in range(band.rows):
        here = advanced(job, outputs, i * row, outputs.stride, 0, i)
        pixels = job.pixels + i * job.height.stride * job.strip_row
        for phase in range(job.phases):
            own = advanced(job, here, phase * here.stride, job.phases * here.stride, 0, 0)
            columns = ceil_div(band.columns - phase, job.phases)
            reduce_row(job, pixels + phase * per_phase, columns, channels, Matrix(weights, job.weight_pitch), own)
        if outputs.final:
            activate_block(job, Matrix(here.data + channels.first, here.stride), band.columns, channels.count)


def across_channels(job: AcrossChannels, item: int, previous: int) -> None:
    """An item is one chunk of output channels of one band."""
    chunks = ceil_div(job.out_channels, job.chunk)
    band, channels = band_at(job, item // chunks), piece_of(job.out_channels, item % chunks, job.chunk)
    if job.in_place:  # the strip is the one pixel of padding
        if previous < 0:
            fill_run(job.strip, job.fill, job.channels)
        if previous // chunks != item // chunks:
            _point_at_input(job, band)
        upcoming = job.x + (offset_of(job.source, box_under(job, band, 0), 0) + job.source_lead)
        outputs = outputs_to(job, destination_at(job, band, 0, job.result.column), 1, upcoming)
        _reduce_band(job, band, channels, job.weights, outputs, job.result.row)
        return
    if previous < 0:
        for i in range(job.depth.kernel * extent(job.height, job.band_rows) * job.strip_row):
            job.pixels[i] = address_of(job.strip + i * job.pitch)
    _gather_chunk(job, band, channels)
    sums = Strip(job.sums, band.columns * job.pitch, job.pitch)
    outputs = outputs_to(job, Destination(sums.data, sums.data, job.pitch, 0), 0, job.x)
    whole_vectors = Span(0, round_up(channels.count, lanes(job)))
    _reduce_band(job, band, whole_vectors, job.weights + channels.first, outputs, sums.row)
    scatter_pixels(job, band, channels, sums)
