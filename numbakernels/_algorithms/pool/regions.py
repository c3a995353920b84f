"""What the kernels that pool one window at a time share: their job, the loop over a band, and access to the cells."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

from ..._codegen.jit import kernel
from ..._codegen.types import Pointer, Scalar, Table
from ..._codegen.vectors import present
from ..._microkernels.conversion import Block, convert
from ..._microkernels.shapes import Grid, Matrix
from ..._microkernels.summation import FLOAT64_BLOCK
from ..._microkernels.window import STAGE_ELEMENTS, Box, Window, locate_chunk, offset_of
from ..._operations.geometry import Axis, Span, Strides, ceil_div, cell, extent, steps_within
from ..._runtime.watch import is_interrupted
from ..stencil.kernel import counted_cells


class Pool(Window):
    count_padding: int
    divisor: int  # 0 unless it is overridden
    indices: Table
    index_strides: Strides
    strip: Pointer  # the input under an item, if it needs converting and fits
    results: Pointer  # of a chunk, if they need converting
    partial: Pointer  # the vector kernels' running results
    carries: Pointer  # and what has been banked of those
    adaptive: int
    omit_nan: int
    largest: int  # for an extreme: the maximum, not the minimum
    power: float  # for a sum: 0 adds the values themselves, p the powers of their magnitudes
    averages: int
    zero_point: Scalar
    prefetches: int
    chunk: int
    abreast: int  # adjacent pixels that share vectors. If there are several, a chunk is all the channels.


AnyPool = TypeVar("AnyPool", bound=Pool)


class Cells(NamedTuple):
    """The part of a window that lies inside one axis."""

    start: int
    stop: int
    step: int
    inside: int
    counted: int


class Source(NamedTuple):
    """The input, or the strip in its place. Either way, a cell is at `data + offset_of(strides, ...)`."""

    data: Pointer
    strides: Strides
    needs_converting: int


class Region(NamedTuple):
    """The cells of one window."""

    planes: Cells
    rows: Cells
    columns: Cells
    output: Box
    source: Source
    offset: int  # of the first, in channel 0


class Piece(NamedTuple):
    """A part of a window within one plane, small enough to convert in the stage and to add up in one block."""

    cells: Grid
    rows: int
    columns: int
    first_index: int  # flat within its channel


@kernel
def cells_of(job: Pool, axis: Axis, output: int) -> Cells:
    if job.adaptive:
        whole, part = divmod(axis.size, axis.out)  # keeps the products within 64 bits
        start = output * whole + output * part // axis.out
        stop = (output + 1) * whole - (-(output + 1) * part) // axis.out
        return Cells(start, stop, 1, stop - start, stop - start)
    taps = steps_within(cell(axis, output, 0), axis.dilation, axis.kernel, axis.size)
    start = cell(axis, output, taps.first)
    counted = counted_cells(axis, output, job.count_padding)
    return Cells(start, start + taps.count * axis.dilation, axis.dilation, taps.count, counted)


@kernel
def divisor_of(job: Pool, planes: Cells, rows: Cells, columns: Cells) -> float:
    """A float, since padding of any size may count."""
    return job.divisor if job.divisor else float(planes.counted) * rows.counted * columns.counted


@kernel
def _piece_limit(region: Region) -> int:
    return STAGE_ELEMENTS if region.source.needs_converting else FLOAT64_BLOCK


@kernel
def _cuts_planes(region: Region) -> bool:
    return region.rows.inside * region.columns.inside > _piece_limit(region)


@kernel
def _cut(region: Region) -> tuple[int, int, int]:
    """How a plane of the window is split: the rows in a piece, and the number of pieces down and across."""
    height = max(1, _piece_limit(region) // region.columns.inside)
    return height, ceil_div(region.rows.inside, height), ceil_div(region.columns.inside, _piece_limit(region))


@kernel
def count_pieces(region: Region) -> int:
    if not _cuts_planes(region):
        return region.planes.inside
    _, down, across = _cut(region)
    return region.planes.inside * down * across


@kernel
def is_abandoned(job: Pool, number: int) -> bool:
    """One window may be as large as the input, so Ctrl-C is heeded between its pieces."""
    return number % 16 == 15 and is_interrupted(job.watch)


@kernel
def piece_at(job: Pool, region: Region, channel: int, number: int) -> Piece:
    planes, rows, columns, output, (data, strides, needs_converting), offset = region
    plane, top, left, height, width = number, 0, 0, rows.inside, columns.inside
    if _cuts_planes(region):
        most_rows, down, across = _cut(region)
        line, run = divmod(number, across)
        plane, top, left = line // down, line % down * most_rows, run * _piece_limit(region)
        height, width = min(most_rows, height - top), min(_piece_limit(region), width - left)
    corner = Box(0, plane * planes.step, top * rows.step, left * columns.step, 1, 1)
    offset += offset_of(strides, corner, channel)
    cells = Grid(data + offset, rows.step * strides.row, columns.step * strides.column)
    if needs_converting:
        block = Block(output.image, offset, height, width, cells.row, cells.column)
        cells = Grid(job.stage, width, 1)
        convert(job, data, job.reader, block, Matrix(job.stage, width))
    line = (planes.start + corner.plane) * job.height.size + rows.start + corner.top
    return Piece(cells, height, width, line * job.width.size + columns.start + corner.left)


@kernel
def cells_under(job: Pool, axis: Axis, first: int, count: int) -> Span:
    if job.adaptive:
        start = cells_of(job, axis, first).start
        return Span(start, cells_of(job, axis, first + count - 1).stop - start)
    inside = steps_within(cell(axis, first, 0), 1, extent(axis, count), axis.size)
    return Span(cell(axis, first, 0) + inside.first, inside.count)


@kernel
def _convert_band(job: Pool, band: Box, channels: Span) -> Source:
    planes, rows = cells_under(job, job.depth, band.plane, 1), cells_under(job, job.height, band.top, band.rows)
    columns, source = cells_under(job, job.width, band.left, band.columns), job.source
    column, area = 1 if job.planar else channels.count, rows.count * columns.count
    strides = Strides(0, planes.count * area if job.planar else 1, area * column, columns.count * column, column)
    origin = job.strip + -offset_of(strides, Box(0, planes.first, rows.first, columns.first, 1, 1), channels.first)
    for plane in range(planes.first, planes.first + planes.count):
        for i in range(channels.count if job.planar else rows.count):
            corner = Box(band.image, plane, rows.first + (0 if job.planar else i), columns.first, 1, 1)
            channel = channels.first + (i if job.planar else 0)
            offset, target = offset_of(source, corner, channel), origin + offset_of(strides, corner, channel)
            block = Block(band.image, offset, columns.count, channels.count, source.column, source.channel)
            if job.planar:
                block = Block(band.image, offset, rows.count, columns.count, source.row, source.column)
            convert(job, job.x, job.reader, block, Matrix(target, block.columns))
    return Source(origin, strides, 0)


@kernel
def each_pixel(job: AnyPool, item: int, reduce: Callable[[AnyPool, Region, Span, Matrix], None]) -> None:
    """An item is one chunk of channels of one band. `reduce` writes a row for each channel."""
    band, channels = locate_chunk(job, item, job.chunk)
    source = Source(job.x, job.source, 1 if job.reader.converter else 0)
    if present(job.strip):
        source = _convert_band(job, band, channels)
    planes = cells_of(job, job.depth, band.plane)
    for row in range(band.top, band.top + band.rows):
        rows = cells_of(job, job.height, row)
        for column in range(band.left, band.left + band.columns):
            columns, output = cells_of(job, job.width, column), Box(band.image, band.plane, row, column, 1, 1)
            first = offset_of(source.strides, Box(band.image, planes.start, rows.start, columns.start, 1, 1), 0)
            offset, step = offset_of(job.result, output, channels.first), job.result.channel
            results = Matrix(job.results, 1) if job.writer.converter else Matrix(job.y + offset, step)
            reduce(job, Region(planes, rows, columns, output, source, first), channels, results)
            if job.writer.converter:
                convert(job, job.y, job.writer, Block(band.image, offset, 1, channels.count, 0, step), results)
