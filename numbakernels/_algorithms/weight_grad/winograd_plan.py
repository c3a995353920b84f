"""The weight gradient by Winograd's transforms: its tiles, their costs, and its job."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..._codegen.cpu import LINE_BYTES
from ..._codegen.jit import Variant
from ..._operations.convolution import Convolution
from ..._operations.dtypes import INT64
from ..._operations.geometry import ceil_div, round_up, skewed
from ..._operations.gradients import WeightGradient
from ..._operations.options import Options
from ..._runtime.program import Builder, Scratch
from ..._runtime.sizes import representative
from ..._runtime.tables import lattice, offsets
from ..._runtime.view import View
from .. import cost
from ..gemm.packing.plan import panels_of
from ..machine import caches
from ..offer import Offer
from ..winograd import rules
from ..winograd.blocking import run_of
from ..winograd.plan import transform_variant, transform_variants
from ..winograd.rules import Pair, kernel_of, points_of
from ..winograd.spreading import Spreading
from . import im2col_plan
from .guard import RUN_TILES, Guard
from .parts import Order
from .parts_plan import count_parts, float_variants, is_planar, summed_parts
from .product_plan import Cut, Work, efficient_items, gradient_product, in_wide_groups
from .samples import FINDINGS, PIXELS, PRODUCTS, Samples
from .transforms import transform_gradients, transform_layer_inputs, transform_sums
from .winograd import STAGED_ROWS, Points, winograd_gradient

_BLOCK_TILES = 64
_PART_TILES = 256  # at least, to pay for transforming the part's sums back
_MOST_ROWS = 128
_SLAB = 16


def _tiles(layer: Convolution, options: Options) -> list[Pair]:
    """The allowed tiles. A large one's error would be near the bound before the sum over the tiles adds its own."""
    return rules.tiles_for(layer, options, lambda conv, tile: not rules.amplifies(conv, tile))


def declines(gradient: WeightGradient, options: Options) -> str | None:
    layer = gradient.layer
    if fault := rules.layer_fault(layer, options):
        return fault
    return None if _tiles(layer, options) else "would break the error bound with this kernel in float32"


def _points(layer: Convolution, tile: Pair) -> int:
    return math.prod(points_of(layer, tile)) + 1  # the last sums the exposures


def _order(layer: Convolution, tile: Pair) -> Order:
    tiles = layer.geometry.bands(*tile)
    parts = count_parts(tiles, _PART_TILES, efficient_items(layer))
    return Order(parts, tiles, min(_BLOCK_TILES, ceil_div(representative(tiles), parts) or 1))


def _work(layer: Convolution, tile: Pair) -> Work:
    geometry, element, panels, (rows, columns) = layer.geometry, layer.element, panels_of(layer), points_of(layer, tile)
    (parts, tiles, block), summed = _order(layer, tile), rules.summed_channels(layer)
    transform = cost.operations(rows * columns * (7 + (rows > 1) * rows / 4 + (columns > 1) * columns / 4))
    inputs = tiles * layer.groups * geometry.depth.kernel * (ceil_div(layer.group_in, element.lanes) * transform + 100)
    all_panels, vectors = layer.groups * panels.number, panels.width // element.lanes
    outputs = tiles * all_panels * (0.8 * vectors * transform + 100)
    products = tiles / block * all_panels * _points(layer, tile) * cost.product(summed, vectors, block)
    writing = parts * all_panels * (summed * vectors * transform + cost.transposes(1, layer.k, panels.width, element))
    return Work(layer, panels, Order(parts, tiles, block), inputs, outputs, 1.2 * products + writing)


