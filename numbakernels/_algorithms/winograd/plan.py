"""Winograd convolution: its blocks of tiles, their costs, and its job."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._codegen.cpu import vector_path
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
from .kernel import Winograd, WinogradPacking, pack_winograd, winograd
from .plain_sum import PlainSum
from .rules import SLAB, TILES, Pair, declines, k_block, kernel_of, points_of, summed_channels, tiles_for
from .transforms import transform_inputs, transform_outputs, transform_weights

__all__ = ["declines", "plans", "variants"]

_PACKED_CHANNELS = 16  # input channels that are packed together


class _Blocking(NamedTuple):
    cycles: float
    tile: Pair
    block: int


def _slab(conv: Convolution) -> int:
    return min(round_up(SLAB, conv.element.lanes), round_up(conv.group_in, conv.element.lanes))


def _run_and_chunk(conv: Convolution, tile: Pair) -> Pair:
    """A run's strip fits the nearest cache. Planes are transposed one vector of channels at a time."""
    chunk = conv.element.lanes if conv.geometry.planar else _slab(conv)
    rows, columns = points_of(conv, tile)
    width = cost.L1_BYTES // (rows * chunk * conv.work.itemsize)
    return max(1, (min(width, 64) - columns) // tile[1] + 1), chunk


def _transform_cycles(conv: Convolution, tile: Pair, panels: Panels) -> float:
    """For one tile of one group."""
    geometry, element, (rows, columns) = conv.geometry, conv.element, points_of(conv, tile)
    inputs, outputs = (
        geometry.depth.kernel * ceil_div(conv.group_in, element.lanes),
        panels.number * (panels.width // conv.element.lanes),
    )
    per_point = 5 + (rows > 1) * rows / 4 + (columns > 1) * columns / 4
    cycles = cost.operations((inputs + 0.7 * outputs) * rows * columns * per_point) + 150 * (1 + panels.number)
    if not geometry.planar:
        gathered = tile[0] * tile[1] * (1 + bool(conv.group_in % element.lanes))  # borders, or every tile
        return (
            cycles + cost.operations((outputs * tile[0] * tile[1] + inputs * gathered / 2) * cost.COPY) + 4 * gathered
        )
    across = min(ceil_div(geometry.width.out, tile[1]), _run_and_chunk(conv, tile)[0])
    gathering = cost.transposes(rows * inputs, element.lanes, across * tile[1] + columns - tile[1], element)
    return cycles + (gathering + cost.transposes(tile[0] * outputs, element.lanes, across * tile[1], element)) / across


def _blocking(conv: Convolution, tile: Pair, panels: Panels, block: int) -> _Blocking:
    (rows, columns), tiles, item = points_of(conv, tile), conv.geometry.bands(*tile), conv.work.itemsize
    points, panel_count, k = rows * columns, conv.groups * panels.number, summed_channels(conv)
    weights = panel_count * points * k * panels.width * item
    held = points * block * (k + panels.width) * item
    arithmetic = (
        tiles / block * panel_count * points * (cost.product(block, (panels.width // conv.element.lanes), k) + 160)
    )
    traffic = cost.streaming(ceil_div(tiles, block) * weights, weights + held)
    spilled = min(1, max(0, 2 * held / vector_path().l2_bytes - 1))
    spills = spilled * cost.streaming(tiles / block * held * (panel_count + conv.groups), held)
    cycles = cost.overlapped(arithmetic, traffic) + spills * 0.7
    cycles += tiles * conv.groups * _transform_cycles(conv, tile, panels)
    cycles *= cost.imbalance(ceil_div(tiles, block) * panel_count)
    if not conv.prepacked:
        cycles += packing_cycles(conv, panels, points * k) + cost.operations(weights / item / conv.element.lanes * 4)
    return _Blocking(cycles, tile, block)


def _best_blocking(conv: Convolution, tile: Pair, panels: Panels) -> _Blocking:
    (rows, columns), tiles, step = (
        points_of(conv, tile),
        max(conv.geometry.bands(*tile), 1),
        vector_path().tile_rows,
    )
    per_tile = rows * columns * (summed_channels(conv) + panels.width) * conv.work.itemsize
    affordable = max(1, cost.SCRATCH_LIMIT_BYTES // 2 // per_tile)
    counts = [ceil_div(tiles, step * n) for n in (2, 3, 4, 5, 9)]
    sizes = [ceil_div(tiles, round_up(count, multiple)) for count in counts for multiple in (1, 2)]
    blocks = {min(round_up(size, multiple), tiles, affordable) for size in sizes for multiple in (1, step)}
    return min(_blocking(conv, tile, panels, block) for block in blocks)


def _transform(leaf: Callable[..., Any], element: Element, kernel: Pair, tile: Pair) -> Variant:
    return Variant.of(
        leaf, element, tile_height=tile[0], tile_width=tile[1], kernel_height=kernel[0], kernel_width=kernel[1]
    )


def _with_merged_groups(conv: Convolution) -> Convolution:
    """Narrow groups share a vector. The zeros between them smear NaN, as the tiles do anyway.

    The plain sum takes the caller's groups one by one, and so needs no other width of the product.
    """
    most = max(1, conv.element.lanes // max(conv.group_in, conv.group_out))
    return conv._replace(groups=conv.groups // max(n for n in range(1, most + 1) if conv.groups % n == 0))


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
        transform_weights=_transform(transform_weights, conv.element, kernel_of(conv), tile),
    )
    items = conv.groups * panels.number * ceil_div(job.k, job.k_block)
    builder.task(pack_winograd, job, items, packing_cycles(conv, panels, job.points * summed_channels(conv)))


def _plain_sum_job(conv: Convolution, product: Product, blocking: _Blocking, strip: Scratch, sums: Scratch) -> PlainSum:
    """It borrows the transforms' strip and sums, which are free by then."""
    tile, (height, width), groups = blocking.tile, kernel_of(conv), conv.geometry.channels // conv.weight.shape[1]
    chunk = min(_PACKED_CHANNELS, _run_and_chunk(conv, tile)[1])
    rows, columns = points_of(conv, tile)
    row, depth = columns * chunk, conv.geometry.depth.kernel
    return PlainSum(
        **vars(product),
        smeared=Scratch(blocking.block),
        strip=strip._replace(elements=max(strip.elements, depth * rows * row)),
        sums=sums,
        oihw=weights_of(conv),
        group_in=conv.geometry.channels // groups,
        group_out=conv.geometry.out_channels // groups,
        plain_chunk=chunk,
        plain_panel=Scratch(chunk * conv.geometry.taps * product.panels.width),
        pixel_starts=lattice((tile[0], row), (tile[1], chunk)),
        tap_offsets=lattice((chunk, 1), (depth, rows * row), (height, row), (width, chunk)),
    )


def _build(conv: Convolution, panels: Panels, blocking: _Blocking, builder: Builder) -> None:
    (cycles, tile, block), element = blocking, conv.element
    (rows, columns), (run, chunk), slab = points_of(conv, tile), _run_and_chunk(conv, tile), _slab(conv)
    shape = conv.groups, panels.number, rows * columns, summed_channels(conv), panels.width
    weights = builder.from_weights(
        ("winograd", tile, conv.weight), shape, conv.work, partial(_pack, conv, tile, panels)
    )
    depth, plane = conv.geometry.depth.kernel, round_up(conv.group_in, slab)
    input_step = skewed(block * depth * plane, element.lanes)
    sum_step, channels = skewed(block * panels.width, element.lanes), lattice((depth, plane), (conv.group_in, 1))
    starts, offsets = lattice((block, slab)), channels // slab * slab * block + channels % slab
    left_lead = slab * block if summed_channels(conv) > slab else 0
    product = product_job(conv, tile, panels, weights, starts, offsets, k_block(conv, tile), left_lead)
    strip = Scratch(rows * (run * tile[1] + columns) * chunk, zeroed=conv.group_in % element.lanes > 0)
    sums = Scratch(rows * columns * sum_step)
    job = Winograd(
        **vars(_plain_sum_job(conv, product, blocking, strip, sums)),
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
        transform_inputs=_transform(transform_inputs, element, kernel_of(conv), tile),
        transform_outputs=_transform(transform_outputs, element, kernel_of(conv), tile),
    )
    builder.task(winograd, job, ceil_div(job.bands, block) * conv.groups * panels.number, cycles)


def plans(conv: Convolution, options: Options) -> list[KernelPlan]:
    merged = _with_merged_groups(conv)
    panels = panels_of(merged)
    return [
        KernelPlan(winograd, each.cycles, partial(_build, merged, panels, each), each.tile[-conv.rank :])
        for each in (_best_blocking(merged, tile, panels) for tile in tiles_for(conv, options))
    ]


def variants(dtype: np.dtype) -> Iterator[Variant]:
    if dtype.kind == "f":
        element = Element.of(work_type(dtype))
        yield from (Variant.of(task, element) for task in (winograd, pack_winograd))
        yield from multiplier_variants(element)
        for leaf in (transform_inputs, transform_weights, transform_outputs):
            yield from (_transform(leaf, element, kernel, tile) for kernel, tiles in TILES.items() for tile in tiles)
