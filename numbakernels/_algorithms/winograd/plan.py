"""Plans Winograd convolution: the transform of the weights, the tasks of each schedule, and the mending after them."""

import copy
import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._codegen.cpu import LINE_BYTES, vector_path
from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._microkernels.matrix import Panels, Product
from ..._operations.convolution import Convolution
from ..._operations.dtypes import work_type
from ..._operations.geometry import ceil_div, even_share, extent, fitted, odd, round_up, skewed
from ..._operations.options import Options
from ..._runtime.program import Builder, Scratch
from ..._runtime.sizes import representative
from ..._runtime.tables import lattice, offsets
from ..._runtime.view import View
from .. import cost
from ..gemm.packing.plan import multiplier_variants, packing_cycles, panels_of, product_job, weights_of
from ..offer import Offer
from .blocking import Blocking, Schedule, best_blocking, run_and_chunk, slab_of
from .error import ErrorModel, error_model, peak_steps
from .job import Record, Winograd
from .kernel import WinogradPacking, pack_winograd, winograd
from .late import STAGED_CHANNELS, Late, winograd_late
from .mending import Mending, mend_tiles
from .rules import TILES, Pair, declines, kernel_of, points_of, summed_channels, tiles_for
from .stages import Stages, collect_pieces, measure_pieces, multiply_points, spread_pieces
from .transforms import transform_inputs, transform_outputs, transform_weights

__all__ = ["bind", "choose", "declines", "variants"]

_PACKED_CHANNELS = 16  # input channels that are packed together
_MENDED_PIXELS = 256  # in an item: enough to pay for packing the weights, which each item does for itself
_CYCLES_PER_TEST = 4


class Packed(NamedTuple):
    """The weights as a task reads them, and for the guard each input channel's largest weight within each panel."""

    panels: View | None
    largest: View


def transform_variant(leaf: Callable[..., Any], element: Element, kernel: Pair, tile: Pair) -> Variant:
    return Variant.of(
        leaf, element, tile_height=tile[0], tile_width=tile[1], kernel_height=kernel[0], kernel_width=kernel[1]
    )


def transform_variants(dtype: np.dtype, *leaves: Callable[..., Any]) -> Iterator[Variant]:
    for leaf, kernel in itertools.product(leaves, TILES):
        yield from (transform_variant(leaf, Element.of(work_type(dtype)), kernel, tile) for tile in TILES[kernel])


def _pack(conv: Convolution, tile: Pair, panels: Panels, builder: Builder, packed: View, largest: View) -> None:
    (rows, columns), taps = points_of(conv, tile), conv.geometry.taps
    job = WinogradPacking(
        element=conv.element,
        source=weights_of(conv),
        y=packed,
        panels=panels,
        k=conv.group_in,
        k_block=even_share(conv.group_in, _PACKED_CHANNELS),
        depth=conv.geometry.depth.kernel,
        taps=taps // conv.geometry.depth.kernel,
        kernel_width=conv.geometry.width.kernel,
        points=rows * columns,
        point_columns=columns,
        untransformed=Scratch(_PACKED_CHANNELS * taps * panels.width),
        panel_largest=largest,
        transform_weights=transform_variant(transform_weights, conv.element, kernel_of(conv), tile),
    )
    items = conv.groups * panels.number * ceil_div(job.k, job.k_block)
    builder.task(pack_winograd, job, items, packing_cycles(conv, panels, job.points * summed_channels(conv)))


def _add_pieces(
    builder: Builder, blocking: Blocking, job: Stages, kernel: Callable[..., None], parts: int, cycles: float
) -> None:
    """An item is one of so many parts of the channels, for one piece of a block."""
    conv, block = blocking.conv, blocking.block
    tiles_in_a_row = ceil_div(representative(job.width.out), job.band_columns)
    # A transpose wants a vector of pixels.
    least_piece = min(ceil_div(conv.element.block, job.band_columns), tiles_in_a_row) if conv.geometry.planar else 1
    share = cost.share_of_item(cycles, builder.workers) * representative(blocking.units * block) * parts
    piece = max(even_share(representative(block), int(share)), least_piece)
    items = blocking.units * ceil_div(block, piece) * parts
    own = copy.copy(job)
    own.piece = piece
    builder.task(kernel, own, items, cycles)


def _add_fused(builder: Builder, blocking: Blocking, job: Winograd) -> None:
    builder.task(winograd, job, blocking.units * blocking.panels.number, sum(representative(blocking).step_cycles()))


def _add_stages(builder: Builder, blocking: Blocking, fused: Winograd) -> None:
    conv, _, panels, _, block, _ = blocking
    products = builder.temporary((blocking.units, panels.number, blocking.points, fused.sum_step), conv.work)
    job = Stages(**vars(fused), products=products, piece=block)
    spreading, multiplying, collecting = representative(blocking).step_cycles()
    job.inputs = builder.temporary((blocking.units, blocking.points, job.input_step), conv.work)
    _add_pieces(builder, blocking, job, measure_pieces, 1, spreading / 2)
    _add_pieces(builder, blocking, job, spread_pieces, ceil_div(conv.group_in, job.chunk), spreading)
    builder.task(multiply_points, job, blocking.units * panels.number * blocking.points, multiplying)
    _add_pieces(builder, blocking, job, collect_pieces, panels.number, collecting)


