"""Fused Winograd: a block of tiles is transformed, multiplied and transformed back within the cache."""

from ..._codegen.jit import kernel, routine
from ..._codegen.types import Leaf, Pointer
from ..._codegen.vectors import lanes
from ..._microkernels.matrix import later, multiply, nowhere, panel_channels, product_steps, schedule_prefetches
from ..._microkernels.prefetch import list_input_lines, list_result_lines
from ..._microkernels.runs import fill_run
from ..._microkernels.scatter import scatter_pixels
from ..._microkernels.shapes import Grid, Indexed, Matrix, PrefetchList
from ..._microkernels.window import Strip, box_under
from ..._operations.geometry import Span, ceil_div
from ..gemm.packing.kernel import Packing, locate_block, pack_rows
from .guard import (
    add_magnitudes,
    allowance_at,
    block_of,
    clear_peaks,
    have_all_failed,
    load_largest_weights,
    magnitudes_of,
    record_peaks,
    set_allowances,
)
from .job import Winograd
from .spreading import Spreading, box_under_tiles, pixels_of, run_at, tiles_in, transform_run
from .transforms import transform_outputs, transform_weights

TRANSFORM, MEASURE = 1, 2  # what `read_tiles` can do with the input


class WinogradPacking(Packing):
    """K counts input channels here."""

    depth: int
    taps: int  # in one plane of the kernel
    kernel_width: int
    points: int
    point_columns: int
    untransformed: Pointer
    panel_largest: Pointer  # for the guard
    transform_weights: Leaf


@routine
def read_tiles(job: Winograd, tiles: Span, group: int, channels: Span, inputs: Pointer, purposes: int) -> None:
    """Transforms some of a group's channels into `inputs`, which is the place of the first tile in its block.

    Measuring sets the tiles' allowances, and needs all the channels. It is nearly free while they are in the cache.
    """
    layout = Spreading(
        job.strip, job.block, job.run, job.chunk, job.slab, job.point_columns, job.input_step, job.transform_inputs
    )
    if purposes & MEASURE:
        load_largest_weights(job, group)
    done, plane_step = 0, ceil_div(job.group_channels, job.slab) * job.slab * job.block
    while done < tiles.count:
        run = run_at(job, tiles.first + done, min(job.run, tiles.count - done))
        for plane in range(job.depth.kernel):
            box = box_under_tiles(job, run, plane)
            for first in range(channels.first, channels.first + channels.count, job.chunk):
                count = min(job.chunk, job.group_channels - first)
                pixels = pixels_of(job, layout, box, Span(group * job.group_channels + first, count))
                if purposes & MEASURE:
                    target = magnitudes_of(job, plane)
                    add_magnitudes(job.largest + first, count, pixels, box.rows, box.columns, target, first)
                if purposes & TRANSFORM:
                    within = Span(done, tiles_in(job, run))
                    transform_run(job, layout, pixels, within, Span(first, count), inputs + plane * plane_step)
        if purposes & MEASURE:
            set_allowances(job, run.rows, run.columns, allowance_at(job.record, group, tiles.first + done))
        done += tiles_in(job, run)


@routine
def collect(job: Winograd, tiles: Span, group: int, panel: int, products: Pointer) -> None:
    """Transforms one panel back. `products` is the place of the first tile in its block."""
    channels, done = panel_channels(job.panels, group, panel), 0
    while done < tiles.count:
        run = run_at(job, tiles.first + done, min(job.run, tiles.count - done))
        count = tiles_in(job, run)
        row = (count * job.band_columns | 1) * job.chunk
        for first in range(0, channels.count, job.chunk):
            chunk = Span(channels.first + first, min(job.chunk, channels.count - first))
            for i in range(count):
                points = products + ((done + i) * job.panels.width + first)
                source = Grid(points, job.point_columns * job.sum_step, job.sum_step)
                target = Grid(job.strip + i * job.band_columns * job.chunk, row, job.chunk)
                transform_outputs(job, source, target, chunk.count, job.peaks + (done + i) * lanes(job))
            scatter_pixels(job, run, chunk, Strip(job.strip, row, job.chunk))
        done += count


@kernel
def block_at(job: Winograd, block: int) -> Span:
    return block_of(job.record, block, job.block)


@kernel
def _list_block_lines(job: Winograd, count: int, tiles: Span, channels: Span, inputs: bool) -> int:
    tile, stop = tiles.first, tiles.first + tiles.count
    while tile < stop:
        run = run_at(job, tile, stop - tile)
        if inputs:
            count = list_input_lines(job, job.prefetches, count, box_under(job, run, job.depth.kernel - 1), channels)
        else:
            count = list_result_lines(job, job.prefetches, count, run, channels)
        tile += tiles_in(job, run)
    return count


@kernel
def multiply_point(
    job: Winograd,
    inputs: Pointer,
    tiles: int,
    group: int,
    panel: int,
    point: int,
    products: Pointer,
    prefetches: PrefetchList,
) -> None:
    number, width = (group * job.panels.number + panel) * job.points + point, job.panels.width
    left = Indexed(inputs + point * job.input_step, job.starts, tiles, job.offsets, job.k)
    weights, sums = Matrix(job.weights + number * job.k * width, width), Matrix(products + point * job.sum_step, width)
    job.peak_step[0] = job.peak_steps[point]
    multiply(job, left, weights, panel_channels(job.panels, group, panel).count, sums, 0, nowhere(job), prefetches)


def winograd(job: Winograd, item: int, previous: int) -> None:
    """An item is one panel of one group of one block."""
    groups, points = job.panels.groups, job.points
    unit, panel = divmod(item, job.panels.number)
    block, group = divmod(unit, groups)
    tiles, channels = block_at(job, block), panel_channels(job.panels, group, panel)
    if previous // job.panels.number != unit:
        read_tiles(job, tiles, group, Span(0, job.group_channels), job.inputs, TRANSFORM | MEASURE)
    if have_all_failed(job, tiles, group):
        return
    count, steps = _list_block_lines(job, 0, tiles, channels, False), product_steps(tiles.count, job.k)
    if panel == job.panels.number - 1:
        following = Span((unit + 1) % groups * job.group_channels, job.group_channels)
        count = _list_block_lines(job, count, block_at(job, (unit + 1) // groups), following, True)
    prefetches = schedule_prefetches(job, count, points * steps)
    clear_peaks(job, tiles)
    for point in range(points):
        multiply_point(job, job.inputs, tiles.count, group, panel, point, job.sums, later(prefetches, point * steps))
    collect(job, tiles, group, panel, job.sums)
    record_peaks(job, tiles, group, panel)


def pack_winograd(job: WinogradPacking, item: int, previous: int) -> None:
    index, channels, block = locate_block(job, item)
    width, per_input = job.panels.width, job.depth * job.taps
    step = job.depth * job.k * width
    rows = Span(block.first * per_input, block.count * per_input)
    pack_rows(job, job.source, channels, rows, Matrix(job.untransformed, width))
    largest = job.panel_largest + (index * job.k + block.first)
    fill_run(largest, 0, block.count)
    for i in range(block.count * job.depth):
        channel, plane = divmod(i, job.depth)
        taps = Grid(job.untransformed + i * job.taps * width, job.kernel_width * width, width)
        start = job.y + (index * job.points * step + (plane * job.k + block.first + channel) * width)
        transform_weights(job, taps, Grid(start, job.point_columns * step, step), width, largest + channel)
