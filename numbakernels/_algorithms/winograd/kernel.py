"""Fused Winograd: a block of tiles is transformed, multiplied and transformed back within the cache.

Scratch holds the inputs as `[point, slab, tile, channel]`, which the product reads from start to end,
then one panel's sums as `[point, tile, channel]`, then a strip.
Packed weights are `[group, panel, point, channel, panel_width]`.
"""

import math

from ..._codegen.jit import kernel, leaf
from ..._codegen.job import Job
from ..._codegen.types import Constant, Pointer, Table
from ..._codegen.vectors import lanes, total, zero
from ..._microkernels.gather import gather_pixels
from ..._microkernels.matrix import Product, later, multiply, panel_channels, product_steps, schedule_prefetches
from ..._microkernels.prefetch import list_input_lines, list_result_lines, split_scratch
from ..._microkernels.scatter import scatter_pixels
from ..._microkernels.shapes import Destination, Grid, Indexed, Matrix
from ..._microkernels.window import Box, Strip, band_at, box_under, offset_of
from ..._operations.geometry import Span, ceil_div
from ..panels.kernel import pack_rows
from .transforms import transform_input, transform_output, transform_weight


class Tile(Job):
    tile_height: Constant
    tile_width: Constant
    kernel_height: Constant
    kernel_width: Constant


class Winograd(Product):
    """A band is one tile."""

    block: int  # tiles in an item
    run: int  # tiles that are gathered or scattered together
    chunk: int  # channels that are gathered together
    point_rows: int
    point_columns: int
    slab: int  # channels; a multiple of the chunk
    input_step: int  # between points
    sum_step: int
    transform_inputs: int
    transform_outputs: int


class WinogradPacking(Product):
    point_columns: int
    points: int
    transform_weights: int


@leaf
def transform_inputs(job: Tile, source: Grid, target: Grid, channels: int) -> int:
    for i in range(0, channels, lanes(job)):
        tile, points = (
            Grid(source.data + i, source.row, source.column),
            Grid(target.data + i, target.row, target.column),
        )
        transform_input(job, tile, points)
    return 0


@leaf
def transform_weights(job: Tile, source: Grid, target: Grid, channels: int) -> int:
    for i in range(0, channels, lanes(job)):
        taps, points = (
            Grid(source.data + i, source.row, source.column),
            Grid(target.data + i, target.row, target.column),
        )
        transform_weight(job, taps, points)
    return 0


@leaf
def transform_outputs(job: Tile, source: Grid, target: Grid, channels: int) -> int:
    """Returns 1 if an output is not finite."""
    checksum = zero(job)
    for i in range(0, channels, lanes(job)):
        points, tile = (
            Grid(source.data + i, source.row, source.column),
            Grid(target.data + i, target.row, target.column),
        )
        checksum = checksum + transform_output(job, points, tile)
    return 0 if math.isfinite(total(checksum)) else 1


@kernel
def _run_at(job: Winograd, tile: int, most: int) -> Box:
    """The outputs of up to `most` tiles from this one on that share a row."""
    first = band_at(job, tile)
    columns = min(most * job.band_columns, job.width.out - first.left)
    return Box(first.image, first.plane, first.top, first.left, first.rows, columns)


@kernel
def _readable_in_place(job: Winograd, box: Box) -> bool:
    inside = 0 <= box.plane < job.depth.size
    inside = inside and box.top >= 0 and box.top + box.rows <= job.height.size
    inside = inside and box.left >= 0 and box.left + box.columns <= job.width.size
    return inside and not job.planar and job.k % lanes(job) == 0


@kernel
def _spread_block(job: Winograd, tiles: Span, group: int, inputs: Pointer, strip: Pointer) -> None:
    tile, stop = tiles.first, tiles.first + tiles.count
    while tile < stop:
        run = _run_at(job, tile, min(job.run, stop - tile))
        count = ceil_div(run.columns, job.band_columns)
        box = box_under(job, Box(run.image, run.plane, run.top, run.left, job.band_rows, count * job.band_columns), 0)
        for first in range(0, job.k, job.chunk):
            channels = Span(group * job.k + first, min(job.chunk, job.k - first))
            source = Grid(job.x + offset_of(job.source, box, channels.first), job.source.row, job.source.column)
            if not _readable_in_place(job, box):
                source = Grid(strip, (box.columns | 1) * job.chunk, job.chunk)
                gather_pixels(job, box, 1, 1, channels, Strip(strip, source.row, source.column))
            lane = first % job.slab
            slab = inputs + ((first - lane) * job.block + (tile - tiles.first) * job.slab + lane)
            for i in range(count):
                pixels = Grid(source.data + i * job.band_columns * source.column, source.row, source.column)
                points = Grid(slab + i * job.slab, job.point_columns * job.input_step, job.input_step)
                transform_inputs(job, pixels, points, channels.count)
        tile += count