def _best_cut(work: Work, tile: Pair, workers: int) -> Cut:
    layer, depth = work.layer, work.layer.geometry.depth.kernel
    largest = Cut(round_up(_MOST_ROWS // depth, layer.element.lanes), layer.geometry.taps, 1)
    return work.best_cut(largest, depth * _points(layer, tile), workers)


def _spreading(work: Work, tile: Pair, image: View, slab: int, channels: int, transform: Variant) -> Spreading:
    """The layout of one transformed operand, which has `channels` channels in all."""
    layer, lanes, (rows, columns) = work.layer, work.layer.element.lanes, points_of(work.layer, tile)
    chunk = lanes if is_planar(image) else slab
    run, step = run_of(layer, tile, chunk), skewed(work.order.block * channels, LINE_BYTES // layer.work.itemsize)
    strip = Scratch(rows * (run * tile[1] + columns) * chunk, zeroed=True)
    return Spreading(strip, work.order.block, run, chunk, slab, columns, step, transform)


def bind(builder: Builder, gradient: WeightGradient, offer: Offer) -> None:
    layer, y, tile = in_wide_groups(gradient.layer), gradient.y, offer.setting
    typical = _work(representative(layer), tile)
    work, cut = typical._replace(layer=layer, order=_order(layer, tile)), _best_cut(typical, tile, builder.workers)
    block, width = work.order.block, work.panels.width
    element, depth, points = layer.element, layer.geometry.depth.kernel, _points(layer, tile)
    variant = partial(transform_variant, element=element, kernel=kernel_of(layer), tile=tile)
    slab = round_up(_SLAB, element.lanes)
    plane, channels = round_up(cut.channels, slab), np.arange(cut.channels)
    inputs = _spreading(work, tile, layer.x, slab, depth * plane, variant(transform_layer_inputs))
    gradients = _spreading(work, tile, layer.y, width, width, variant(transform_gradients))
    starts = np.add.outer(channels // slab * slab * block + channels % slab, offsets((depth, plane * block))).ravel()
    sum_step = skewed(starts.size * width, LINE_BYTES // layer.work.itemsize)
    sizes = points * inputs.step, points * gradients.step, cut.panels * points * sum_step
    run, failed = RUN_TILES * math.prod(tile), builder.temporary((work.items(cut),), INT64)
    with summed_parts(builder, layer, y, work.order.parts) as parts:
        job = Points(
            **vars(gradient_product(work, cut, tile, parts, (starts, lattice((block, slab))), sizes)),
            inputs=inputs,
            gradients=gradients,
            points=points,
            plane_step=plane * block,
            sum_step=sum_step,
            prefetched_sums=sum_step if sizes[2] * layer.work.itemsize > caches().l2 // 2 else 0,
            staged=Scratch(STAGED_ROWS * math.prod(kernel_of(layer)) * width),
            transform_sums=variant(transform_sums),
            faintest_gradients=Scratch(cut.panels * width),
            samples=Samples(
                inputs=Scratch(PIXELS * cut.channels),
                gradients=Scratch(PIXELS * width),
                faintest_inputs=Scratch(plane),
                faintest_gradients=Scratch(width),
                sizes=Scratch(FINDINGS * PRODUCTS),
                findings=Scratch(FINDINGS),
            ),
            guard=Guard(Scratch(run), Scratch(run), failed),
        )
        builder.task(winograd_gradient, job, work.items(cut), work.cycles(cut))
        im2col_plan.add_task(builder, layer, parts, failed)


def choose(gradient: WeightGradient, options: Options) -> list[Offer]:
    layer, offered = in_wide_groups(gradient.layer), []
    for tile in _tiles(layer, options):
        work = _work(layer, tile)
        cycles = work.cycles(_best_cut(work, tile, cost.MODEL_WORKERS))
        offered.append(Offer(winograd_gradient, cycles, tile, tile[-layer.rank :]))
    return offered


def variants(dtype: np.dtype) -> Iterator[Variant]:
    yield from float_variants(dtype, winograd_gradient)
    if dtype.kind == "f":
        yield from transform_variants(dtype, transform_layer_inputs, transform_gradients, transform_sums)
