"""Nearest and linear interpolation. Input rows are resampled along the width, and an output blends up to four."""

from typing import NamedTuple

from ...._codegen.jit import kernel
from ...._codegen.types import Pointer, Table, Vector
from ...._codegen.vectors import lanes, load, splat, store
from ...._microkernels.gather import gather_pixels, gather_planes
from ...._microkernels.runs import pick_run
from ...._microkernels.scatter import scatter_pixels, scatter_planes
from ...._microkernels.window import Box, Strip, Window, locate_chunk
from ...._operations.geometry import Span

LINES = 4  # an even and an odd row, in each of two planes


class Taps(NamedTuple):
    """For each output along an axis: its two cells, and the share of the second."""

    first: Table
    second: Table
    share: Pointer


class Resampling(Window):
    """The scratch is padded, so that a last vector needs no mask."""

    linear: int
    plane_taps: Taps
    row_taps: Taps
    column_taps: Taps
    chunk: int  # channels in an item
    strip: Pointer
    lines: Pointer  # and one more for their blend
    line_step: int
    held: Table  # the input row that each line holds


@kernel
def _mixed(job: Resampling, first: Vector, second: Vector, share: Vector) -> Vector:
    return first * (splat(job, 1) - share) + second * share


@kernel
def _along_plane(job: Resampling, cells: Pointer, band: Box, line: Pointer) -> None:
    taps, seconds = job.column_taps, job.lines + LINES * job.line_step
    pick_run(line, cells, taps.first + band.left, band.columns)
    if not job.linear:
        return
    pick_run(seconds, cells, taps.second + band.left, band.columns)
    for j in range(0, band.columns, lanes(job)):
        share = load(taps.share + (band.left + j), band.columns - j)
        store(line + j, _mixed(job, load(line + j), load(seconds + j), share))


@kernel
def _along_pixels(job: Resampling, cells: Pointer, band: Box, channels: int, line: Pointer) -> None:
    """A pixel's surplus lanes spill onto the next one, which then overwrites them."""
    taps = job.column_taps
    for j in range(band.left, band.left + band.columns):
        first, second = cells + taps.first[j] * channels, cells + taps.second[j] * channels
        for i in range(0, channels, lanes(job)):
            value = load(first + i)
            if job.linear:
                value = _mixed(job, value, load(second + i), splat(job, taps.share[j]))
            store(line + ((j - band.left) * channels + i), value)


@kernel
def _hold_line(job: Resampling, band: Box, channels: Span, tap: int, plane: int, row: int) -> None:
    """Resamples a row of the first or second plane (`tap` 0 or 1) into its line, unless the line holds it already."""
    number = 2 * tap + row % 2
    line = job.lines + number * job.line_step
    if job.held[number] != row:
        job.held[number], left = row, job.column_taps.first[band.left]
        box = Box(band.image, plane, row, left, 1, job.column_taps.second[band.left + band.columns - 1] + 1 - left)
        if job.planar:
            gather_planes(job, box, 1, 1, channels, Strip(job.strip, 0, 0))
            _along_plane(job, job.strip + -left, band, line)
        else:
            gather_pixels(job, box, 1, 1, channels, Strip(job.strip, 0, channels.count))
            _along_pixels(job, job.strip + -left * channels.count, band, channels.count, line)


@kernel
def _blend(job: Resampling, band: Box, channels: Span, row: int) -> Pointer:
    """Computes one output row. A second plane or row is left out if it is the same as the first."""
    planes, rows = job.plane_taps, job.row_taps
    near, far, top, bottom = planes.first[band.plane], planes.second[band.plane], rows.first[row], rows.second[row]
    for tap in range(1 + (far > near)):
        for source in range(top, bottom + 1):
            _hold_line(job, band, channels, tap, near + tap, source)
    upper, lower = job.lines + top % 2 * job.line_step, job.lines + bottom % 2 * job.line_step
    if far == near and bottom == top:
        return upper
    blend, down, back = job.lines + LINES * job.line_step, splat(job, rows.share[row]), 2 * job.line_step
    for i in range(0, band.columns * channels.count, lanes(job)):
        value = _mixed(job, load(upper + i), load(lower + i), down)
        if far > near:
            behind = _mixed(job, load(upper + (back + i)), load(lower + (back + i)), down)
            value = _mixed(job, value, behind, splat(job, planes.share[band.plane]))
        store(blend + i, value)
    return blend


def resample(job: Resampling, item: int, previous: int) -> None:
    """An item is one chunk of channels of one band. Planes go one by one."""
    band, chunk = locate_chunk(job, item, job.chunk)
    count = 1 if job.planar else chunk.count
    for first in range(chunk.first, chunk.first + chunk.count, count):
        for i in range(LINES):
            job.held[i] = -1
        for row in range(band.top, band.top + band.rows):
            channels, box = Span(first, count), Box(band.image, band.plane, row, band.left, 1, band.columns)
            values = Strip(_blend(job, band, channels, row), 0, count)
            if job.planar:
                scatter_planes(job, box, channels, values)
            else:
                scatter_pixels(job, box, channels, values)