def _add_late(builder: Builder, blocking: Blocking, fused: Winograd) -> None:
    conv, tile, panels, _, block, _ = blocking
    step, cycles = skewed(fused.k_block * panels.width, conv.element.lanes), representative(blocking).step_cycles()
    job = Late(
        **vars(fused),
        untransformed=weights_of(conv),
        staged=Scratch(STAGED_CHANNELS * conv.geometry.taps * panels.width),
        weight_step=step,
        transform_weights=transform_variant(transform_weights, conv.element, kernel_of(conv), tile),
    )
    job.weights, job.left_lead = Scratch(blocking.points * step), job.input_step
    builder.task(winograd_late, job, blocking.units * panels.number, sum(cycles))
    _add_pieces(builder, blocking, Stages(**vars(fused), products=None, piece=block), measure_pieces, 1, cycles[0] / 2)


_SCHEDULES = {Schedule.FUSED: _add_fused, Schedule.STAGED: _add_stages, Schedule.LATE: _add_late}


def _transformed_weights(builder: Builder, blocking: Blocking) -> Packed:
    """The largest weights are found on the way."""
    conv, tile, panels, _, _, schedule = blocking
    count = conv.groups * panels.number * conv.group_in
    if schedule is Schedule.LATE:
        return Packed(None, builder.temporary((count,), conv.work))
    size = blocking.weight_bytes // conv.work.itemsize

    def both(whole: View) -> tuple[View, View]:
        return whole.sliced(slice(size)), whole.sliced(slice(size, None))

    def pack(maker: Builder, whole: View) -> None:
        _pack(conv, tile, panels, maker, *both(whole))

    return Packed(*both(builder.from_weights(("winograd", tile, conv.weight), (size + count,), conv.work, pack)))


def _blocking(conv: Convolution, tile: Pair, workers: int) -> Blocking:
    """The representative shape's blocking, fitted to this shape. A block of whole register tiles stays one."""
    best, rows = best_blocking(representative(conv), tile, panels_of(conv), workers), vector_path().tile_rows
    tiles = conv.geometry.bands(*tile)
    return best._replace(conv=conv, tiles=tiles, block=fitted(tiles, best.block, 1 if best.block % rows else rows))


def _product(blocking: Blocking, weights: View | None) -> Product:
    """The job of the matrix product, whose left operand is one point's `[slab, tile, channel]`."""
    conv, block, slab = blocking.conv, blocking.block, slab_of(blocking.conv)
    channels = offsets((conv.geometry.depth.kernel, round_up(conv.group_in, slab)), (conv.group_in, 1))
    starts, steps = lattice((block, slab)), channels // slab * slab * block + channels % slab
    product = product_job(conv, blocking.tile, blocking.panels, weights, starts, steps, blocking.k_block)
    product.left_lead = slab * block if summed_channels(conv) > slab else 0
    rows_with_spares = block + vector_path().tile_rows  # the last register tile raises the peaks of all its rows
    product.peaks, product.peak_step = Scratch(rows_with_spares * conv.element.lanes), Scratch(1)
    return product


def _record(builder: Builder, blocking: Blocking, tiles: int) -> Record:
    """The guard's record of a round. Each item on a tile needs a slot: if staged, each point and the transform back."""
    conv, panels = blocking.conv, blocking.panels.number
    slots = panels * (blocking.points + 1) if blocking.schedule is Schedule.STAGED else panels
    allowances, peaks = (builder.temporary((conv.groups, count, tiles), conv.work) for count in (1, slots))
    return Record(0, tiles, allowances, peaks, slots)


