"""Small windows, square or of one row, over planes that are read where they lie, with adjacent pixels in the lanes.

Masks keep the loads within a row, and a row of the padding is read from one short run of the fill. Under a dilation
a tile takes its rows from one phase, and the tables list the rows phase by phase.
"""

import functools
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..._codegen.code import I64, Code, Value
from ..._codegen.cpu import LINE_BYTES, has_masked_byte_loads, has_masked_loads, vector_path
from ..._codegen.jit import kernel
from ..._codegen.job import JobReader
from ..._codegen.primitive import primitive
from ..._codegen.types import Constant, Element, Pointer, Table, Work
from ..._codegen.vectors import address_of, block_lanes, lanes
from ..._microkernels.epilogue import activate_block, finish, moved
from ..._microkernels.runs import block_start, fill_run
from ..._microkernels.shapes import Destination, Matrix
from ..._microkernels.stencil import is_quantized, pooled, requantized, store_bytes
from ..._microkernels.window import Box, box_under, destination_at, locate_chunk
from ..._operations.geometry import Axis, ceil_div, extent
from ..._operations.reductions import MEAN, WEIGHTED
from .kernel import Stencil, count_cells

Rows = Callable[[], Iterator[Value]]
WIDEST_ROW = 1 << 30  # with its padding, so that a column's number fits a lane


def square_windows(element: Element, reduction: int) -> tuple[tuple[int, int], ...]:
    """The (taps, stride) pairs that have a variant."""
    takes_bytes = reduction == WEIGHTED and element.stored.itemsize == 1 and has_masked_byte_loads()
    if not has_masked_loads(element.stored) and not takes_bytes:
        return ()
    return ((3, 1), (3, 2), (5, 1), *([(5, 2), (7, 1)] if reduction == WEIGHTED else [(2, 2)]))


def takes_dilation(reduction: int, taps: int, stride: int) -> bool:
    """Whether this window has a second variant, for any dilation."""
    return reduction == WEIGHTED and (taps, stride) == (3, 1)


def fits_the_registers(reduction: int, taps: int) -> bool:
    """Whether a whole window's weights do. AVX2 has too few for 3x3."""
    return reduction == WEIGHTED and taps <= 3 and vector_path().isa != "avx2"


@kernel
def fill_length(width: Axis, vector: int) -> int:
    """More than a tile reads of one row, given the lanes of a vector."""
    return extent(width, vector) + vector


class InPlace(Stencil):
    """The strip is the run of the fill. Tables spare each tile the arithmetic for its rows, which would outweigh it."""

    group_channels: int
    # A band's input rows, in each plane of the window. One lies at `(origin & keep) + offset`, so that padding can
    # lie in the strip wherever the origin is.
    row_keeps: Table
    row_offsets: Table
    table_rows: int  # of each plane
    phase_rows: int  # of each phase of that, and of `places`
    places: Table  # of a band's output rows. Those that its last tile lacks take the place of the last one.
    reduction: Constant
    taps: Constant  # along a row
    at_once: Constant  # whether it takes all the columns of a window in one go
    stride: Constant
    is_flat: Constant  # the window is one row, with a stride of 1 down. Otherwise it is square.
    is_dilated: Constant
    tile_rows: Constant


class Tile(NamedTuple):
    """A vector of outputs in each of some rows."""

    origin: Pointer  # the first input cell, in row 0 of the group's first plane
    left: int  # and its column
    row: int  # of the first output, in `places`
    column: int
    columns: int
    weights: Work


def _window_down(job: JobReader) -> tuple[int, int]:
    """The window's taps and stride along the height."""
    return (1, 1) if job.is_flat else (job.taps, job.stride)


def _distance(code: Code, job: JobReader, shift: int) -> Value:
    """The offset in cells of a load that starts `shift` taps along a row."""
    return code.times(job.width.dilation, shift) if job.is_dilated else shift


def _row_starts(code: Code, job: JobReader, origin: Value, first: Value) -> Iterator[Value]:
    """The address of each input row. Each is emitted only when it is used, or LLVM would keep all in registers."""
    builder, address = code.builder, code.builder.ptrtoint(origin, I64)
    keeps, offsets = code.at(job.row_keeps, first), code.at(job.row_offsets, first)
    taps, stride = _window_down(job)
    for i in range((job.tile_rows - 1) * stride + taps):
        start = code.plus(builder.and_(address, code.read(keeps, i)), code.read(offsets, i))
        yield builder.inttoptr(start, origin.type)


def _filled(code: Code, job: JobReader, vector: Value, mask: Value) -> Value:
    """Puts the fill in the lanes that a masked load left 0. Under AVX2 a blend would compete with the comparisons."""
    if vector_path().isa == "avx2":
        return code.add(vector, code.builder.select(mask, code.constant(-0.0), code.splat(job.fill)))
    return code.builder.select(mask, vector, code.splat(job.fill))


