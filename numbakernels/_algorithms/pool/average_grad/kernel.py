"""The gradient of average pooling. Each input cell adds up its shares of the windows that cover it.

The rows of windows over an input row are first summed into one *line*, and then each cell sums along that line.
"""

from ...._codegen.jit import kernel
from ...._codegen.types import Pointer, Table
from ...._codegen.vectors import lanes, load, splat, store, zero
from ...._microkernels.gather import gather_pixels, gather_planes
from ...._microkernels.runs import add_run, fill_run, pick_run
from ...._microkernels.scatter import scatter_pixels, scatter_planes
from ...._microkernels.window import Box, Strip, Window
from ...._operations.geometry import Span, ceil_div, piece_of
from ...._runtime.watch import is_interrupted
from .covers import Windows, cells_counted, covering, reaching


class Sharing(Window):
    """`x` has a pixel for each window. With a chunk of one channel, a row's pixels fill the lanes."""

    planes: Windows
    rows: Windows
    columns: Windows
    divisor: int  # in place of the count of cells, unless it is 0
    chunk: int  # channels in an item
    items_per_band: int  # of columns
    firsts: Table  # for each column of the band, where its windows start in the line
    counts: Table
    picks: Table  # if pixels fill the lanes, the same as `[term, column]`, with -1 for none
    terms: int
    divisors: Pointer  # for each window of the line
    gathered: Pointer
    line: Pointer  # a vector of zeros comes first
    sums: Pointer


@kernel
def _list_covers(job: Sharing, columns: Span, line: Span) -> None:
    for i in range(line.count):
        job.divisors[i] = job.divisor if job.divisor else cells_counted(job.columns, line.first + i)
    for j in range(columns.count):
        first, count = covering(job.columns, columns.first + j)
        job.firsts[j], job.counts[j] = first - line.first, count
        for term in range(job.terms):
            job.picks[term * columns.count + j] = job.firsts[j] + term * job.columns.step if term < count else -1


@kernel
def _add_windows(job: Sharing, windows: Box, channels: Span) -> None:
    """Adds the shares of one row of windows to the line."""
    strip, line = Strip(job.gathered, 0, job.chunk), job.line + lanes(job)
    cells = 1 if job.divisor else cells_counted(job.planes, windows.plane) * cells_counted(job.rows, windows.top)
    if job.chunk == 1:
        gather_planes(job, windows, 1, 1, channels, strip)
        for i in range(0, windows.columns, lanes(job)):
            store(line + i, load(line + i) + load(job.gathered + i) / (splat(job, cells) * load(job.divisors + i)))
        return
    gather_pixels(job, windows, 1, 1, channels, strip)
    for column in range(windows.columns):
        share = splat(job, 1) / (splat(job, cells) * splat(job, job.divisors[column]))
        for i in range(column * job.chunk, column * job.chunk + channels.count, lanes(job)):
            store(line + i, load(line + i) + load(job.gathered + i) * share)


@kernel
def _sum_down(job: Sharing, image: int, planes: Span, rows: Span, line: Span, channels: Span) -> None:
    fill_run(job.line, 0, line.count * job.chunk + 2 * lanes(job))
    for i in range(planes.count if line.count else 0):
        for j in range(rows.count):
            plane, top = planes.first + i * job.planes.step, rows.first + j * job.rows.step
            _add_windows(job, Box(image, plane, top, line.first, 1, line.count), channels)


@kernel
def _sum_along(job: Sharing, columns: int, channels: int) -> None:
    line = job.line + lanes(job)
    if job.chunk == 1:
        pick_run(job.sums, line, job.picks, columns)
        for term in range(1, job.terms):
            pick_run(job.gathered, line, job.picks + term * columns, columns)
            add_run(job.sums, job.gathered, columns)
        return
    for j in range(columns):
        for i in range(0, channels, lanes(job)):
            running = zero(job)
            for term in range(job.counts[j]):
                running = running + load(line + ((job.firsts[j] + term * job.columns.step) * job.chunk + i))
            store(job.sums + (j * job.chunk + i), running)


@kernel
def _locate(job: Sharing, item: int) -> tuple[Box, Span]:
    """The band of columns changes slowest, so that the list of its windows serves many items."""
    band, rest = divmod(item, job.items_per_band)
    rest, top = divmod(rest, ceil_div(job.height.out, job.band_rows))
    rest, plane = divmod(rest, job.depth.out)
    image, chunk = divmod(rest, ceil_div(job.channels, job.chunk))
    rows, columns = piece_of(job.height.out, top, job.band_rows), piece_of(job.width.out, band, job.band_columns)
    box = Box(image, plane, rows.first, columns.first, rows.count, columns.count)
    return box, piece_of(job.channels, chunk, job.chunk)


def share_averages(job: Sharing, item: int, previous: int) -> None:
    band, channels = _locate(job, item)
    columns = Span(band.left, band.columns)
    line, planes, summed = reaching(job.columns, columns), covering(job.planes, band.plane), Span(-1, 0)
    if previous // job.items_per_band != item // job.items_per_band:
        _list_covers(job, columns, line)
    for row in range(band.top, band.top + band.rows):
        if is_interrupted(job.watch):
            return
        rows = covering(job.rows, row)
        if rows.first != summed.first or rows.count != summed.count:  # or this row repeats the last
            _sum_down(job, band.image, planes, rows, line, channels)
            _sum_along(job, band.columns, channels.count)
            summed = rows
        run, sums = Box(band.image, band.plane, row, band.left, 1, band.columns), Strip(job.sums, 0, job.chunk)
        if job.chunk == 1:
            scatter_planes(job, run, channels, sums)
        else:
            scatter_pixels(job, run, channels, sums)
