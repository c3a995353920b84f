"""The gradient of average pooling. Each input cell adds up its shares of the windows that cover it.

The rows of windows over an input row are first summed into one *line*, and then each cell sums along that line.
"""

from ...._codegen.jit import kernel
from ...._codegen.types import Pointer, Table
from ...._codegen.vectors import lanes, load, splat, store, zero
from ...._microkernels.gather import gather_pixels, gather_planes
from ...._microkernels.runs import add_run, fill_run, pick_run
from ...._microkernels.scatter import scatter_pixels, scatter_planes
from ...._microkernels.shapes import Matrix
from ...._microkernels.window import Box, Strip, Window, offset_of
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
def _pixels_of(job: Sharing, windows: Box, channels: Span) -> Matrix:
    """A row of windows with channels last, which is gathered unless it lies so in the input."""
    if job.planar or job.reader.converter:
        gather_pixels(job, windows, 1, 1, channels, Strip(job.gathered, 0, job.chunk))
        return Matrix(job.gathered, job.chunk)
    return Matrix(job.x + offset_of(job.source, windows, channels.first), job.source.column)


@kernel
def _add_windows(job: Sharing, windows: Box, channels: Span, is_first: bool) -> None:
    """Adds the shares of one row of windows to the line. The first row replaces what the line holds."""
    line = job.line + lanes(job)
    cells = 1 if job.divisor else cells_counted(job.planes, windows.plane) * cells_counted(job.rows, windows.top)
    if job.chunk == 1:
        gather_planes(job, windows, 1, 1, channels, Strip(job.gathered, 0, 1))
        for i in range(0, windows.columns, lanes(job)):
            shares = load(job.gathered + i) / (splat(job, cells) * load(job.divisors + i))
            store(line + i, shares if is_first else load(line + i) + shares)
        return
    pixels = _pixels_of(job, windows, channels)
    for column in range(windows.columns):
        share = splat(job, 1) / (splat(job, cells) * splat(job, job.divisors[column]))
        pixel, sums = pixels.data + column * pixels.stride, line + column * job.chunk
        for i in range(0, channels.count, lanes(job)):
            shares = load(pixel + i, channels.count - i) * share
            store(sums + i, shares if is_first else load(sums + i) + shares)


@kernel
def _sum_down(job: Sharing, image: int, planes: Span, rows: Span, line: Span, channels: Span) -> None:
    fill_run(job.line, 0, lanes(job) + (0 if planes.count and rows.count else line.count * job.chunk))
    for i in range(planes.count if line.count else 0):
        for j in range(rows.count):
            plane, top = planes.first + i * job.planes.step, rows.first + j * job.rows.step
            _add_windows(job, Box(image, plane, top, line.first, 1, line.count), channels, i + j == 0)


@kernel
def _sum_along_plane(job: Sharing, columns: int) -> None:
    line = job.line + lanes(job)
    pick_run(job.sums, line, job.picks, columns)
    for term in range(1, job.terms):
        pick_run(job.gathered, line, job.picks + term * columns, columns)
        add_run(job.sums, job.gathered, columns)


@kernel
def _sum_along_pixels(job: Sharing, columns: int, channels: int, target: Matrix) -> None:
    for j in range(columns):
        first, count = job.line + (lanes(job) + job.firsts[j] * job.chunk), job.counts[j]
        for i in range(0, channels, lanes(job)):
            running = zero(job)
            for term in range(count):
                running = running + load(first + (term * job.columns.step * job.chunk + i))
            store(target.data + (j * target.stride + i), running, channels - i)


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
        is_new = rows.first != summed.first or rows.count != summed.count  # or this row repeats the last
        if is_new:
            _sum_down(job, band.image, planes, rows, line, channels)
            summed = rows
        run, sums = Box(band.image, band.plane, row, band.left, 1, band.columns), Strip(job.sums, 0, job.chunk)
        if job.chunk == 1:
            if is_new:
                _sum_along_plane(job, band.columns)
            scatter_planes(job, run, channels, sums)
        elif job.planar or job.writer.converter:
            if is_new:
                _sum_along_pixels(job, band.columns, channels.count, Matrix(job.sums, job.chunk))
            scatter_pixels(job, run, channels, sums)
        else:
            target = Matrix(job.y + offset_of(job.result, run, channels.first), job.result.column)
            _sum_along_pixels(job, band.columns, channels.count, target)