def _lane_order(code: Code) -> list[int]:
    """The order of outputs under stride 2, since AVX2 shuffles fast only within halves. It is its own inverse."""
    if vector_path().isa != "avx2":
        return [*range(code.lanes)]
    length = code.lanes // 4
    return [quarter * length + i for quarter in (0, 2, 1, 3) for i in range(length)]


def _cells(code: Code, job: JobReader, start: Value, taps: range, masks: dict[int, Value]) -> Iterator[Value]:
    """The input vectors under these taps of a row. Under stride 2 each pair of taps shares its loads."""

    def load(shift: int) -> Value:
        vector = code.load(code.at(start, _distance(code, job, shift)), masks[shift])
        pads_with_zeros = job.reduction in (WEIGHTED, MEAN) and not is_quantized(code, job)
        return vector if pads_with_zeros else _filled(code, job, vector, masks[shift])

    for tap in taps[:: job.stride]:
        if job.stride == 1:
            yield load(tap)
        else:
            pair, phases = (load(tap), load(tap + code.lanes)), range(min(2, taps.stop - tap))
            yield from (code.shuffle(*pair, [2 * i + phase for i in _lane_order(code)]) for phase in phases)


def _windows_over(job: JobReader, sums: list[Value], row: int) -> Iterator[tuple[Value, int]]:
    """The sums whose windows hold an input row, and which of their rows it is."""
    return ((total, row - i * job.stride) for i, total in enumerate(sums) if 0 <= row - i * job.stride < job.taps)


def _add_products(code: Code, job: JobReader, sums: list[Value], rows: Rows, masks: dict, weights: Value) -> None:
    """A few columns at a time, so that their weights stay in registers."""
    count = job.taps if job.at_once else job.stride
    for first in range(0, job.taps, count):
        columns = range(first, min(first + count, job.taps))
        factors = [[code.splat(code.read(weights, i * job.taps + j)) for j in columns] for i in range(job.taps)]
        for row, start in enumerate(rows()):
            for column, value in enumerate(_cells(code, job, start, columns, masks)):
                for total, tap in _windows_over(job, sums, row):
                    code.builder.store(code.fma(value, factors[tap][column], code.builder.load(total)), total)


