"""Direct convolution of floats, for groups with so few outputs that several inputs share a vector."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...._codegen.cpu import vector_path
from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._microkernels.matrix import Panels
from ...._operations.convolution import Convolution
from ...._operations.dtypes import work_type
from ...._operations.geometry import Strides, ceil_div, even_share, extent, round_up, skewed
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import representative
from ...._runtime.tables import lattice
from ...._runtime.view import View
from ... import cost
from ...offer import Offer
from ...window import strides_of
from ..packing.plan import (
    Band,
    as_one_row,
    as_weights,
    band_pixels,
    best_band,
    can_read_in_place,
    copying_cycles,
    crowds_the_cache,
    multiplier_variants,
    patch_tables,
    product_job,
)
from .kernel import Interleaving, Narrow, interleave_panels, narrow

_MOST_VECTORS = 2  # of a group's outputs. Wider ones waste little.
_BUNDLE_VECTORS = 4
_STEPS_PER_ITEM = 128  # of packing


def _depth_groups(element: Element) -> list[int]:
    """Scalable vectors have no constant shuffles."""
    return [
        size for size in (2, 4) if size <= element.lanes and element.work.kind == "f" and vector_path().isa != "sve"
    ]


class _Layer(NamedTuple):
    conv: Convolution
    depth_group: int

    @property
    def panels(self) -> Panels:
        lanes, columns = self.conv.element.lanes, self.conv.group_out * self.depth_group
        width = lanes * even_share(ceil_div(columns, lanes), vector_path().tile_vectors)
        return Panels(self.conv.groups, columns, ceil_div(columns, width), width)

    @property
    def bundle(self) -> int:
        return even_share(self.conv.groups, _BUNDLE_VECTORS * self.conv.element.lanes // self.conv.group_out)

    @property
    def is_in_place(self) -> bool:
        return not self.conv.geometry.planar and can_read_in_place(self.conv) and not crowds_the_cache(self.conv)

    def largest_band(self) -> Band:
        conv, (depth, height, width) = self.conv, self.conv.geometry.axes
        per_pixel = self.bundle * conv.group_in * depth.kernel * height.stride * width.stride * conv.work.itemsize
        return conv.geometry.run_band(band_pixels(per_pixel) * extent(height, 1), vector_path().tile_rows)

    def strip(self, band: Band) -> Strides:
        """Its stride between images is its size."""
        (depth, height, width), pitch = self.conv.geometry.axes, self.bundle * self.conv.group_in
        pitch = skewed(pitch, self.conv.element.lanes) if pitch >= 4 * self.conv.element.lanes else pitch
        row = extent(width, band[1]) * pitch
        plane = extent(height, band[0]) * row
        return Strides(0 if self.is_in_place else depth.kernel * plane, 1, plane, row, pitch)

    def cycles(self, band: Band) -> tuple[float, float]:
        """Of what items share, which is nothing, and of the rest."""
        conv, panels, geometry, element = self.conv, self.panels, self.conv.geometry, self.conv.element
        pixels, vectors = math.prod(band), ceil_div(panels.channels, element.lanes)
        per_panel = cost.product(pixels, ceil_div(vectors, panels.number), conv.k // self.depth_group) + 150
        per_group = panels.number * per_panel + cost.operations(pixels * vectors * 2 * self.depth_group)
        rows = 0 if self.is_in_place else geometry.depth.kernel * extent(geometry.height, band[0])
        carry = partial(cost.transposes if geometry.planar else _copying_pixels, element=element)
        gathering = carry(rows, extent(geometry.width, band[1]), self.bundle * conv.group_in)
        per_item = (
            self.bundle * per_group + gathering + carry(1, pixels, self.bundle * conv.group_out) + cost.BAND_CYCLES
        )
        return 0, geometry.out_pixels / pixels * conv.groups / self.bundle * per_item

    def packing_cycles(self) -> float:
        panels = self.panels
        return 1.2 * panels.groups * panels.number * panels.width * self.conv.k / self.depth_group + 5000


def _copying_pixels(rows: int, pixels: int, channels: int, element: Element) -> float:
    return cost.runs(rows * pixels, channels, element)


def _pack(layer: _Layer, weight: View, builder: Builder, packed: View) -> None:
    """A spare lane repeats the last output's weights."""
    (conv, size), panels, taps = layer, layer.panels, layer.conv.geometry.taps
    output, channel = np.divmod(np.arange(panels.number * panels.width), size)
    job = Interleaving(
        element=conv.element,
        source=weight,
        y=packed,
        group_stride=conv.group_out * conv.k,
        panels=panels.number,
        k=conv.k // size,
        k_block=_STEPS_PER_ITEM,
        width=panels.width,
        steps=lattice((conv.group_in // size, size * taps), (taps, 1)),
        lanes=np.minimum(output, conv.group_out - 1) * conv.k + channel * taps,
    )
    items = panels.groups * panels.number * ceil_div(job.k, job.k_block)
    builder.task(interleave_panels, job, items, layer.packing_cycles())


def bind(builder: Builder, conv: Convolution, offer: Offer) -> None:
    conv, size, rows = as_one_row(conv), offer.setting, vector_path().tile_rows
    layer, typical = _Layer(conv, size), _Layer(representative(conv), size)
    panels, bundles = layer.panels, ceil_div(conv.groups, layer.bundle)
    band = best_band(typical.conv, typical.largest_band(), rows, bundles, typical.cycles, builder.workers)
    band = conv.geometry.fitted_band(band, rows)
    shape = panels.groups, panels.number, conv.k // size, panels.width
    pack = partial(_pack, layer, as_weights(builder, conv.weight, conv.work))
    weights, strip = builder.from_weights(("narrow", size, conv.weight), shape, conv.work, pack), layer.strip(band)
    strides = strides_of(conv.x, planar=False) if layer.is_in_place else strip
    starts, offsets = patch_tables(conv, band, strides, layer.is_in_place, size)
    pitch = round_up(layer.bundle * conv.group_out + conv.element.lanes // size, conv.element.lanes)
    job = Narrow(
        **vars(product_job(conv, band, panels, weights, starts, offsets, depth_group=size)),
        in_place=layer.is_in_place,
        strides=strides,
        strip=Scratch(strip.image),
        sums=Scratch(starts.size * panels.width),
        bundle=layer.bundle,
        results=Scratch(starts.size * pitch),
        pitch=pitch,
        depth_group=size,
    )
    builder.task(narrow, job, job.bands * bundles, offer.cycles)


def _layers(conv: Convolution) -> list[_Layer]:
    layers = [_Layer(as_one_row(conv), size) for size in _depth_groups(conv.element) if conv.group_in % size == 0]
    return [
        each for each in layers if not cost.beyond_scratch(each.strip(each.largest_band()).image * conv.work.itemsize)
    ]


def declines(conv: Convolution, options: Options) -> str | None:
    is_narrow = conv.group_out <= _MOST_VECTORS * conv.element.lanes and _layers(representative(conv))
    return None if is_narrow else "needs floats, and groups of few outputs and an even number of inputs"


def choose(conv: Convolution, options: Options) -> list[Offer]:
    def cycles(layer: _Layer) -> float:
        packing = 0 if conv.prepacked else layer.packing_cycles() + copying_cycles(conv)
        return layer.cycles(layer.largest_band())[1] + packing

    return [Offer(narrow, cycles(layer), layer.depth_group) for layer in _layers(conv)]


def variants(dtype: np.dtype) -> Iterator[Variant]:
    element = Element.of(work_type(dtype))
    for size in _depth_groups(element):
        yield from (Variant.of(interleave_panels, element), Variant.of(narrow, element, depth_group=size))
        yield from multiplier_variants(element, size)
