"""Direct convolution by dot-product instructions, for 8-bit images and weights whose sums fit 32 bits."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ...._codegen.cpu import vector_path
from ...._codegen.dot import BYTES, HALVES, factor_type
from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._microkernels.gather import gather_converted
from ...._microkernels.matrix import Panels
from ...._operations.convolution import Convolution
from ...._operations.dtypes import INT32
from ...._operations.geometry import Strides, ceil_div, extent
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import representative
from ...._runtime.tables import Offsets, lattice
from ...._runtime.view import View
from ... import cost
from ...offer import Offer
from ...window import access_to, converter_for
from ..packing.kernel import Weights
from ..packing.plan import Band, as_one_row, best_band, multiplier_variants, panels_of, product_job
from .kernel import WORD_BYTES, WordPacking, Words, direct_words, gather_factors, pack_words

_SUM = Element.of(INT32)
_BAND_PIXELS = 112  # so that a panel's sums stay in the nearest cache
_STRIP_BYTES = 128 << 10
_INT32_SLOWNESS = 2  # the other kernels' costs count a product of int32 as one of floats


def _weight_type(terms: int) -> np.dtype:
    return np.dtype(f"i{WORD_BYTES // terms}")


def _terms_for(weight: np.dtype) -> int:
    return BYTES if vector_path().byte_dot and np.can_cast(weight, np.int8) else HALVES


class _Layer(NamedTuple):
    conv: Convolution

    @property
    def terms(self) -> int:
        return _terms_for(self.conv.weight.dtype)

    @property
    def factor(self) -> np.dtype:
        return factor_type(self.terms)

    @property
    def shift(self) -> int:
        """What brings the input into the range of the factors."""
        return 0 if np.can_cast(self.conv.x.dtype, self.factor) else 128 if self.factor.kind == "u" else -128

    @property
    def run_taps(self) -> int:
        """A row of the kernel is one run if nothing lies between its taps."""
        width = self.conv.geometry.width
        return width.kernel if self.conv.groups == width.dilation == 1 else 1

    @property
    def run_words(self) -> int:
        return ceil_div(self.run_taps * self.conv.group_in, self.terms)

    @property
    def k(self) -> int:
        return self.conv.geometry.taps // self.run_taps * self.run_words

    def strides(self, band: Band) -> Strides:
        geometry = self.conv.geometry
        row = extent(geometry.width, band[1]) * geometry.channels
        plane = extent(geometry.height, band[0]) * row
        return Strides(geometry.depth.kernel * plane, 1, plane, row, geometry.channels)

    def strip_bytes(self, band: Band) -> int:
        return self.strides(band).image * self.factor.itemsize + vector_path().vector_bytes

    def largest_band(self) -> Band:
        geometry = self.conv.geometry
        per_pixel = geometry.channels * self.factor.itemsize * geometry.height.stride * geometry.width.stride
        pixels = min(max(_STRIP_BYTES // (per_pixel * geometry.depth.kernel), _BAND_PIXELS // 2), _BAND_PIXELS)
        return geometry.run_band(pixels, vector_path().tile_rows)

    def tables(self, band: Band) -> tuple[Offsets, Offsets]:
        (depth, height, width), strides = self.conv.geometry.axes, self.strides(band)
        plane, row, column = (self.factor.itemsize * stride for stride in strides[2:])  # in bytes
        starts = lattice((band[0], height.stride * row), (band[1], width.stride * column))
        offsets = lattice(
            (depth.kernel, plane),
            (height.kernel, height.dilation * row),
            (width.kernel // self.run_taps, width.dilation * column),
            (self.run_words, self.terms * self.factor.itemsize),
        )
        return starts, offsets

    def cycles(self, band: Band) -> tuple[float, float]:
        """Of all gathers, and of the rest."""
        geometry, panels, pixels = self.conv.geometry, panels_of(self.conv), math.prod(band)
        bands, factors = geometry.bands(*band), Element.of(self.factor)
        rows = bands * geometry.depth.kernel * extent(geometry.height, band[0])
        columns = extent(geometry.width, band[1])
        gathering = cost.runs(rows, columns * geometry.channels, factors)
        calls = geometry.out_pixels / pixels * panels.groups * panels.number
        size = panels.groups * panels.number * panels.width * self.k * WORD_BYTES
        arithmetic = calls * (cost.product(pixels, panels.width // _SUM.lanes, self.k) + 150)
        rest = cost.overlapped(arithmetic, cost.streaming(bands * size, size)) + cost.BAND_CYCLES * bands
        if geometry.planar:
            gathering += cost.transposes(rows, geometry.channels, columns, factors) / self.terms
            rest += cost.transposes(calls, pixels, panels.width, _SUM)
        return gathering, rest

    def packing_cycles(self) -> float:
        weight = self.conv.weight
        per_weight = 0.2 if weight.strides[1] == weight.dtype.itemsize else 1.5
        return per_weight * self.conv.weight_count + 10_000


def _packed(builder: Builder, layer: _Layer, panels: Panels) -> tuple[View, View | None]:
    """The panels and the biases. Under a shift, those follow the panels in one array."""
    conv, weight, size = layer.conv, layer.conv.weight, panels.groups * panels.number * layer.k * panels.width
    term_bytes, taps = WORD_BYTES // layer.terms, conv.geometry.taps

    def pack(maker: Builder, packed: View) -> None:
        offsets = lattice(*zip(weight.shape[2:], weight.strides[2:], strict=True))
        converter = converter_for(Element.of(_weight_type(layer.terms)), weight.dtype, writes=False)
        runs = taps // layer.run_taps, layer.run_words * WORD_BYTES
        job = WordPacking(
            element=_SUM,
            source=Weights(weight, conv.k, converter, weight.strides[0], weight.strides[1], taps, offsets),
            y=packed,
            panels=panels,
            k=layer.k,
            k_block=layer.k,
            inputs=conv.group_in,
            tap_places=lattice(runs, (layer.run_taps, conv.group_in * term_bytes)),
            filters=Scratch(layer.k * panels.width),
            bias=conv.bias,
            biases=packed.sliced(slice(size, None)),
            shift=layer.shift,
            terms=layer.terms,
        )
        maker.task(pack_words, job, panels.groups * panels.number, layer.packing_cycles())

    shape = (size + conv.geometry.out_channels * bool(layer.shift),)
    packed = builder.from_weights(("words", layer.shift, layer.run_taps, weight), shape, INT32, pack)
    return packed, packed.sliced(slice(size, None)) if layer.shift else conv.bias


def bind(builder: Builder, conv: Convolution, offer: Offer) -> None:
    conv, panels, rows = as_one_row(conv), panels_of(conv), vector_path().tile_rows
    layer, typical, per_band = _Layer(conv), _Layer(representative(conv)), panels.groups * panels.number
    band = best_band(typical.conv, typical.largest_band(), rows, per_band, typical.cycles, builder.workers)
    band, factors = conv.geometry.fitted_band(band, rows), Element.of(layer.factor)
    (weights, bias), (starts, offsets) = _packed(builder, layer, panels), layer.tables(band)
    product = product_job(conv._replace(bias=bias), band, panels, weights, starts, offsets, terms=layer.terms)
    product.reader = access_to(conv.x, factors, natively=False)
    product.gather_converted = Variant.of(gather_converted, factors)
    job = Words(
        **vars(product),
        strides=layer.strides(band),
        strip=Scratch(ceil_div(layer.strip_bytes(band), WORD_BYTES)),
        group_bytes=conv.group_in * layer.factor.itemsize,
        flips=bool(layer.shift),
        sums=Scratch(starts.size * panels.width),
        gather_factors=Variant.of(gather_factors, factors),
    )
    builder.task(direct_words, job, job.bands * per_band, offer.cycles * _INT32_SLOWNESS)


def declines(conv: Convolution, options: Options) -> str | None:
    if conv.work != INT32 or conv.x.dtype.itemsize > 1 or not (conv.weight.dtype.itemsize == 1 or conv.requantization):
        return "needs 8-bit images and weights"
    layer = _Layer(as_one_row(representative(conv)))
    return cost.beyond_scratch(layer.strip_bytes(layer.largest_band()))


def choose(conv: Convolution, options: Options) -> list[Offer]:
    layer = _Layer(as_one_row(conv))
    cycles = sum(layer.cycles(layer.largest_band())) + (0 if conv.prepacked else layer.packing_cycles())
    return [Offer(direct_words, cycles / _INT32_SLOWNESS)]


def variants(dtype: np.dtype) -> Iterator[Variant]:
    if dtype.itemsize == 1:
        yield Variant.of(direct_words, _SUM)
        for terms in {_terms_for(np.dtype(weight)) for weight in (np.int8, np.uint8)}:
            yield Variant.of(pack_words, _SUM, terms=terms)
            yield Variant.of(gather_factors, Element.of(factor_type(terms)))
            yield converter_for(Element.of(_weight_type(terms)), dtype, writes=False)
            yield from multiplier_variants(_SUM, terms=terms)
