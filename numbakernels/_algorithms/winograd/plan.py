"""Winograd convolution: its blocks of tiles, their costs, and its job."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._microkernels.matrix import Panels, Product
from ..._operations.convolution import Convolution
from ..._operations.dtypes import work_type
from ..._operations.geometry import ceil_div, even_share, round_up, skewed
from ..._operations.options import Options
from ..._runtime.program import Builder, Scratch
from ..._runtime.view import View
from .. import cost
from ..algorithm import KernelPlan
from ..panels.plan import multiplier_variants, packing_cycles, panels_of, product_job, weights_of
from ..window import lattice
from .blocking import Blocking, Schedule, best_blocking, run_and_chunk, slab_of
from .kernel import Winograd, WinogradPacking, pack_winograd, winograd
from .late import Late, winograd_late
from .plain_sum import PlainSum
from .rules import TILES, Pair, declines, k_block, kernel_of, points_of, summed_channels, tiles_for
from .stages import Stages, collect_pieces, multiply_points, spread_pieces
from .transforms import transform_inputs, transform_outputs, transform_weights

__all__ = ["declines", "plans", "variants"]

_PACKED_CHANNELS = 16  # input channels that are packed together


class Unpadded(NamedTuple):
    """The caller's own layer, where Winograd is given filters that were padded with zeros.

    The plain sum leaves those zeros out, since one would make NaN of an infinite input. It takes all channels at once.
    """

    layer: Convolution
    places: np.ndarray  # of its weights within a padded filter


def transform_variant(leaf: Callable[..., Any], element: Element, kernel: Pair, tile: Pair) -> Variant:
    return Variant.of(
        leaf, element, tile_height=tile[0], tile_width=tile[1], kernel_height=kernel[0], kernel_width=kernel[1]
    )


def _with_merged_groups(conv: Convolution) -> Convolution:
    """Narrow groups share a vector. The zeros between them smear NaN, as the tiles do anyway.

    The plain sum takes the caller's groups one by one, and so needs no other width of the product.
    """
    return conv.with_merged_groups(conv.element.lanes)


def _place_on_diagonal(weight: np.ndarray, merged: np.ndarray) -> None:
    merged[...] = 0
    for i in range(merged.shape[1]):
        merged[:, i, :, i] = weight[:, i]


def _pack(conv: Convolution, tile: Pair, panels: Panels, builder: Builder, packed: View) -> None:
    weight, (rows, columns), taps = conv.weight, points_of(conv, tile), conv.geometry.taps
    if (factor := conv.group_in // weight.shape[1]) > 1:
        shape = conv.groups, factor, conv.group_out // factor, conv.k // factor
        merged = builder.temporary((*shape[:3], factor, shape[3]), conv.work)
        builder.numpy(_place_on_diagonal, builder.dense(weight, conv.work).reshaped(shape), merged)
        conv = conv._replace(weight=merged.reshaped((weight.shape[0], conv.group_in, *weight.shape[2:])))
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
        transform_weights=transform_variant(transform_weights, conv.element, kernel_of(conv), tile),
    )
    items = conv.groups * panels.number * ceil_div(job.k, job.k_block)
    builder.task(pack_winograd, job, items, packing_cycles(conv, panels, job.points * summed_channels(conv)))


def _plain_sum_job(
    blocking: Blocking, unpadded: Unpadded | None, product: Product, strip: Scratch, sums: Scratch
) -> PlainSum:
    """It borrows the transforms' strip and sums, which are free by then."""
    conv, tile = blocking.conv, blocking.tile
    (height, width), groups = kernel_of(conv), conv.geometry.channels // conv.weight.shape[1]
    chunk = conv.group_in if unpadded else min(_PACKED_CHANNELS, run_and_chunk(conv, tile)[1])
    rows, columns = points_of(conv, tile)
    row, depth = columns * chunk, conv.geometry.depth.kernel
    offsets = lattice((chunk, 1), (depth, rows * row), (height, row), (width, chunk))
    return PlainSum(
        **vars(product),
        smeared=Scratch(blocking.block),
        strip=strip._replace(elements=max(strip.elements, depth * rows * row)),
        sums=sums,
        oihw=weights_of(unpadded.layer if unpadded else conv),
        group_in=conv.geometry.channels // groups,
        group_out=conv.geometry.out_channels // groups,
        plain_chunk=chunk,
        plain_panel=Scratch(chunk * conv.geometry.taps * product.panels.width),
        pixel_starts=lattice((tile[0], row), (tile[1], chunk)),
        tap_offsets=offsets[unpadded.places] if unpadded else offsets,
    )


