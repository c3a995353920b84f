"""Resizing with any number of taps. An output row blends some input rows, which are resampled along the width.

That resampling costs the most, so it is done on whichever rows are fewer: the input's, or the blends.
"""

from typing import NamedTuple

from ...._codegen.jit import kernel, routine
from ...._codegen.types import Pointer, Table
from ...._codegen.vectors import lanes, load, splat, store
from ...._microkernels.gather import gather_pixels, gather_planes
from ...._microkernels.runs import pick_run
from ...._microkernels.scatter import scatter_pixels, scatter_planes
from ...._microkernels.weighting import weighted
from ...._microkernels.window import Box, Strip, Window, locate_chunk
from ...._operations.geometry import Span

MOST_HELD = 4  # planes, and rows of each


class Taps(NamedTuple):
    """The tables of an axis have a row for each tap, and a column for each output. A single tap has the weight 1."""

    number: int
    cells: Table
    weights: Pointer


class Resampling(Window):
    """The scratch and the weights are padded, so that a last vector needs no mask."""

    plane_taps: Taps
    row_taps: Taps
    column_taps: Taps  # one, or an even number
    blends_first: int
    chunk: int  # channels in an item
    strip: Pointer
    picked: Pointer  # two lines
    blend: Pointer
    lines: Pointer  # the latest input rows
    line_step: int
    held_rows: int  # of each plane; a power of two
    held: Table  # the input row that each line holds


@kernel
def _along_plane(job: Resampling, cells: Pointer, band: Box, line: Pointer) -> None:
    taps, outputs, firsts, seconds = job.column_taps, job.width.out, job.picked, job.picked + job.line_step
    if taps.number == 1:
        pick_run(line, cells, taps.cells + band.left, band.columns)
        return
    for tap in range(0, taps.number, 2):
        first = tap * outputs + band.left
        for second in range(2):
            pick_run(seconds if second else firsts, cells, taps.cells + (first + second * outputs), band.columns)
        for j in range(0, band.columns, lanes(job)):
            weights = taps.weights + (first + j)
            value = weighted(load(firsts + j), load(weights)) + weighted(load(seconds + j), load(weights + outputs))
            store(line + j, load(line + j) + value if tap else value)


@kernel
def _blend_pixels(job: Resampling, cells: Pointer, tap: int, channels: int, pixel: Pointer, adds: int) -> None:
    """Applies the tap at this place in the tables, and the output's next one."""
    taps, following = job.column_taps, tap + job.width.out
    first, second = cells + taps.cells[tap] * channels, cells + taps.cells[following] * channels
    left, right = splat(job, taps.weights[tap]), splat(job, taps.weights[following])
    for i in range(0, channels, lanes(job)):
        value = weighted(load(first + i), left) + weighted(load(second + i), right)
        store(pixel + i, load(pixel + i) + value if adds else value)


@kernel
def _along_pixels(job: Resampling, cells: Pointer, band: Box, channels: int, line: Pointer) -> None:
    """A pixel's surplus lanes spill onto the next one, which then overwrites them."""
    taps = job.column_taps
    for j in range(band.left, band.left + band.columns):
        pixel = line + (j - band.left) * channels
        if taps.number == 1:
            nearest = cells + taps.cells[j] * channels
            for i in range(0, channels, lanes(job)):
                store(pixel + i, load(nearest + i))
        else:
            _blend_pixels(job, cells, j, channels, pixel, 0)
            for tap in range(2, taps.number, 2):
                _blend_pixels(job, cells, tap * job.width.out + j, channels, pixel, 1)


@routine
def _along_width(job: Resampling, source: Pointer, band: Box, channels: int, line: Pointer) -> None:
    """`source` starts at the band's first cell."""
    cells = source + -job.column_taps.cells[band.left] * channels
    if job.planar:
        _along_plane(job, cells, band, line)
    else:
        _along_pixels(job, cells, band, channels, line)


@kernel
def _line_of(job: Resampling, band: Box, channels: Span, tap: int, row: Box) -> Pointer:
    """Brings a row of the plane with this `tap` into its line, unless the line holds it already."""
    number = (tap & (MOST_HELD - 1)) * job.held_rows + (row.top & (job.held_rows - 1))
    line, name = job.lines + number * job.line_step, row.plane * job.height.size + row.top
    if job.held[number] != name:
        job.held[number], copy = name, Strip(line if job.blends_first else job.strip, 0, channels.count)
        if job.planar:
            gather_planes(job, row, 1, 1, channels, copy)
        else:
            gather_pixels(job, row, 1, 1, channels, copy)
        if not job.blends_first:
            _along_width(job, job.strip, band, channels.count, line)
    return line


@kernel
def _blend(job: Resampling, band: Box, channels: Span, cells: Span, row: int) -> Pointer:
    """The first line waits to be weighted along with the second, so a single tap needs no pass and two need one."""
    planes, rows, total, scale = job.plane_taps, job.row_taps, job.blend, splat(job, 1)
    count = (cells.count if job.blends_first else band.columns) * channels.count
    for plane_tap in range(planes.number):
        deep = plane_tap * job.depth.out + band.plane
        for down in range(row, rows.number * job.height.out, job.height.out):
            source = Box(band.image, planes.cells[deep], rows.cells[down], cells.first, 1, cells.count)
            line = _line_of(job, band, channels, plane_tap, source)
            weight = splat(job, planes.weights[deep]) * splat(job, rows.weights[down])
            if plane_tap == 0 and down == row:
                total, scale = line, weight
                continue
            for i in range(0, count, lanes(job)):
                store(job.blend + i, weighted(load(total + i), scale) + weighted(load(line + i), weight))
            total, scale = job.blend, splat(job, 1)
    return total


def resample(job: Resampling, item: int, previous: int) -> None:
    """An item is one chunk of channels of one band. Planes go one by one."""
    band, chunk = locate_chunk(job, item, job.chunk)
    count, starts = 1 if job.planar else chunk.count, job.column_taps.cells + band.left
    cells = Span(starts[0], starts[(job.column_taps.number - 1) * job.width.out + band.columns - 1] + 1 - starts[0])
    for first in range(chunk.first, chunk.first + chunk.count, count):
        for i in range(MOST_HELD * job.held_rows):
            job.held[i] = -1
        for row in range(band.top, band.top + band.rows):
            channels, box = Span(first, count), Box(band.image, band.plane, row, band.left, 1, band.columns)
            values = _blend(job, band, channels, cells, row)
            if job.blends_first:
                _along_width(job, values, band, count, job.strip)
                values = job.strip
            if job.planar:
                scatter_planes(job, box, channels, Strip(values, 0, count))
            else:
                scatter_pixels(job, box, channels, Strip(values, 0, count))
