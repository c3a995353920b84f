"""Plans the weight gradient of narrow layers. "depthwise" has channels in the lanes, and "direct" has pixels."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from ..._codegen.jit import Variant
from ..._microkernels.shapes import Grid
from ..._operations.convolution import Convolution
from ..._operations.geometry import Geometry, ceil_div, even_share, extent, odd, round_up
from ..._operations.gradients import WeightGradient
from ..._operations.options import Options
from ..._runtime.program import Builder, Scratch
from ..._runtime.sizes import representative
from ..._runtime.tables import offsets
from ..._runtime.view import View
from .. import cost
from ..machine import rates
from ..offer import Offer
from ..stencil.along_rows import phases
from ..window import window_job
from .parts import Order
from .parts_plan import count_parts, float_variants, gradient_window, is_planar, summed_parts
from .stencil import TAPS, PlaneSums, TapSums, depthwise_gradient, planes_gradient

_BAND_TERMS = 256  # in each lane's sum, which the error bound allows
_BAND_VECTORS = 64  # in a row
_CHUNK_BYTES = 1024  # of a pixel, if channels come last. Memory streams best where they are read whole.
_PART_BANDS = 4  # at least
_TASKS: dict[bool, Callable[..., None]] = {False: depthwise_gradient, True: planes_gradient}


def _chunk(layer: Convolution, by_pixels: bool) -> int:
    lanes = layer.element.lanes
    if by_pixels or layer.geometry.planar:
        return lanes
    return even_share(ceil_div(layer.groups, lanes), _CHUNK_BYTES // (lanes * layer.work.itemsize)) * lanes


def _band(geometry: Geometry, column_pixels: int) -> tuple[int, int]:
    columns = even_share(ceil_div(geometry.width.out, column_pixels), _BAND_VECTORS)
    return even_share(geometry.height.out, _BAND_TERMS // columns), columns * column_pixels


class Strips:
    """The sizes of a band's copies of the input and of the gradient. The band is chosen for the representative shape.

    A column of a copy is a vector of pixels, or one pixel of a chunk of channels.
    """

    def __init__(self, layer: Convolution, by_pixels: bool) -> None:
        geometry, (depth, height, width), chunk = layer.geometry, layer.geometry.axes, _chunk(layer, by_pixels)
        self.layer, self.by_pixels, self.chunk = layer, by_pixels, chunk
        self.band = rows, columns = _band(representative(geometry), chunk if by_pixels else 1)
        self.phases, cells = phases(width) if by_pixels else 1, extent(width, columns)
        self.input_row = round_up(ceil_div(cells, width.stride), chunk) if by_pixels else odd(cells) * chunk
        self.gradient_row = columns * (1 if by_pixels else chunk)
        self.plane_step = extent(height, rows) * self.input_row
        self.input_size = depth.kernel * self.phases * self.plane_step
        self.padded_taps = round_up(geometry.taps, TAPS)
        self.items_per_part = geometry.out_channels * layer.group_in if by_pixels else ceil_div(layer.groups, chunk)

    def tap_offsets(self) -> np.ndarray:
        (depth, height, width), plane = self.layer.geometry.axes, self.plane_step
        lines = offsets((depth.kernel, self.phases * plane), (height.kernel, height.dilation * self.input_row))
        cells = offsets((width.kernel, width.dilation))
        places = cells % width.stride * plane + cells // width.stride if self.by_pixels else cells * self.chunk
        places = np.add.outer(lines, places).ravel()
        return np.pad(places, (0, self.padded_taps - places.size), "edge")

    def cycles(self) -> float:
        layer, (rows, columns) = self.layer, self.band
        gathered = (self.input_size + rows * self.gradient_row) / layer.element.lanes
        reordering = cost.operations(3 * layer.element.lanes) if self.by_pixels else rates().transpose
        per_vector = rates().copy if is_planar(layer.x) == self.by_pixels else reordering
        products = rows * self.gradient_row / layer.element.lanes * self.padded_taps * (TAPS + 1) / TAPS
        each = gathered * per_vector + rates().stencil * products + 2 * rows * rates().run + 300
        return self.items_per_part * layer.geometry.bands(rows, columns) * each


def _stencil_job(strips: Strips, order: Order, parts: View) -> TapSums:
    layer, chunk, by_pixels = strips.layer, strips.chunk, strips.by_pixels
    geometry = layer.geometry._replace(planar=True) if by_pixels else layer.geometry
    has_spare_lanes = not by_pixels and layer.groups % layer.element.lanes > 0
    inputs, gradients = (Scratch(n, has_spare_lanes) for n in (strips.input_size, strips.band[0] * strips.gradient_row))
    column_step = chunk * (1 if by_pixels else geometry.width.stride)
    return TapSums(
        **vars(window_job(layer.element, geometry, strips.band, layer.x, parts)),
        gradient=gradient_window(layer, strips.band, parts, by_pixels),
        order=order,
        taps=geometry.taps,
        tap_offsets=strips.tap_offsets(),
        chunk=chunk,
        inputs=Grid(inputs, geometry.height.stride * strips.input_row, column_step),
        gradients=Grid(gradients, strips.gradient_row, chunk),
        input_row=strips.input_row,
        plane_step=strips.plane_step,
        sums=Scratch(strips.padded_taps * chunk),
        carries=Scratch(geometry.taps * chunk),
    )


class Stencils(NamedTuple):
    by_pixels: bool

    def declines(self, gradient: WeightGradient, options: Options) -> str | None:
        layer, strips = gradient.layer, Strips(gradient.layer, self.by_pixels)
        if not self.by_pixels and (layer.group_in, layer.group_out) != (1, 1):
            return f"needs one input and one output channel per group, got {layer.group_in} and {layer.group_out}"
        return cost.beyond_scratch((strips.input_size + 2 * strips.padded_taps * strips.chunk) * layer.work.itemsize)

    def choose(self, gradient: WeightGradient, options: Options) -> list[Offer]:
        return [Offer(_TASKS[self.by_pixels], Strips(gradient.layer, self.by_pixels).cycles())]

    def bind(self, builder: Builder, gradient: WeightGradient, offer: Offer) -> None:
        layer, strips = gradient.layer, Strips(gradient.layer, self.by_pixels)
        bands = layer.geometry.bands(*strips.band)
        order = Order(count_parts(bands, _PART_BANDS, strips.items_per_part), bands, 1)
        with summed_parts(builder, layer, gradient.y, order.parts) as parts:
            job = _stencil_job(strips, order, parts)
            if self.by_pixels:
                job = PlaneSums(**vars(job), phases=strips.phases, group_in=layer.group_in, group_out=layer.group_out)
            builder.task(offer.kernel, job, order.parts * strips.items_per_part, offer.cycles)

    def variants(self, dtype: np.dtype) -> Iterator[Variant]:
        return float_variants(dtype, _TASKS[self.by_pixels])
