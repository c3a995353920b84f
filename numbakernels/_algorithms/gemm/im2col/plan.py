"""Blocked im2col. Its scratch follows the size of the weights alone, so it accepts every convolution."""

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
from ... import cost
from ...algorithm import KernelPlan
from ...window import lattice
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
    panels_of,
    part_sizes,
    product_job,
    sum_elements,
)
from .kernel import Im2col, im2col_pixels, im2col_planes

_ROW_TILES_PER_ITEM = 12
_FEW_SETS = 8  # of the nearest cache. Taps that would lie in no more are spread out.


def declines(conv: Convolution, options: Options) -> str | None:
    return None


def _band(conv: Convolution, pixels: int, multiple: int) -> tuple[int, int]:
    affordable = max(1, cost.SCRATCH_LIMIT_BYTES // 2 // (conv.k * conv.work.itemsize))
    return conv.geometry.run_band(min(pixels, affordable), multiple if affordable > pixels else 1)


def _for_pixels(conv: Convolution) -> KernelPlan:
    geometry, element, panels = conv.geometry, conv.element, panels_of(conv)
    largest = _band(conv, band_pixels(conv.k * conv.work.itemsize), vector_path().tile_rows)
    copies = geometry.out_pixels * geometry.taps * conv.groups
    copying = cost.runs(copies, conv.group_in, element) + 6 * copies
    cycles = band_cycles(conv, panels, largest) + copying

    def costs(band: Band) -> tuple[float, float]:
        return copying, band_cycles(conv._replace(prepacked=True), panels, band)

    def build(builder: Builder) -> None:
        band = best_band(
            conv, largest, vector_path().tile_rows, conv.groups * panels.number, costs, builder.workers, conv.groups
        )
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
        builder.task(im2col_pixels, job, job.bands * conv.groups * panels.number, cycles)

    return KernelPlan(im2col_pixels, cycles, build)


def _tile_vectors(conv: Convolution, band: Band) -> int:
    return even_share(ceil_div(band[0] * band[1], conv.element.lanes), vector_path().tile_vectors)


def _plane_cycles(conv: Convolution, panels: Panels, band: Band) -> tuple[float, float]:
    """Of writing the patches, and of multiplying them."""
    geometry, element, pixels, tile = conv.geometry, conv.element, band[0] * band[1], _tile_vectors(conv, band)
    vectors, units = ceil_div(pixels, element.lanes), geometry.out_pixels / pixels * conv.groups
    size = conv.weight_count * conv.work.itemsize
    arithmetic = units * panels.number * vectors / tile * (cost.product(panels.width, tile, conv.k) + 100)
    copying = cost.strided_runs(units * conv.k * band[0], band[1], geometry.width.stride, element)
    # The patches go to the L2 cache in many short streams, and come back for each panel.
    rereading = (2 + panels.number) * units * conv.k * cost.operations(vectors * cost.COPY)
    multiplying = cost.overlapped(arithmetic, cost.streaming(geometry.bands(*band) * size, size)) + rereading
    return copying + units * (geometry.taps * 60 + conv.k * cost.ROW_START * (band[0] > 1)), multiplying


def _for_planes(conv: Convolution) -> KernelPlan:
    geometry, element, path = conv.geometry, conv.element, vector_path()
    widest, channels = (
        path.tile_vectors * element.lanes,
        even_share(conv.group_out, _ROW_TILES_PER_ITEM * path.tile_rows),
    )
    largest = _band(conv, min(max(path.l2_bytes // 4 // (conv.k * conv.work.itemsize), widest), 512), widest)
    panels = Panels(conv.groups, conv.group_out, ceil_div(conv.group_out, channels), channels)
    costs = partial(_plane_cycles, conv, panels)
    cycles = sum(costs(largest)) + copying_cycles(conv)

    def build(builder: Builder) -> None:
        band = best_band(conv, largest, element.lanes, conv.groups * panels.number, costs, builder.workers, conv.groups)
        pitch, tile_pixels = skewed(band[0] * band[1], element.lanes), _tile_vectors(conv, band) * element.lanes
        starts, offsets = lattice((channels, conv.k)), lattice((conv.k, 1))
        bands = itertools.product(part_sizes(geometry.height.out, band[0]), part_sizes(geometry.width.out, band[1]))
        runs = {run for rows, columns in bands for run in part_sizes(rows * columns, tile_pixels)}
        job = Im2col(
            **vars(
                product_job(
                    conv, band, panels, as_weights(builder, conv.weight, conv.work), starts, offsets, pixel_runs=runs
                )
            ),
            patches=Scratch(conv.k * pitch, zeroed=any(run % element.lanes for run in runs)),
            patch_pitch=pitch,
            tap_pitch=0,
            sums=Scratch(channels * tile_pixels),
            tile_pixels=tile_pixels,
        )
        builder.task(im2col_planes, job, job.bands * conv.groups * panels.number, cycles)

    return KernelPlan(im2col_planes, cycles, build)


def plans(conv: Convolution, options: Options) -> list[KernelPlan]:
    flat = as_one_row(conv)
    return [(_for_planes if flat.geometry.planar else _for_pixels)(flat)]


def variants(dtype: np.dtype) -> Iterator[Variant]:
    for element in sum_elements(dtype):
        yield from (Variant.of(task, element) for task in (pack_panels, im2col_pixels, im2col_planes))
        yield from multiplier_variants(element)