def _pool_rows(code: Code, job: JobReader, sums: list[Value], rows: Rows, masks: dict, plane: Value) -> None:
    """Each row is reduced once, for all the windows that hold it. A volume's later planes join the earlier ones."""
    (taps, stride), lines, earlier = _window_down(job), [], [code.builder.load(total) for total in sums]
    for start in rows():
        lines.append(pooled(code, job, [*_cells(code, job, start, range(job.taps), masks)]))
        if len(lines) >= taps and (len(lines) - taps) % stride == 0:
            code.builder.store(pooled(code, job, lines[-taps:]), sums[(len(lines) - taps) // stride])
    with code.builder.if_then(code.holds(plane, ">", 0), likely=False):
        for total, value in zip(sums, earlier, strict=True):
            code.builder.store(pooled(code, job, [value, code.builder.load(total)]), total)


def _reduce(code: Code, job: JobReader, tile: Tile) -> list[Value]:
    sums = [code.variable(code.vector(None)) for _ in range(job.tile_rows)]
    shifts = [first + i * code.lanes for first in range(0, job.taps, job.stride) for i in range(job.stride)]
    masks = {shift: code.within(code.plus(tile.left, _distance(code, job, shift)), job.width.size) for shift in shifts}
    channels = job.group_channels if job.reduction == WEIGHTED else 1
    with code.loop(channels) as channel, code.loop(job.depth.kernel) as tap:
        first = code.plus(code.times(tile.row, _window_down(job)[1]), code.times(tap, job.table_rows))
        rows = functools.partial(_row_starts, code, job, code.at(tile.origin, channel, job.source.channel), first)
        if job.reduction == WEIGHTED:
            weights = code.at(tile.weights, code.plus(code.times(channel, job.depth.kernel), tap), job.taps**2)
            _add_products(code, job, sums, rows, masks, weights)
        else:
            _pool_rows(code, job, sums, rows, masks, tap)
    for total in sums if job.stride == 2 else []:
        value = code.builder.load(total)
        code.builder.store(code.shuffle(value, value, _lane_order(code)), total)
    return sums


@primitive()
def _prefetch(code: Code, job: JobReader, source: Value, result: Value) -> None:
    """A tile hops between rows, which the hardware follows badly. So each asks for as much as it uses, in order."""
    for start, vectors in (source, job.tile_rows * job.stride * _window_down(job)[1]), (result, job.tile_rows):
        for i in range(0, vectors * code.lanes, LINE_BYTES // code.element.stored.itemsize):
            code.prefetch(code.at(start, i))


@primitive()
def _reduce_tile(code: Code, job: JobReader, tile: Tile, destination: Destination) -> None:
    """Computes a tile and writes it from the bottom up, so that the real last row overwrites any surplus ones."""
    code = code if job.stride == 1 else code.blocks()
    sums, rows = _reduce(code, job, tile)[::-1], range(job.tile_rows)[::-1]
    places = [code.read(code.at(job.places, tile.row), i) for i in rows]

    def add_bias() -> None:
        bias = code.splat_of(code.at(job.bias, destination.channel))
        for total in sums:
            code.update(total, code.add, bias)

    def deliver(mask: Value) -> None:
        if is_quantized(code, job):
            values = requantized(code, job, sums, destination.channel, planar=True)
            return store_bytes(code, values, destination.data, places, mask)
        if job.reduction == WEIGHTED:
            return finish(code, job, sums, add_bias, destination, places, mask)
        for total, place in zip(sums, places, strict=True):
            code.store(code.at(destination.data, place), code.builder.load(total), mask)

    if job.reduction == MEAN:
        for total, row in zip(sums, rows, strict=True):
            factor = code.splat(code.read(code.at(job.row_counts, tile.row), row))
            code.update(total, code.divide, code.multiply(code.load(code.at(job.column_counts, tile.column)), factor))
    code.storing_first(tile.columns, deliver)


@kernel
def _phases(job: InPlace) -> int:
    return job.height.dilation if job.is_dilated else 1


@kernel
def _list_rows(job: InPlace, band: Box, phase: int) -> None:
    itemsize, step, first = address_of(job.x + 1) - address_of(job.x), _phases(job), phase * job.phase_rows
    for tap in range(job.depth.kernel):
        under = box_under(job, band, tap)
        height = job.height.size if 0 <= under.plane < job.depth.size else 0
        for i in range(job.phase_rows):
            row, entry = under.top + phase + i * step, tap * job.table_rows + first + i
            is_inside, offset = 0 <= row < height, under.plane * job.source.plane + row * job.source.row
            job.row_keeps[entry] = -1 if is_inside else 0
            job.row_offsets[entry] = offset * itemsize if is_inside else address_of(job.strip)
    last = ceil_div(band.rows - phase, step) - 1
    for i in range(job.phase_rows):
        job.places[first + i] = (phase + min(i, last) * step) * job.result.row


@kernel
def _reduce_phase(job: InPlace, band: Box, phase: int, image: Pointer, weights: Work, destination: Destination) -> None:
    under, width = box_under(job, band, 0), lanes(job) if job.stride == 1 else block_lanes(job)
    source = image + (under.plane * job.source.plane + under.top * job.source.row + job.source_lead)
    earlier_rows = phase * band.rows // _phases(job)  # the phases share the prefetching, each a part in order
    i = 0
    while phase + i * _phases(job) < band.rows:
        for j in range(0, band.columns, width):
            if job.result_lead:
                done = earlier_rows + i
                ahead = (done * job.source.row + j * job.tile_rows * job.stride) * job.height.stride
                result = destination.data + (done * destination.stride + j * job.tile_rows + job.result_lead)
                _prefetch(job, source + ahead, result)
            column = block_start(j, band.columns, width)
            left = under.left + column * job.stride
            tile = Tile(image + left, left, phase * job.phase_rows + i, column, band.columns - column, weights)
            _reduce_tile(job, tile, moved(destination, column, 0))
        i += job.tile_rows


def planes_in_place(job: InPlace, item: int, previous: int) -> None:
    """An item is one chunk of whole groups of one band."""
    band, channels = locate_chunk(job, item, job.chunk)
    if previous < 0:
        fill_run(job.strip, job.fill, fill_length(job.width, lanes(job)))
    if job.averages:
        count_cells(job, band)
    for phase in range(_phases(job)):
        _list_rows(job, band, phase)
    channel = channels.first // job.group_channels * job.multiplier
    terms = job.group_channels * job.depth.kernel * job.taps * job.taps
    for first in range(channels.first, channels.first + channels.count, job.group_channels):
        image = job.x + (band.image * job.source.image + first * job.source.channel)
        for _ in range(job.multiplier):
            destination = destination_at(job, band, channel, job.result.row)
            for phase in range(_phases(job)):
                _reduce_phase(job, band, phase, image, job.weights + channel * terms, destination)
            activate_block(job, Matrix(destination.data, destination.stride), band.rows, band.columns)
            channel += 1
