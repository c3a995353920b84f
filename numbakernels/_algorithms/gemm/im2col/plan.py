"""Plans blocked im2col. Its scratch depends only on the size of the weights, so it accepts every convolution."""

import itertools
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...._codegen.cpu import vector_path
from ...._codegen.jit import Variant
from ...._microkernels.matrix import Panels
from ...._operations.convolution import Convolution
from ...._operations.geometry import ceil_div, even_share, skewed
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import representative
from ...._runtime.tables import lattice
from ... import cost
from ...machine import caches, rates
from ...offer import Offer
from ..packing.kernel import pack_panels
from ..packing.plan import (
    Band,
    as_one_row,
    as_weights,
    band_cycles,
    band_pixels,
    best_band,
    copying_cycles,
    multiplier_variants,
    packed_weights,
    packing_cycles,
    panels_of,
    part_sizes,
    product_job,
    sum_elements,
)
from .kernel import Im2col, im2col_pixels, im2col_planes

_ROW_TILES_PER_ITEM = 12
_FEW_SETS = 8  # of the nearest cache. Taps that would lie in no more are spread out.


def _band(conv: Convolution, pixels: int, multiple: int) -> tuple[int, int]:
    affordable = max(1, cost.SCRATCH_LIMIT_BYTES // 2 // (conv.k * conv.work.itemsize))
    return conv.geometry.run_band(min(pixels, affordable), multiple if affordable > pixels else 1)


def _largest_band_of_pixels(conv: Convolution) -> Band:
    return _band(conv, band_pixels(conv.k * conv.work.itemsize), vector_path().tile_rows)


def _pixel_cycles(conv: Convolution, band: Band) -> tuple[float, float]:
    """With channels last, the cycles of writing the patches and those of multiplying them."""
    copies = conv.geometry.out_pixels * conv.geometry.taps * conv.groups
    return cost.runs(copies, conv.group_in, conv.element) + 6 * copies, band_cycles(conv, panels_of(conv), band, conv.k)


def _bind_pixels(builder: Builder, conv: Convolution, cycles: float) -> None:
    geometry, element, panels, rows = conv.geometry, conv.element, panels_of(conv), vector_path().tile_rows
    typical, per_band = representative(conv), conv.groups * panels.number
    largest, costs = _largest_band_of_pixels(typical), partial(_pixel_cycles, typical)
    band = geometry.fitted_band(best_band(typical, largest, rows, per_band, costs, builder.workers, conv.groups), rows)
    taps_share_sets = cost.cache_sets(conv.group_in * conv.work.itemsize) <= min(geometry.taps, _FEW_SETS)
    tap_pitch = skewed(conv.group_in, element.lanes) if taps_share_sets else conv.group_in
    pitch, pixels = skewed(geometry.taps * tap_pitch, element.lanes), band[0] * band[1]
    starts, offsets = lattice((pixels, pitch)), lattice((conv.group_in, 1), (geometry.taps, tap_pitch))
    job = Im2col(
        **vars(product_job(conv, band, panels, packed_weights(builder, conv, panels), starts, offsets)),
        patches=Scratch(pixels * pitch),
        patch_pitch=pitch,
        tap_pitch=tap_pitch,
        sums=Scratch(pixels * panels.width),
        tile_pixels=0,
    )
    builder.task(im2col_pixels, job, job.bands * per_band, cycles)


def _tile_vectors(conv: Convolution, band: Band) -> int:
    return even_share(ceil_div(band[0] * band[1], conv.element.lanes), vector_path().tile_vectors)


def _plane_cycles(conv: Convolution, panels: Panels, band: Band) -> tuple[float, float]:
    """With channels first, the cycles of writing the patches and those of multiplying them."""
    geometry, element, pixels, tile = conv.geometry, conv.element, band[0] * band[1], _tile_vectors(conv, band)
    vectors, units = ceil_div(pixels, element.lanes), geometry.out_pixels / pixels * conv.groups
    size = conv.weight_count * conv.work.itemsize
    arithmetic = units * panels.number * vectors / tile * cost.product(panels.width, tile, conv.k)
    copying = cost.strided_runs(units * conv.k * band[0], band[1], geometry.width.stride, element)
    # The patches go to the L2 cache in many short streams, and come back for each panel.
    rereading = (2 + panels.number) * units * conv.k * vectors * rates().copy
    multiplying = cost.overlapped(arithmetic, cost.streaming(geometry.bands(*band) * size, size)) + rereading
    return copying + units * (geometry.taps * 60 + conv.k * rates().run * (band[0] > 1)), multiplying


def _panels_and_largest_band(conv: Convolution) -> tuple[Panels, Band]:
    """With channels first, a panel is some rows of the unpacked weights."""
    path, channels = vector_path(), even_share(conv.group_out, _ROW_TILES_PER_ITEM * vector_path().tile_rows)
    widest = path.tile_vectors * conv.element.lanes
    largest = _band(conv, min(max(caches().l2 // 4 // (conv.k * conv.work.itemsize), widest), 512), widest)
    return Panels(conv.groups, conv.group_out, ceil_div(conv.group_out, channels), channels), largest


def _bind_planes(builder: Builder, conv: Convolution, cycles: float) -> None:
    geometry, lanes, typical = conv.geometry, conv.element.lanes, representative(conv)
    panels, largest = _panels_and_largest_band(typical)
    per_band, costs = conv.groups * panels.number, partial(_plane_cycles, typical, panels)
    band = best_band(typical, largest, lanes, per_band, costs, builder.workers, conv.groups)
    tile_pixels, band = _tile_vectors(conv, band) * lanes, geometry.fitted_band(band, lanes)
    sides = itertools.product(part_sizes(geometry.height.out, band[0]), part_sizes(geometry.width.out, band[1]))
    areas, pitch = [rows * columns for rows, columns in sides], skewed(band[0] * band[1], lanes)
    runs = [run for area in areas for run in part_sizes(area, tile_pixels)]
    weights, starts = as_weights(builder, conv.weight, conv.work), lattice((panels.width, conv.k))
    job = Im2col(
        **vars(product_job(conv, band, panels, weights, starts, lattice((conv.k, 1)), pixel_runs=runs)),
        patches=Scratch(conv.k * pitch, zeroed=sum(area % lanes for area in areas) > 0),
        patch_pitch=pitch,
        tap_pitch=0,
        sums=Scratch(panels.width * tile_pixels),
        tile_pixels=tile_pixels,
    )
    builder.task(im2col_planes, job, job.bands * per_band, cycles)


def choose(conv: Convolution, options: Options) -> list[Offer]:
    flat = as_one_row(conv)
    if flat.geometry.planar:
        return [Offer(im2col_planes, sum(_plane_cycles(flat, *_panels_and_largest_band(flat))) + copying_cycles(flat))]
    packing = 0 if conv.prepacked else packing_cycles(flat, panels_of(flat), flat.k)
    return [Offer(im2col_pixels, sum(_pixel_cycles(flat, _largest_band_of_pixels(flat))) + packing)]


def bind(builder: Builder, conv: Convolution, offer: Offer) -> None:
    flat = as_one_row(conv)
    (_bind_planes if flat.geometry.planar else _bind_pixels)(builder, flat, offer.cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    for element in sum_elements(dtype):
        yield from (Variant.of(task, element) for task in (pack_panels, im2col_pixels, im2col_planes))
        yield from multiplier_variants(element)