def _job(blocking: Blocking, layer: Convolution, model: ErrorModel, record: Record, weights: Packed) -> Winograd:
    conv, tile, panels, _, block, _ = blocking
    (rows, columns), (run, chunk), slab = points_of(conv, tile), run_and_chunk(conv, tile), slab_of(conv)
    element, lanes, depth = conv.element, conv.element.lanes, conv.geometry.depth.kernel
    input_step = skewed(block * depth * round_up(conv.group_in, slab), lanes)
    sum_step = skewed(block * panels.width, lanes)
    # A window that starts in a row's last vector reaches up to a tile beyond it.
    magnitude_row = round_up(run * tile[1] + columns, lanes) + round_up(columns, lanes)
    planes, window_rows, window_columns = (max(axis.kernel // axis.stride, 1) for axis in layer.geometry.axes)
    return Winograd(
        **vars(_product(blocking, weights.panels)),
        group_channels=conv.group_in,
        inputs=Scratch(rows * columns * input_step),
        strip=Scratch(rows * (run * tile[1] + columns) * chunk, zeroed=conv.group_in % lanes > 0),
        sums=Scratch(rows * columns * sum_step),
        block=block,
        run=run,
        chunk=chunk,
        points=rows * columns,
        point_columns=columns,
        slab=slab,
        input_step=input_step,
        sum_step=sum_step,
        transform_inputs=transform_variant(transform_inputs, element, kernel_of(conv), tile),
        transform_outputs=transform_variant(transform_outputs, element, kernel_of(conv), tile),
        panel_largest=weights.largest,
        largest=Scratch(round_up(conv.group_in, lanes)),
        weight_sum=Scratch(1),
        magnitudes=Scratch(depth * rows * magnitude_row, zeroed=True),
        magnitude_row=magnitude_row,
        window_planes=planes,
        window_rows=window_rows,
        window_columns=window_columns,
        row_sums=Scratch(rows * lanes),
        extremes=Scratch(2 * magnitude_row),
        peak_steps=peak_steps((rows, columns), blocking.k_block),
        per_pixel=model.per_pixel,
        underflow=model.underflow,
        record=record,
    )


def _add_mending(builder: Builder, layer: Convolution, tile: Pair, record: Record, per_peak: float) -> None:
    """Adds the task that sums failed tiles again. Its cost assumes ordinary data, in which no tile fails."""
    (depth, height, width), panels, tiles = layer.geometry.axes, panels_of(layer), record.tiles
    rows, lanes = extent(height, tile[0]), layer.element.lanes
    columns = max(extent(width, tile[1]), tile[1] * width.stride)  # a run also holds the columns that a stride skips
    pitch = skewed(layer.group_in, LINE_BYTES // layer.work.itemsize) if layer.group_in > lanes else layer.group_in
    affordable = cost.SCRATCH_LIMIT_BYTES // 2 // (depth.kernel * rows * columns * pitch * layer.work.itemsize)
    typical = max(1, representative(tiles))  # the representative shape may have no tiles left for the last round
    block = even_share(typical, max(1, min(affordable, ceil_div(_MENDED_PIXELS, math.prod(tile)))))
    row = odd(block * columns) * pitch
    offsets = lattice((layer.group_in, 1), (depth.kernel, rows * row), (height.kernel, row), (width.kernel, pitch))
    product = product_job(layer, tile, panels, None, lattice((0, 1)), offsets)
    product.weights, product.starts = Scratch(product.k_block * panels.width), Scratch(block * math.prod(tile))
    product.carries = None
    job = Mending(
        **vars(product),
        record=record,
        per_peak=per_peak,
        block=block,
        runs=Scratch(1 + 2 * block),
        strip=Scratch(depth.kernel * rows * row),
        strip_row=row,
        strip_pitch=pitch,
        sums=Scratch(block * math.prod(tile) * panels.width),
        oihw=weights_of(layer),
    )
    items = ceil_div(tiles, block) * layer.groups * panels.number
    builder.task(mend_tiles, job, items, _CYCLES_PER_TEST * typical * layer.groups * panels.number)


def add_rounds(
    builder: Builder,
    blocking: Blocking,
    layer: Convolution,
    weights: Packed,
    add_tasks: Callable[[Builder, Blocking, Winograd], None],
) -> None:
    """For each round of tiles, adds Winograd's tasks and then the one that mends the caller's `layer`."""
    conv, tile, rounds = blocking.conv, blocking.tile, blocking.rounds(builder.workers)
    model = error_model(kernel_of(conv), tile, conv.work, summed_channels(conv), blocking.k_block)
    first = _job(blocking, layer, model, _record(builder, blocking, rounds[0].count), weights)
    for tiles in rounds:
        job = copy.copy(first)
        job.record = first.record._replace(first_tile=tiles.first, tiles=tiles.count)
        add_tasks(builder, blocking._replace(tiles=tiles.count), job)
        _add_mending(builder, layer, tile, job.record, model.per_peak)


def add_steps(builder: Builder, conv: Convolution, tile: Pair, layer: Convolution) -> None:
    """`conv` is a dense layer of stride 1 that has the same result as the caller's `layer`."""
    blocking = _blocking(conv, tile, builder.workers)
    add_rounds(builder, blocking, layer, _transformed_weights(builder, blocking), _SCHEDULES[blocking.schedule])


def offer_of(conv: Convolution, tile: Pair) -> Offer:
    blocking = best_blocking(conv, tile, panels_of(conv), cost.MODEL_WORKERS)
    cycles = cost.MODEL_WORKERS * blocking.makespan(cost.MODEL_WORKERS)
    if conv.is_cold:  # beyond what the direct product must fetch
        cycles += cost.fetching(blocking.weight_bytes - conv.weight_count * conv.work.itemsize)
    return Offer(winograd, cycles, tile, tile[-conv.rank :])


def choose(conv: Convolution, options: Options) -> list[Offer]:
    return [offer_of(conv, tile) for tile in tiles_for(conv, options)]


def bind(builder: Builder, conv: Convolution, offer: Offer) -> None:
    add_steps(builder, conv, offer.setting, conv)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    if dtype.kind == "f":
        element = Element.of(work_type(dtype))
        stages = measure_pieces, spread_pieces, multiply_points, collect_pieces
        yield from (Variant.of(task, element) for task in (pack_winograd, winograd, winograd_late, *stages, mend_tiles))
        yield from multiplier_variants(element)
        yield from transform_variants(dtype, transform_inputs, transform_weights, transform_outputs)