@kernel
def _collect_block(job: Winograd, tiles: Span, channels: Span, sums: Pointer, strip: Pointer) -> int:
    tile, stop, smeared = tiles.first, tiles.first + tiles.count, 0
    while tile < stop:
        run = _run_at(job, tile, min(job.run, stop - tile))
        count = ceil_div(run.columns, job.band_columns)
        row = (count * job.band_columns | 1) * job.chunk
        for first in range(0, channels.count, job.chunk):
            chunk = Span(channels.first + first, min(job.chunk, channels.count - first))
            for i in range(count):
                points = sums + ((tile - tiles.first + i) * job.panel_width + first)
                source = Grid(points, job.point_columns * job.sum_step, job.sum_step)
                target = Grid(strip + i * job.band_columns * job.chunk, row, job.chunk)
                smeared |= transform_outputs(job, source, target, chunk.count)
            scatter_pixels(job, run, chunk, Strip(strip, row, job.chunk))
        tile += count
    return smeared


@kernel
def _block_at(job: Winograd, block: int) -> Span:
    return Span(block * job.block, min(job.block, job.bands - block * job.block))


@kernel
def _list_block_lines(job: Winograd, table: Table, count: int, tiles: Span, channels: Span, inputs: bool) -> int:
    tile, stop = tiles.first, tiles.first + tiles.count
    while tile < stop:
        run = _run_at(job, tile, stop - tile)
        if inputs:
            count = list_input_lines(job, table, count, box_under(job, run, 0), channels)
        else:
            count = list_result_lines(job, table, count, run, channels)
        tile += ceil_div(run.columns, job.band_columns)
    return count


def winograd(job: Winograd, item: int, previous: int, scratch: Pointer) -> int:
    """An item is one panel of one group of one block. Returns 1 if it met NaN or infinity."""
    unit, panel = divmod(item, job.panels)
    block, group = divmod(unit, job.groups)
    tiles, channels = _block_at(job, block), panel_channels(job, group, panel)
    points, width, depth = job.point_rows * job.point_columns, job.panel_width, job.k
    table, inputs = split_scratch(job, scratch)
    sums = inputs + points * job.input_step
    strip = sums + points * job.sum_step
    if previous // job.panels != unit:
        _spread_block(job, tiles, group, inputs, strip)
    count, steps = _list_block_lines(job, table, 0, tiles, channels, False), product_steps(tiles.count, depth)
    if panel == job.panels - 1:
        following = Span((unit + 1) % job.groups * depth, depth)
        count = _list_block_lines(job, table, count, _block_at(job, (unit + 1) // job.groups), following, True)
    prefetches = schedule_prefetches(job, table, count, points * steps)
    for point in range(points):
        left = Indexed(inputs + point * job.input_step, job.starts, tiles.count, job.offsets, depth)
        weights = Matrix(job.weights + ((group * job.panels + panel) * points + point) * depth * width, width)
        target = Matrix(sums + point * job.sum_step, width)
        multiply(job, left, weights, channels.count, target, Destination(0, 0, 0), later(prefetches, point * steps))
    return _collect_block(job, tiles, channels, sums, strip)


def pack_winograd(job: WinogradPacking, item: int, previous: int, scratch: Pointer) -> int:
    """From OIHW weights in `x`. An item is one block of input channels of one panel."""
    index, block = divmod(item, ceil_div(job.k, job.k_block))
    channels, first = panel_channels(job, index // job.panels, index % job.panels), block * job.k_block
    count, taps = min(job.k_block, job.k - first), job.height.kernel * job.width.kernel
    source = Matrix(job.x + (channels.first * job.k + first) * taps, job.k * taps)
    pack_rows(job, source, channels.count, count * taps, scratch)
    width, step = job.panel_width, job.k * job.panel_width
    for i in range(count):
        target = Grid(job.y + (index * job.points * step + (first + i) * width), job.point_columns * step, step)
        transform_weights(job, Grid(scratch + i * taps * width, job.width.kernel * width, width), target, width)
    return 0
