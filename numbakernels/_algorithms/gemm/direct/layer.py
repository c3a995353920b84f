"""Describes a microkernel of the matrix product, and works out the sizes of one layer that runs on it."""

from typing import Any, NamedTuple

import numpy as np

from ...._codegen.cpu import vector_path
from ...._codegen.dot import factor_type
from ...._codegen.types import Element
from ...._operations.convolution import Convolution
from ...._operations.geometry import Strides, even_share, extent, skewed
from ... import cost
from ..packing.plan import Band, band_pixels, can_read_in_place, crowds_the_cache, panels_of

_OUTPUTS_WORTH_A_TRANSPOSE = 64
_ITEM_VECTORS = 4  # of results, for each pixel of a narrow item
_MOST_INTEGER_PIXELS = 112  # so that a panel's sums stay in the nearest cache until they are requantised


class Microkernel(NamedTuple):
    """A form of the register tile in `_microkernels/matrix.py`.

    Its `packer` is a module that decides the order of K. It has `declines(layer)`, `steps(layer)`, which counts those
    of the product, `offsets(layer, strides)`, which says where each lies in a patch, `pack(builder, layer)`, which
    gives the weights and the bias, `cycles(layer)` of doing that, and `variants(microkernel, element, dtype)`, which
    lists what it compiles for sums of that element, or nothing if it has no use for them.
    """

    name: str
    packer: Any
    # Few output channels would leave lanes empty, so each gets this many lanes, one for each of as many input channels.
    depth_group: int = 1
    terms: int = 0  # the small integers that a dot product takes in each lane

    def operand(self, sums: Element) -> Element:
        """The element type of the product's left operand, which is the image."""
        return Element.of(factor_type(self.terms)) if self.terms else sums


def _suits_planes(conv: Convolution) -> bool:
    """In planes, each step of a 1x1 layer's K opens another cache line. With many outputs, a transpose is cheaper."""
    geometry = conv.geometry
    skips_little = max(geometry.height.stride, geometry.width.stride) <= 2
    pays_to_transpose = geometry.taps == 1 and skips_little and conv.group_out >= _OUTPUTS_WORTH_A_TRANSPOSE
    return geometry.planar and not pays_to_transpose


def _shift(given: np.dtype, wanted: np.dtype) -> int:
    """The number to add to the input's bytes to bring them into the range of the left operand."""
    has_wrong_sign = wanted.itemsize == 1 and given.kind not in ("b", wanted.kind)
    return 0 if not has_wrong_sign else 128 if wanted.kind == "u" else -128


class Layer:
    """A convolution, with the sizes that follow from running it on one microkernel."""

    def __init__(self, conv: Convolution, microkernel: Microkernel) -> None:
        self.conv, self.microkernel = conv, microkernel
        self.is_narrow = microkernel.depth_group > 1
        self.operand = microkernel.operand(conv.element)
        self.shift = _shift(conv.x.dtype, self.operand.stored)
        self.panels = panels_of(conv, microkernel.depth_group)
        self.reads_planes = not (self.is_narrow or microkernel.terms) and _suits_planes(conv)
        most_groups = _ITEM_VECTORS * conv.element.lanes // conv.group_out if self.is_narrow else 1
        self.item_groups = even_share(conv.groups, most_groups)
        # The strip holds all the groups where gathering a part of each pixel would be slower.
        holds_one_item = self.is_narrow or (conv.geometry.planar and not microkernel.terms)
        self.strip_groups = self.item_groups if holds_one_item else conv.groups

    def largest_band(self) -> Band:
        """Under a dilation neighbouring bands gather more rows in common, so the bands are made taller."""
        geometry, (depth, height, width) = self.conv.geometry, self.conv.geometry.axes
        per_pixel = self.strip_groups * self.conv.group_in * depth.kernel * height.stride * width.stride
        pixels = band_pixels(per_pixel * self.operand.stored.itemsize, height.dilation)
        pixels = min(pixels, _MOST_INTEGER_PIXELS) if self.microkernel.terms else pixels
        return geometry.run_band(pixels * (height.kernel if self.is_narrow else 1), vector_path().tile_rows)

    def strip(self, band: Band) -> Strides:
        """The strip's strides, where `image` is its size. Dot products read across pixels, so theirs have no gaps."""
        (depth, height, width), lanes = self.conv.geometry.axes, self.operand.lanes
        rows, columns = extent(height, band[0]), extent(width, band[1])
        channels = self.strip_groups * self.conv.group_in
        if self.reads_planes:
            channel = skewed(rows * columns, lanes)
            return Strides(depth.kernel * channels * channel, channel, channels * channel, columns, 1)
        pitch = skewed(channels, lanes) if channels > 4 * lanes and not self.microkernel.terms else channels
        return Strides(depth.kernel * rows * columns * pitch, 1, rows * columns * pitch, columns * pitch, pitch)

    def strip_bytes(self, band: Band) -> int:
        """It includes a spare vector, which the last dot product or the flip of the signs may reach into."""
        return self.strip(band).image * self.operand.stored.itemsize + vector_path().vector_bytes

    def is_in_place(self, band: Band) -> bool:
        if self.microkernel.terms or self.conv.geometry.planar != self.reads_planes or not can_read_in_place(self.conv):
            return False
        return not crowds_the_cache(self.conv) or bool(cost.beyond_scratch(self.strip_bytes(band)))
