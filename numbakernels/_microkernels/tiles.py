"""Copies one tile of a filter's input, of any rank and with its border, into a dense strip, and the results back.

In the strip, each cell of a window lies at a fixed offset, whichever axes the window spans. A result is stored at the
first cell of its window.
"""

from typing import NamedTuple

from .._codegen.calls import call_address
from .._codegen.jit import kernel, routine
from .._codegen.job import Job
from .._codegen.types import Leaf, Pointer, Scalar, Table
from .._codegen.vectors import address_of
from .._operations.geometry import CONSTANT, REPLICATE, ceil_div, source_index
from .conversion import Block
from .runs import fill_run
from .shapes import Matrix


class TileAxis(NamedTuple):
    size: int
    out: int
    before: int
    mode: int
    side: int  # outputs in a tile
    extent: int  # cells in the strip
    step: int  # between those, in elements
    items: int  # between neighbouring tiles
    source_stride: int  # these two in bytes
    result_stride: int


_AXIS_SLOTS = len(TileAxis._fields)
COLUMNS, ROWS = range(2)


class Tiles(Job):
    """An item is a tile. A column holds `channels` adjacent elements, so that a short last axis fills the vectors."""

    x: Pointer
    y: Pointer
    reader: Leaf  # converters
    writer: Leaf
    axes: Table  # the columns, the rows, and then those of the planes
    axis_count: int
    planes: int  # in the strip
    channels: int
    fill: Scalar
    strip: Pointer
    watch: Table


class Run(NamedTuple):
    """Cells of a padded axis that are evenly spaced in the array. The fill has a `first` of -1."""

    first: int
    step: int
    length: int


@kernel
def tile_axis(job: Tiles, number: int) -> TileAxis:
    at = job.axes + number * _AXIS_SLOTS
    return TileAxis(at[0], at[1], at[2], at[3], at[4], at[5], at[6], at[7], at[8], at[9])


@kernel
def first_output(axis: TileAxis, item: int) -> int:
    return item // axis.items % ceil_div(axis.out, axis.side) * axis.side


@kernel
def _run_at(axis: TileAxis, position: int, most: int) -> Run:
    first = source_index(position, axis.size, axis.mode)
    if (first != position and (axis.mode == CONSTANT or axis.mode == REPLICATE)) or first < 0:
        return Run(first, 0, min(most, -position) if position < 0 else most)
    step = 1 if first == position else source_index(position + 1, axis.size, axis.mode) - first
    length = axis.size - first if step == 1 else first + 1 if step == -1 else 1
    return Run(first, step, min(most, length))


@kernel
def _fill_rows(job: Tiles, target: Matrix, rows: int, length: int) -> None:
    for i in range(rows):
        fill_run(target.data + i * target.stride, job.fill, length)


@kernel
def _gather_rows(job: Tiles, item: int, address: int, rows: int, row_stride: int, target: Matrix) -> None:
    columns = tile_axis(job, COLUMNS)
    left, stride, j = first_output(columns, item) - columns.before, columns.source_stride, 0
    while j < columns.extent:
        run = _run_at(columns, left + j, columns.extent - j)
        length = run.length if job.channels == 1 or run.step == 1 else 1  # a pixel's channels keep their order
        copy = Matrix(target.data + j * job.channels, target.stride)
        if run.first < 0:
            _fill_rows(job, copy, rows, length * job.channels)
        else:
            step = run.step * stride if job.channels == 1 else stride // job.channels
            block = Block(0, 0, rows, length * job.channels, row_stride, step)
            call_address(job.reader, job, address + run.first * stride, block, copy)
        j += length


@routine
def gather_tile(job: Tiles, item: int) -> None:
    rows, width = tile_axis(job, ROWS), tile_axis(job, COLUMNS).extent * job.channels
    top = first_output(rows, item) - rows.before
    for plane in range(job.planes):
        address, is_inside, rest = address_of(job.x), True, plane
        for number in range(ROWS + 1, job.axis_count):
            axis = tile_axis(job, number)
            rest, within = divmod(rest, axis.extent)
            position = source_index(first_output(axis, item) + within - axis.before, axis.size, axis.mode)
            address, is_inside = address + position * axis.source_stride, is_inside and position >= 0
        i = 0
        while i < rows.extent:
            run = _run_at(rows, top + i, rows.extent - i)
            target = Matrix(job.strip + (plane * rows.extent + i) * rows.step, rows.step)
            written = width if is_inside and run.first >= 0 else 0
            if written:
                start = address + run.first * rows.source_stride
                _gather_rows(job, item, start, run.length, run.step * rows.source_stride, target)
            _fill_rows(job, Matrix(target.data + written, rows.step), run.length, rows.step - written)
            i += run.length


@routine
def scatter_tile(job: Tiles, item: int, results: Pointer) -> None:
    """The results are laid out as the strip is."""
    rows, columns = tile_axis(job, ROWS), tile_axis(job, COLUMNS)
    top, left = first_output(rows, item), first_output(columns, item)
    height, width = min(rows.side, rows.out - top), min(columns.side, columns.out - left) * job.channels
    block = Block(0, 0, height, width, rows.result_stride, columns.result_stride // job.channels)
    for plane in range(job.planes):
        address, is_output, rest = address_of(job.y), True, plane
        for number in range(ROWS + 1, job.axis_count):
            axis = tile_axis(job, number)
            rest, within = divmod(rest, axis.extent)
            position = first_output(axis, item) + within
            address += position * axis.result_stride
            is_output = is_output and within < axis.side and position < axis.out
        if is_output:
            corner = address + top * rows.result_stride + left * columns.result_stride
            call_address(job.writer, job, corner, block, Matrix(results + plane * rows.extent * rows.step, rows.step))
