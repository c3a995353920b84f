"""Winograd with its transforms and products as separate tasks, for layers with too few blocks for the workers.

Between the tasks, each unit (one group of one block) has its transformed inputs and its products in shared memory.
"""

from ..._codegen.jit import kernel
from ..._codegen.types import Pointer
from ..._microkernels.matrix import product_steps, schedule_prefetches
from ..._microkernels.prefetch import list_run_lines
from ..._operations.geometry import Span, ceil_div, piece_of
from .guard import clear_peaks, have_all_failed, record_peaks
from .job import Winograd
from .kernel import MEASURE, TRANSFORM, block_at, collect, multiply_point, read_tiles


class Stages(Winograd):
    """`inputs` holds every unit's, and `products` takes the place of `sums`."""

    products: Pointer  # `[unit, panel, point, tile, channel]`
    piece: int  # tiles that are transformed or measured in one item


@kernel
def _locate_piece(job: Stages, index: int) -> tuple[int, int, Span]:
    """A piece's unit, its start within the block, and its tiles. A piece of the last block may have none."""
    unit, piece = divmod(index, ceil_div(job.block, job.piece))
    block, start = block_at(job, unit // job.panels.groups), piece * job.piece
    return unit, start, Span(block.first + start, min(job.piece, block.count - start))


@kernel
def _inputs_of(job: Stages, unit: int) -> Pointer:
    return job.inputs + unit * job.points * job.input_step


@kernel
def _products_of(job: Stages, unit: int, panel: int) -> Pointer:
    return job.products + (unit * job.panels.number + panel) * job.points * job.sum_step


def measure_pieces(job: Stages, item: int, previous: int) -> None:
    """An item is one piece."""
    unit, _, tiles = _locate_piece(job, item)
    read_tiles(job, tiles, unit % job.panels.groups, Span(0, job.group_channels), job.inputs, MEASURE)


def spread_pieces(job: Stages, item: int, previous: int) -> None:
    """An item is one chunk of channels of one piece."""
    index, chunk = divmod(item, ceil_div(job.group_channels, job.chunk))
    unit, start, tiles = _locate_piece(job, index)
    channels = piece_of(job.group_channels, chunk, job.chunk)
    read_tiles(job, tiles, unit % job.panels.groups, channels, _inputs_of(job, unit) + start * job.slab, TRANSFORM)


def multiply_points(job: Stages, item: int, previous: int) -> None:
    """An item is one point of one panel of one unit."""
    rest, point = divmod(item, job.points)
    unit, panel = divmod(rest, job.panels.number)
    block, group = divmod(unit, job.panels.groups)
    if have_all_failed(job, block_at(job, block), group):
        return
    tiles, products = block_at(job, block).count, _products_of(job, unit, panel)
    next_products = products + (point + 1) * job.sum_step
    lines = list_run_lines(job, job.prefetches, 0, next_products, tiles * job.panels.width)
    prefetches = schedule_prefetches(job, lines, product_steps(tiles, job.k))
    clear_peaks(job, block_at(job, block))
    multiply_point(job, _inputs_of(job, unit), tiles, group, panel, point, products, prefetches)
    record_peaks(job, block_at(job, block), group, (1 + point) * job.panels.number + panel)


def collect_pieces(job: Stages, item: int, previous: int) -> None:
    """An item is one panel of one piece."""
    index, panel = divmod(item, job.panels.number)
    unit, start, tiles = _locate_piece(job, index)
    if not have_all_failed(job, tiles, unit % job.panels.groups):
        clear_peaks(job, tiles)
        collect(job, tiles, unit % job.panels.groups, panel, _products_of(job, unit, panel) + start * job.panels.width)
        record_peaks(job, tiles, unit % job.panels.groups, panel)
