"""The register tile holds the sums of one row of points, for a few tiles and one vector of output channels."""

from functools import partial
from typing import NamedTuple

from ...._codegen.code import Code, Value, index
from ...._codegen.cpu import LINE_BYTES
from ...._codegen.job import Job, JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Pointer, Table
from ...._codegen.vectors import lanes
from ...._microkernels.runs import fill_run
from ...._operations.geometry import Span, ceil_div
from ..guard import clear_peaks, have_all_failed, record_peaks
from ..job import Winograd
from ..kernel import MEASURE, TRANSFORM, block_at, collect, read_tiles
from ..matrices import factored_weight
from ..rules import SLAB
from ..transforms import to_points

TILE_SIDE, KERNEL_SIDE = 4, 3
POINT_SIDE = TILE_SIDE + KERNEL_SIDE - 1
TAPS = KERNEL_SIDE * KERNEL_SIDE
REGISTER_TILES = 4
Sums = dict[tuple[int, int], Value]  # variables, by the point's column and the tile


class InRegisters(Winograd):
    """`weights` is `[group, panel, channel, tap, lane]`. A block of K is one slab."""

    scales: Pointer  # for each point, the scale that `factored_weight` takes out of its weights
    sampling_order: Table  # for each row of points, its columns in the order of their `peak_steps`


class Upcoming(NamedTuple):
    """The weights that a pass prefetches: where they start, and how many of them each step takes."""

    data: Pointer
    per_step: int


def _accumulate(
    code: Code, job: JobReader, sums: Sums, weights: Value, inputs: Value, steps: Span, upcoming: Upcoming, row: int
) -> None:
    """The compiler drops the arithmetic for the other rows of points, and the loads that only they need."""
    matrix, builder = factored_weight(TILE_SIDE, KERNEL_SIDE)[1], code.builder
    points = [code.at(inputs, column, job.input_step) for column in range(POINT_SIDE)]
    with code.loop(code.plus(*steps), steps.first) as step:
        ahead = code.at(upcoming.data, step, upcoming.per_step)
        for line in range(ceil_div(TAPS * code.lanes * code.element.work.itemsize, POINT_SIDE * LINE_BYTES)):
            code.prefetch(code.bytes_on(ahead, line * LINE_BYTES))
        start = code.at(weights, step, TAPS * code.lanes)
        taps = [code.load(code.at(start, tap, code.lanes)) for tap in range(TAPS)]
        halfway = [list(to_points(code, matrix, taps[column::KERNEL_SIDE]))[row] for column in range(KERNEL_SIDE)]
        for column, weight in enumerate(to_points(code, matrix, halfway)):
            for tile in range(REGISTER_TILES):
                value = code.splat_of(code.at(code.at(points[column], step), tile * SLAB))
                builder.store(code.fma(weight, value, builder.load(sums[column, tile])), sums[column, tile])


def _raise_peaks(code: Code, sums: Sums, scales: Value, peaks: Value, column: int) -> None:
    scale = code.splat_of(code.at(scales, column))
    for tile in range(REGISTER_TILES):
        place, total = code.at(peaks, tile, code.lanes), code.multiply(code.builder.load(sums[column, tile]), scale)
        code.store(place, code.largest_magnitude([total, code.load(place)]))


@primitive()
def _multiply_row(
    code: Code, job: JobReader, weights: Value, slab: Value, k: Value, row: Value, first_tile: Value, upcoming: Upcoming
) -> None:
    """Adds `k` channels of a slab to one row of points.

    The steps run in parts. Each part ends where the guard samples the running sums of one of the points, and a last
    part finishes the slab. That one samples the last point again, which does no harm.
    """
    builder, first_point = code.builder, code.times(row, POINT_SIDE)
    inputs = code.at(code.at(slab, first_point, job.input_step), first_tile, SLAB)
    scales, peaks = code.at(job.scales, first_point), code.at(job.peaks, first_tile, code.lanes)
    sums = {(j, tile): code.variable(code.vector(None)) for j in range(POINT_SIDE) for tile in range(REGISTER_TILES)}
    steps_done = code.variable(index(0))
    with code.loop(POINT_SIDE + 1) as part:
        column = code.read(job.sampling_order, code.plus(first_point, code.least(part, POINT_SIDE - 1)))
        sampling_step = code.least(code.read(job.peak_steps, code.plus(first_point, column)), k)
        first, stop = builder.load(steps_done), builder.select(code.holds(part, "<", POINT_SIDE), sampling_step, k)
        with builder.if_then(code.holds(first, "<", stop)):
            steps = Span(first, builder.sub(stop, first))
            code.switch(row, range(POINT_SIDE), partial(_accumulate, code, job, sums, weights, inputs, steps, upcoming))
        builder.store(stop, steps_done)
        code.switch(column, range(POINT_SIDE), partial(_raise_peaks, code, sums, scales, peaks))
    for (column, tile), total in sums.items():
        point = code.at(job.sums, code.plus(first_point, column), job.sum_step)
        place, scale = code.at(point, code.plus(first_tile, tile), code.lanes), code.splat_of(code.at(scales, column))
        code.store(place, code.fma(builder.load(total), scale, code.load(place)))


def winograd_in_registers(job: InRegisters, item: int, previous: int) -> None:
    """An item is one panel of one group of one block."""
    unit, panel = divmod(item, job.panels.number)
    block, group = divmod(unit, job.panels.groups)
    tiles, per_channel = block_at(job, block), TAPS * lanes(job)
    if previous // job.panels.number != unit:
        if tiles.count % REGISTER_TILES:  # stale values in the spare tiles could be subnormal, which is slow
            fill_run(job.inputs, 0, job.points * job.input_step)
        read_tiles(job, tiles, group, Span(0, job.k), job.inputs, TRANSFORM | MEASURE)
    if have_all_failed(job, tiles, group):
        return
    clear_peaks(job, tiles)
    fill_run(job.sums, 0, job.points * job.sum_step)
    # Each pass over a slab's weights prefetches an equal share of the next slab's.
    passes = POINT_SIDE * ceil_div(tiles.count, REGISTER_TILES)
    share = ceil_div(per_channel, passes)
    for first in range(0, job.k, SLAB):
        weights = job.weights + ((group * job.panels.number + panel) * job.k + first) * per_channel
        slab, k = job.inputs + first * job.block, min(SLAB, job.k - first)
        next_weights = weights + k * per_channel
        for number in range(passes):
            register_tile, row = divmod(number, POINT_SIDE)
            upcoming = Upcoming(next_weights + number * k * share, share)
            _multiply_row(job, weights, slab, k, row, register_tile * REGISTER_TILES, upcoming)
    collect(job, tiles, group, panel, job.sums)
    record_peaks(job, tiles, group, panel)


class LargestWeights(Job):
    weights: Pointer
    largest: Pointer  # `[group, panel, channel]`
    channels: int


@primitive()
def _store_largest(code: Code, weights: Value, largest: Value) -> None:
    taps = [code.load(code.at(weights, tap, code.lanes)) for tap in range(TAPS)]
    code.builder.store(code.largest_lane(code.largest_magnitude(taps)), largest)


def find_largest_weights(job: LargestWeights, item: int, previous: int) -> None:
    """An item is one panel of one group. The guard needs each input channel's largest weight."""
    for channel in range(item * job.channels, (item + 1) * job.channels):
        _store_largest(job.weights + channel * TAPS * lanes(job), job.largest + channel)
