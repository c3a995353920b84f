"""The bands, costs and job of direct convolution, for any GEMM microkernel."""

import math
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...._codegen.cpu import vector_path
from ...._codegen.dot import BYTES
from ...._codegen.jit import Variant
from ...._microkernels.gather import gather_converted
from ...._operations.convolution import Convolution
from ...._operations.geometry import ceil_div, extent, round_up
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import representative
from ...._runtime.tables import lattice
from ... import cost
from ...machine import rates
from ...offer import Offer
from ...window import access_to, strides_of
from .. import requantization
from ..packing.plan import Band, as_one_row, band_cycles, best_band, multiplier_variants, product_job, sum_elements
from .kernel import Direct, direct, gather_band, multiply_narrow
from .layer import Layer, Microkernel

_PAIRED_BYTES_SLOWNESS = 1.5  # without VNNI, a step takes three instructions for bytes and two for 16-bit numbers


def gather_cycles(layer: Layer, band: Band) -> float:
    conv, geometry, operand = layer.conv, layer.conv.geometry, layer.operand
    if layer.is_in_place(band):  # the cache lines that a transpose would save
        return geometry.out_pixels * conv.weight_count / 1000 if geometry.planar else 0
    rows = geometry.bands(*band) * geometry.depth.kernel * extent(geometry.height, band[0])
    columns, strips = extent(geometry.width, band[1]), conv.groups / layer.strip_groups
    channels = layer.strip_groups * conv.group_in
    if layer.reads_planes:
        return cost.runs(rows * geometry.channels, columns, operand)
    if geometry.planar:
        return cost.transposes(rows * strips, channels, columns, operand)
    if strips > 1:
        return cost.runs(rows * strips * columns, channels, operand)
    return cost.runs(rows, columns * channels, operand)


def _narrow_cycles(layer: Layer, band: Band) -> float:
    """The cycles of multiplying, adding up each output's lanes, and writing the results."""
    conv, panels, pixels, size = layer.conv, layer.panels, math.prod(band), layer.microkernel.depth_group
    vectors, outputs = ceil_div(panels.channels, conv.element.lanes), layer.item_groups * conv.group_out
    per_panel = cost.product(pixels, ceil_div(vectors, panels.number), conv.k // size)
    per_group = panels.number * per_panel + cost.operations(pixels * vectors * 2 * size)
    copy = partial(cost.transposes, 1) if conv.geometry.planar else cost.runs
    per_item = layer.item_groups * per_group + copy(pixels, outputs, conv.element) + rates().band
    return conv.geometry.out_pixels / pixels * conv.groups / layer.item_groups * per_item


def _cycles(layer: Layer, band: Band) -> tuple[float, float]:
    """The cycles of all the gathers, and those of everything else."""
    steps = layer.microkernel.packer.steps(layer)
    rest = _narrow_cycles(layer, band) if layer.is_narrow else band_cycles(layer.conv, layer.panels, band, steps)
    return gather_cycles(layer, band), rest


def direct_job(builder: Builder, layer: Layer, band: Band, items_per_strip: int) -> Direct:
    conv, (_, packer, depth_group, terms), in_place = layer.conv, layer.microkernel, layer.is_in_place(band)
    (_, height, width), size, lanes = conv.geometry.axes, layer.operand.stored.itemsize, conv.element.lanes
    strides = strides_of(conv.x, conv.geometry.planar) if in_place else layer.strip(band)
    reached = strides._replace(plane=strides.plane * (conv.geometry.depth.dilation if in_place else 1))
    unit = size if terms else 1  # the tables of a dot product count bytes
    starts = lattice((band[0], height.stride * strides.row * unit), (band[1], width.stride * strides.column * unit))
    (weights, bias), offsets = packer.pack(builder, layer), packer.offsets(layer, reached)
    product = product_job(
        conv._replace(bias=bias), band, layer.panels, weights, starts, offsets, depth_group=depth_group, terms=terms
    )
    if terms:
        product.reader = access_to(conv.x, layer.operand, natively=False)
        product.gather_converted = Variant.of(gather_converted, layer.operand)
    pitch = round_up(layer.item_groups * conv.group_out + lanes // depth_group, lanes)
    return Direct(
        **vars(product),
        in_place=in_place,
        strides=strides,
        strip=Scratch(0 if in_place else ceil_div(layer.strip_bytes(band), conv.work.itemsize)),
        strip_groups=layer.strip_groups,
        strip_items=items_per_strip,
        group_bytes=conv.group_in * size,
        flips=bool(layer.shift),
        sums=Scratch(starts.size * layer.panels.width),
        gather_band=None if in_place else Variant.of(gather_band, layer.operand),
        multiply_narrow=Variant.of(multiply_narrow, conv.element, depth_group=depth_group) if layer.is_narrow else None,
        item_groups=layer.item_groups,
        results=Scratch(starts.size * pitch if layer.is_narrow else 0),
        result_pitch=pitch,
    )


class DirectBy(NamedTuple):
    """The plan of direct convolution by one microkernel."""

    microkernel: Microkernel

    def _layer(self, conv: Convolution) -> Layer:
        return Layer(as_one_row(conv), self.microkernel)

    def declines(self, conv: Convolution, options: Options) -> str | None:
        layer = self._layer(representative(conv))
        if reason := self.microkernel.packer.declines(layer):
            return reason
        band = layer.largest_band()
        return None if layer.is_in_place(band) else cost.beyond_scratch(layer.strip_bytes(band))

    def choose(self, conv: Convolution, options: Options) -> list[Offer]:
        layer, (name, packer, _, terms) = self._layer(conv), self.microkernel
        cycles = sum(_cycles(layer, layer.largest_band())) + (0 if conv.prepacked else packer.cycles(layer))
        if terms == BYTES and not vector_path().byte_dot:
            cycles *= _PAIRED_BYTES_SLOWNESS
        return [Offer(direct, cycles / (cost.INT32_SLOWNESS if terms else 1), microkernel=name)]

    def bind(self, builder: Builder, conv: Convolution, offer: Offer) -> None:
        layer, rows = self._layer(conv), vector_path().tile_rows
        typical, strips = Layer(representative(layer.conv), self.microkernel), ceil_div(conv.groups, layer.strip_groups)
        items = strips if layer.is_narrow else conv.groups * layer.panels.number  # of a band
        costs = partial(_cycles, typical)
        band = best_band(typical.conv, typical.largest_band(), rows, items, costs, builder.workers, strips)
        job = direct_job(builder, layer, layer.conv.geometry.fitted_band(band, rows), items // strips)
        builder.task(direct, job, job.bands * items, sum(costs(band)))

    def variants(self, dtype: np.dtype) -> Iterator[Variant]:
        _, packer, depth_group, terms = self.microkernel
        yield from requantization.variants(dtype)
        for element in sum_elements(dtype):
            if packers := packer.variants(self.microkernel, element, dtype):
                yield from packers
                yield from multiplier_variants(element, depth_group, terms)
                yield from (Variant.of(direct, element), Variant.of(gather_band, self.microkernel.operand(element)))
                if depth_group > 1:
                    yield Variant.of(multiply_narrow, element, depth_group=depth_group)
