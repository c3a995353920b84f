"""Fused Winograd: a block of tiles is transformed, multiplied and transformed back within the cache."""

from ..._codegen.jit import kernel, routine
from ..._codegen.types import Leaf, Pointer
from ..._microkernels.matrix import later, multiply, nowhere, panel_channels, product_steps, schedule_prefetches
from ..._microkernels.prefetch import list_input_lines, list_result_lines
from ..._microkernels.scatter import scatter_pixels
from ..._microkernels.shapes import Grid, Indexed, Matrix, PrefetchList
from ..._microkernels.window import Strip, box_under
from ..._operations.geometry import Span, ceil_div
from ..panels.kernel import Packing, locate_block, pack_rows
from .plain_sum import PlainSum, sum_smeared_tiles
from .spreading import Spreading, run_at, spread
from .transforms import transform_outputs, transform_weights


class Winograd(PlainSum):
    """`weights` is `[group, panel, point, K, width]`, and `sums` is one panel's `[point, tile, channel]`.

    Tiles are planar. A kernel's depth goes into K, which runs over the input channels of each of its planes.
    """

    inputs: Pointer  # `[point, slab, tile, channel]`, which the product reads from start to end
    group_channels: int
    block: int  # tiles in an item
    run: int  # tiles that are gathered or scattered together
    chunk: int  # channels that are gathered together
    point_rows: int
    point_columns: int
    slab: int  # channels; a multiple of the chunk
    input_step: int  # between points
    sum_step: int
    transform_inputs: Leaf
    transform_outputs: Leaf


class WinogradPacking(Packing):
    """K counts input channels here."""

    depth: int
    taps: int  # in one plane of the kernel
    kernel_width: int
    points: int
    point_columns: int
    untransformed: Pointer
    transform_weights: Leaf


@kernel
def spread_inputs(job: Winograd, tiles: Span, group: int, channels: Span, inputs: Pointer) -> None:
    """All of a group's channels, or one chunk of them. `inputs` is the place of the first tile in its block."""
    layout = Spreading(
        job.strip, job.block, job.run, job.chunk, job.slab, job.point_columns, job.input_step, job.transform_inputs
    )
    among_all, lane = Span(group * job.group_channels + channels.first, channels.count), channels.first % job.slab
    for plane in range(job.depth.kernel):
        first = plane * ceil_div(job.group_channels, job.slab) * job.slab + channels.first
        spread(job, layout, tiles, plane, among_all, inputs + ((first - lane) * job.block + lane))


@routine
def collect(job: Winograd, tiles: Span, channels: Span, products: Pointer) -> None:
    """Transforms one panel back. `products` is the place of the first tile in its block."""
    for i in range(tiles.count):
        job.smeared[i] = 0
    tile, stop, smeared = tiles.first, tiles.first + tiles.count, 0
    while tile < stop:
        run = run_at(job, tile, min(job.run, stop - tile))
        count = ceil_div(run.columns, job.band_columns)
        row = (count * job.band_columns | 1) * job.chunk
        for first in range(0, channels.count, job.chunk):
            chunk = Span(channels.first + first, min(job.chunk, channels.count - first))
            for i in range(count):
                points = products + ((tile - tiles.first + i) * job.panels.width + first)
                source = Grid(points, job.point_columns * job.sum_step, job.sum_step)
                target = Grid(job.strip + i * job.band_columns * job.chunk, row, job.chunk)
                if transform_outputs(job, source, target, chunk.count):
                    job.smeared[tile - tiles.first + i] = smeared = 1
            scatter_pixels(job, run, chunk, Strip(job.strip, row, job.chunk))
        tile += count
    if smeared:
        sum_smeared_tiles(job, tiles, channels)


@kernel
def block_at(job: Winograd, block: int) -> Span:
    return Span(block * job.block, min(job.block, job.bands - block * job.block))


@kernel
def _list_block_lines(job: Winograd, count: int, tiles: Span, channels: Span, inputs: bool) -> int:
    tile, stop = tiles.first, tiles.first + tiles.count
    while tile < stop:
        run = run_at(job, tile, stop - tile)
        if inputs:
            count = list_input_lines(job, job.prefetches, count, box_under(job, run, job.depth.kernel - 1), channels)
        else:
            count = list_result_lines(job, job.prefetches, count, run, channels)
        tile += ceil_div(run.columns, job.band_columns)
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
    number, width = (group * job.panels.number + panel) * job.point_rows * job.point_columns + point, job.panels.width
    left = Indexed(inputs + point * job.input_step, job.starts, tiles, job.offsets, job.k)
    weights, sums = Matrix(job.weights + number * job.k * width, width), Matrix(products + point * job.sum_step, width)
    multiply(job, left, weights, panel_channels(job.panels, group, panel).count, sums, 0, nowhere(job), prefetches)


def winograd(job: Winograd, item: int, previous: int) -> None:
    """An item is one panel of one group of one block."""
    groups, points = job.panels.groups, job.point_rows * job.point_columns
    unit, panel = divmod(item, job.panels.number)
    block, group = divmod(unit, groups)
    tiles, channels = block_at(job, block), panel_channels(job.panels, group, panel)
    if previous // job.panels.number != unit:
        spread_inputs(job, tiles, group, Span(0, job.group_channels), job.inputs)
    count, steps = _list_block_lines(job, 0, tiles, channels, False), product_steps(tiles.count, job.k)
    if panel == job.panels.number - 1:
        following = Span((unit + 1) % groups * job.group_channels, job.group_channels)
        count = _list_block_lines(job, count, block_at(job, (unit + 1) // groups), following, True)
    prefetches = schedule_prefetches(job, count, points * steps)
    for point in range(points):
        multiply_point(job, job.inputs, tiles.count, group, panel, point, job.sums, later(prefetches, point * steps))
    collect(job, tiles, channels, job.sums)


def pack_winograd(job: WinogradPacking, item: int, previous: int) -> None:
    index, channels, block = locate_block(job, item)
    width, per_input = job.panels.width, job.depth * job.taps
    step = job.depth * job.k * width
    rows = Span(block.first * per_input, block.count * per_input)
    pack_rows(job, job.source, channels, rows, Matrix(job.untransformed, width))
    for i in range(block.count * job.depth):
        channel, plane = divmod(i, job.depth)
        taps = Grid(job.untransformed + i * job.taps * width, job.kernel_width * width, width)
        start = job.y + (index * job.points * step + (plane * job.k + block.first + channel) * width)
        transform_weights(job, taps, Grid(start, job.point_columns * step, step), width)
