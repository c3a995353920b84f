"""Measures what the test in `error.py` needs: the largest weights, the pixels' magnitudes and each tile's allowance."""

import numpy as np

from ..._codegen.code import Code, Value
from ..._codegen.jit import kernel
from ..._codegen.primitive import primitive
from ..._codegen.types import Pointer, Scalar, llvm_scalar
from ..._codegen.vectors import lanes, larger, largest_lane, load, smaller, store, total, zero
from ..._microkernels.runs import fill_run
from ..._microkernels.shapes import Grid, Matrix
from ..._microkernels.transpose import lane_totals
from ..._operations.geometry import Span, ceil_div, extent, piece_of
from .job import Record, Winograd


@kernel
def allowance_at(record: Record, group: int, tile: int) -> Pointer:
    return record.allowances + (group * record.tiles + tile - record.first_tile)


@kernel
def peak_at(record: Record, group: int, slot: int, tile: int) -> Pointer:
    return record.peaks + ((group * record.slots + slot) * record.tiles + tile - record.first_tile)


@kernel
def clear_peaks(job: Winograd, tiles: Span) -> None:
    fill_run(job.peaks, 0, tiles.count * lanes(job))


@kernel
def record_peaks(job: Winograd, tiles: Span, group: int, slot: int) -> None:
    """Copies the largest lane of each tile's vector in the worker's `peaks` to the record."""
    recorded = peak_at(job.record, group, slot, tiles.first)
    for i in range(tiles.count):
        recorded[i] = largest_lane(load(job.peaks + i * lanes(job)))


@kernel
def block_of(record: Record, number: int, most: int) -> Span:
    """The tiles of one block, when the round is split into blocks of `most` tiles and a rest."""
    block = piece_of(record.tiles, number, most)
    return Span(record.first_tile + block.first, block.count)


@kernel
def load_largest_weights(job: Winograd, group: int) -> None:
    count = job.group_channels
    panels, sums = job.panel_largest + group * job.panels.number * count, zero(job)
    for i in range(0, count, lanes(job)):
        best = zero(job)
        for panel in range(job.panels.number):
            best = larger(load(panels + (panel * count + i), count - i), best)
        store(job.largest + i, best)
        sums = sums + best
    job.weight_sum[0] = total(sums)


@primitive()
def add_magnitudes(
    code: Code,
    largest: Value,
    channels: Value,
    pixels: Grid,
    rows: Value,
    columns: Value,
    target: Matrix,
    first_channel: Value,
) -> None:
    """Sums the magnitudes of a box of pixels over some channels. Spare columns of a vector repeat the last one.

    The sums are added to those of the channels before `first_channel`.
    """
    code, builder = code.blocks(), code.builder
    bits = code.vector_of(llvm_scalar(np.dtype(f"u{code.element.work.itemsize}")))
    all_but_sign, last = bits([(1 << bits.element.width - 1) - 1] * code.lanes), code.plus(columns, -1)
    with code.loop(code.vectors_for(columns)) as block:
        first = code.times(block, code.lanes)
        offsets = [code.times(code.least(code.plus(first, i), last), pixels.column) for i in range(code.lanes)]
        with code.loop(rows) as row:
            sums = [code.variable(code.vector(None)) for _ in offsets]
            with code.loop(code.vectors_for(channels)) as vector:
                weights = code.load(code.at(largest, vector, code.lanes))
                start = code.at(code.at(pixels.data, row, pixels.row), vector, code.lanes)
                # One mask drops the signs, and the whole of a spare lane, which may hold a stale NaN.
                mask = builder.select(code.compare(weights, "!=", code.vector(None)), all_but_sign, bits(None))
                for pixel, offset in zip(sums, offsets, strict=True):
                    size = builder.and_(builder.bitcast(code.load(code.at(start, offset)), bits), mask)
                    builder.store(code.fma(builder.bitcast(size, code.vector), weights, builder.load(pixel)), pixel)
            place = code.at(code.at(target.data, row, target.stride), first)
            earlier = builder.select(code.holds(first_channel, "!=", 0), code.load(place), code.vector(None))
            code.store(place, code.add(earlier, lane_totals(code, [builder.load(pixel) for pixel in sums])))


@kernel
def magnitudes_of(job: Winograd, plane: int) -> Matrix:
    row = plane * extent(job.height, job.band_rows)
    return Matrix(job.magnitudes + row * job.magnitude_row, job.magnitude_row)


@kernel
def _find_extremes(job: Winograd, outputs: int, column: int) -> None:
    """Finds the largest pixel and the smallest window in a vector of a run's columns, over `outputs` rows."""
    brightest = zero(job)
    for row in range(extent(job.height, job.band_rows)):
        pixels, across = zero(job), zero(job)
        for plane in range(job.depth.kernel):
            line = magnitudes_of(job, plane).data + (row * job.magnitude_row + column)
            pixels = pixels + load(line)
            for tap in range(job.window_columns if plane < job.window_planes else 0):
                across = across + load(line + tap)
        brightest = larger(pixels, brightest)
        store(job.row_sums + row * lanes(job), across)
    dimmest = zero(job)
    for row in range(outputs):
        window = zero(job)
        for tap in range(job.window_rows):
            window = window + load(job.row_sums + (row + tap) * lanes(job))
        dimmest = smaller(window, dimmest) if row else window
    store(job.extremes + column, brightest)
    store(job.extremes + (job.magnitude_row + column), dimmest)


@kernel
def _allowance(job: Winograd, outputs: Span, underflow: Scalar) -> Scalar:
    """The allowance of the tile that has these columns of a run. A tile of zeros is exact, and passes."""
    pixels = job.extremes + outputs.first
    windows = pixels + job.magnitude_row
    brightest, dimmest = pixels[0], windows[0]
    for i in range(1, extent(job.width, job.band_columns)):
        brightest = pixels[i] if pixels[i] > brightest else brightest
    for i in range(1, outputs.count):
        dimmest = windows[i] if windows[i] < dimmest else dimmest
    return dimmest - job.per_pixel * brightest - underflow if brightest > 0 else dimmest


@kernel
def set_allowances(job: Winograd, rows: int, columns: int, allowances: Pointer) -> None:
    """Sets the allowances of a run of tiles, with so many rows and columns of outputs, from its magnitudes."""
    count = ceil_div(columns, job.band_columns)
    underflow = job.underflow + job.underflow * job.weight_sum[0]
    for column in range(0, extent(job.width, count * job.band_columns), lanes(job)):
        _find_extremes(job, rows, column)
    for i in range(count):
        allowances[i] = _allowance(job, piece_of(columns, i, job.band_columns), underflow)


@kernel
def have_all_failed(job: Winograd, tiles: Span, group: int) -> bool:
    """Whether all these tiles will be summed again anyway, so that their products can be skipped."""
    allowances, failed = allowance_at(job.record, group, tiles.first), 0
    while failed < tiles.count and not allowances[failed] >= 0:
        failed += 1
    return failed >= tiles.count
