"""Each cell sums its shares of the windows that cover it: first down the rows of windows, and then along that line."""

from typing import NamedTuple

from ..._codegen.jit import kernel
from ..._codegen.types import Pointer, Table
from ..._codegen.vectors import lanes, load, present, splat, store, zero
from ..._microkernels.gather import gather_pixels, gather_planes
from ..._microkernels.runs import add_run, fill_run, pick_run
from ..._microkernels.scatter import scatter_pixels, scatter_planes
from ..._microkernels.window import Box, Strip, Window, locate_chunk
from ..._operations.geometry import Span
from ..._runtime.watch import is_interrupted


class Cover(NamedTuple):
    """Along one axis, a cell lies in `count[cell]` windows, which start at `first[cell]` and are `step` apart."""

    first: Table
    count: Table  # type: ignore[assignment]
    step: int
    shares: Pointer  # for each window, what it gives each of its cells


class Sharing(Window):
    """`x` has a pixel for each window. A row's pixels fill the lanes if there are `picks`, and else channels do."""

    planes: Cover
    rows: Cover
    columns: Cover  # its `first` counts from the start of the band's line
    lines: Table  # for each band of columns, its first window and their number
    picks: Table  # `[term, column]`: where in the line, or -1
    terms: int
    chunk: int  # channels in an item
    gathered: Pointer
    line: Pointer  # it has a zero before its start
    sums: Pointer


@kernel
def _add_windows(job: Sharing, windows: Box, channels: Span) -> None:
    """One row of them, to the line."""
    strip, line = Strip(job.gathered, 0, job.chunk), job.line + lanes(job)
    share = splat(job, job.planes.shares[windows.plane]) * splat(job, job.rows.shares[windows.top])
    if present(job.picks):
        gather_planes(job, windows, 1, 1, channels, strip)
        for i in range(0, windows.columns, lanes(job)):
            shares = share * load(job.columns.shares + (windows.left + i), windows.columns - i)
            store(line + i, load(line + i) + load(job.gathered + i) * shares)
        return
    gather_pixels(job, windows, 1, 1, channels, strip)
    for column in range(windows.columns):
        shares = share * splat(job, job.columns.shares[windows.left + column])
        for i in range(column * job.chunk, column * job.chunk + channels.count, lanes(job)):
            store(line + i, load(line + i) + load(job.gathered + i) * shares)


@kernel
def _sum_down(job: Sharing, run: Box, channels: Span) -> None:
    band = run.left // job.band_columns
    left, count = job.lines[2 * band], job.lines[2 * band + 1]
    fill_run(job.line, 0, count * job.chunk + 2 * lanes(job))
    for i in range(job.planes.count[run.plane] if count else 0):
        for j in range(job.rows.count[run.top]):
            plane, top = job.planes.first[run.plane] + i * job.planes.step, job.rows.first[run.top] + j * job.rows.step
            _add_windows(job, Box(run.image, plane, top, left, 1, count), channels)


@kernel
def _sum_along(job: Sharing, run: Box, channels: int) -> None:
    line = job.line + lanes(job)
    if present(job.picks):
        pick_run(job.sums, line, job.picks + run.left, run.columns)
        for term in range(1, job.terms):
            pick_run(job.gathered, line, job.picks + (term * job.width.out + run.left), run.columns)
            add_run(job.sums, job.gathered, run.columns)
        return
    for j in range(run.columns):
        first, count = job.columns.first[run.left + j], job.columns.count[run.left + j]
        for i in range(0, channels, lanes(job)):
            running = zero(job)
            for term in range(count):
                running = running + load(line + ((first + term * job.columns.step) * job.chunk + i))
            store(job.sums + (j * job.chunk + i), running)


@kernel
def _repeats_row(rows: Cover, row: int) -> bool:
    return rows.first[row] == rows.first[row - 1] and rows.count[row] == rows.count[row - 1]


def share_averages(job: Sharing, item: int, previous: int) -> None:
    band, channels = locate_chunk(job, item, job.chunk)
    for row in range(band.top, band.top + band.rows):
        if is_interrupted(job.watch):
            return
        run, sums = Box(band.image, band.plane, row, band.left, 1, band.columns), Strip(job.sums, 0, job.chunk)
        if row == band.top or not _repeats_row(job.rows, row):
            _sum_down(job, run, channels)
            _sum_along(job, run, channels.count)
        if present(job.picks):
            scatter_planes(job, run, channels, sums)
        else:
            scatter_pixels(job, run, channels, sums)