def _add_stages(builder: Builder, blocking: Blocking, job: Winograd) -> None:
    conv, _, panels, block, _ = blocking
    job.inputs = builder.temporary((blocking.units, blocking.points, job.input_step), conv.work)
    products = builder.temporary((blocking.units, panels.number, blocking.points, job.sum_step), conv.work)
    chunks, (spreading, multiplying, collecting) = ceil_div(conv.group_in, job.chunk), blocking.step_cycles()
    tiles_in_a_row = ceil_div(job.width.out, job.band_columns)
    # A transpose wants a vector of pixels.
    least_piece = min(ceil_div(conv.element.block, job.band_columns), tiles_in_a_row) if conv.geometry.planar else 1

    def add_transform(kernel: Callable[..., None], parts: int, cycles: float) -> None:
        """An item is one of so many parts of the channels, for one piece of a block."""
        share = cost.share_of_item(cycles, builder.workers) * blocking.units * block * parts
        piece = max(even_share(block, int(share)), least_piece)
        items = blocking.units * ceil_div(block, piece) * parts
        builder.task(kernel, Stages(**vars(job), products=products, piece=piece), items, cycles)

    add_transform(spread_pieces, chunks, spreading)
    points = blocking.units * panels.number * blocking.points
    builder.task(multiply_points, Stages(**vars(job), products=products, piece=block), points, multiplying)
    add_transform(collect_pieces, panels.number, collecting)


def _late_job(job: Winograd, blocking: Blocking) -> Late:
    step = skewed(job.k_block * blocking.panels.width, job.element.lanes)
    transform = transform_variant(transform_weights, job.element, kernel_of(blocking.conv), blocking.tile)
    late = Late(**vars(job), untransformed=weights_of(blocking.conv), weight_step=step, transform_weights=transform)
    late.weights, late.left_lead = Scratch(blocking.points * step), job.input_step
    return late


def _transformed_weights(builder: Builder, blocking: Blocking) -> View | None:
    conv, tile, panels, _, schedule = blocking
    if schedule is Schedule.LATE:
        return None
    shape = conv.groups, panels.number, blocking.points, summed_channels(conv), panels.width
    return builder.from_weights(("winograd", tile, conv.weight), shape, conv.work, partial(_pack, conv, tile, panels))


def _build(conv: Convolution, tile: Pair, panels: Panels, unpadded: Unpadded | None, builder: Builder) -> None:
    blocking, element = best_blocking(conv, tile, panels, builder.workers), conv.element
    block = blocking.block
    (rows, columns), (run, chunk), slab = points_of(conv, tile), run_and_chunk(conv, tile), slab_of(conv)
    weights = _transformed_weights(builder, blocking)
    depth, plane = conv.geometry.depth.kernel, round_up(conv.group_in, slab)
    input_step = skewed(block * depth * plane, element.lanes)
    sum_step, channels = skewed(block * panels.width, element.lanes), lattice((depth, plane), (conv.group_in, 1))
    starts, offsets = lattice((block, slab)), channels // slab * slab * block + channels % slab
    left_lead = slab * block if summed_channels(conv) > slab else 0
    product = product_job(conv, tile, panels, weights, starts, offsets, k_block(conv, tile), left_lead)
    strip = Scratch(rows * (run * tile[1] + columns) * chunk, zeroed=conv.group_in % element.lanes > 0)
    sums = Scratch(rows * columns * sum_step)
    job = Winograd(
        **vars(_plain_sum_job(blocking, unpadded, product, strip, sums)),
        inputs=Scratch(rows * columns * input_step),
        group_channels=conv.group_in,
        block=block,
        run=run,
        chunk=chunk,
        point_rows=rows,
        point_columns=columns,
        slab=slab,
        input_step=input_step,
        sum_step=sum_step,
        transform_inputs=transform_variant(transform_inputs, element, kernel_of(conv), tile),
        transform_outputs=transform_variant(transform_outputs, element, kernel_of(conv), tile),
    )
    if blocking.schedule is Schedule.STAGED:
        return _add_stages(builder, blocking, job)
    task, job = (winograd_late, _late_job(job, blocking)) if blocking.schedule is Schedule.LATE else (winograd, job)
    builder.task(task, job, blocking.units * panels.number, sum(blocking.step_cycles()))


def plan_of(conv: Convolution, tile: Pair, unpadded: Unpadded | None = None) -> KernelPlan:
    panels = panels_of(conv)
    blocking = best_blocking(conv, tile, panels, cost.MODEL_WORKERS)
    cycles = cost.MODEL_WORKERS * blocking.makespan(cost.MODEL_WORKERS)
    return KernelPlan(winograd, cycles, partial(_build, conv, tile, panels, unpadded), tile[-conv.rank :])


def plans(conv: Convolution, options: Options) -> list[KernelPlan]:
    return [plan_of(_with_merged_groups(conv), tile) for tile in tiles_for(conv, options)]


def variants(dtype: np.dtype) -> Iterator[Variant]:
    if dtype.kind == "f":
        element = Element.of(work_type(dtype))
        yield from (
            Variant.of(task, element)
            for task in (winograd, spread_pieces, multiply_points, collect_pieces, winograd_late, pack_winograd)
        )
        yield from multiplier_variants(element)
        for leaf in (transform_inputs, transform_weights, transform_outputs):
            yield from (
                transform_variant(leaf, element, kernel, tile) for kernel, tiles in TILES.items() for tile in tiles
            )
