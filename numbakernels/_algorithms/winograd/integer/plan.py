"""Plans integer Winograd: when its sums fit 32 bits, its bands, and their costs."""

import math
from collections.abc import Iterator

import numpy as np

from ...._codegen.dot import HALVES
from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.convolution import Convolution, has_8_bits
from ...._operations.dtypes import INT32
from ...._operations.geometry import ceil_div, even_share, round_up, skewed
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import representative
from ...._runtime.tables import lattice
from ... import cost
from ...gemm.direct.layer import Layer, Microkernel
from ...gemm.direct.plan import direct_job, gather_cycles
from ...gemm.int8.kernel import WORD_BYTES
from ...gemm.packing.plan import Band, scatter_cycles
from ...machine import caches, rates
from ...offer import Offer
from .. import rules
from . import packer
from .kernel import POINTS, IntegerWinograd, integer_winograd, pack_integer_winograd

_MICROKERNEL = Microkernel("", packer, terms=HALVES)
_TILE = 2, 2
_FEWEST_TILES, _MOST_TILES = 24, 60  # in a band, where the image has so many


def declines(conv: Convolution, options: Options) -> str | None:
    return rules.integer_fault(conv, options) if has_8_bits(conv) else "needs 8-bit images and weights"


def _band(layer: Layer, workers: int) -> Band:
    """Whole tiles, whose points stay in the second cache. A small image is cut finer if a worker would else be idle."""
    geometry, per_tile = layer.conv.geometry, POINTS * WORD_BYTES * (packer.steps(layer) + layer.panels.width)
    rows, columns = ceil_div(geometry.height.out, 2), ceil_div(geometry.width.out, 2)
    shared = ceil_div(geometry.bands(*_TILE) * layer.panels.number, 4 * workers)
    tiles = min(max(min(caches().l2 // 2 // per_tile, shared), _FEWEST_TILES), _MOST_TILES)
    columns = even_share(columns, tiles)
    return 2 * even_share(rows, tiles // columns), 2 * columns


def _cycles(layer: Layer, band: Band) -> float:
    conv, panels, steps, lanes = layer.conv, layer.panels, packer.steps(layer), layer.conv.element.lanes
    tiles, per_band, size = conv.geometry.bands(*_TILE), math.prod(band) // 4, _weight_bytes(layer)
    arithmetic = tiles / per_band * panels.number * POINTS * cost.product(per_band, panels.width // lanes, steps)
    vectors = ceil_div(steps, lanes) + panels.number * panels.width // lanes
    transforms = tiles * (cost.operations(80 * vectors) + 20 * panels.number)
    bands = conv.geometry.bands(*band)
    copies = gather_cycles(layer, band) + scatter_cycles(conv, panels, band) + rates().band * bands
    return cost.overlapped(arithmetic, cost.streaming(bands * size, size)) + transforms + copies


def _weight_bytes(layer: Layer) -> int:
    return layer.panels.number * POINTS * packer.steps(layer) * layer.panels.width * WORD_BYTES


def choose(conv: Convolution, options: Options) -> list[Offer]:
    layer = Layer(conv, _MICROKERNEL)
    cycles = _cycles(layer, _band(layer, cost.MODEL_WORKERS)) + (0 if conv.prepacked else packer.cycles(layer))
    if conv.is_cold:  # beyond what the direct product must fetch
        cycles += cost.fetching(_weight_bytes(layer) - conv.weight_count * HALVES)
    return [Offer(integer_winograd, cycles / cost.INT32_SLOWNESS, None, _TILE)]


def bind(builder: Builder, conv: Convolution, offer: Offer) -> None:
    layer, typical = Layer(conv, _MICROKERNEL), Layer(representative(conv), _MICROKERNEL)
    usual, lanes, panels = _band(typical, builder.workers), conv.element.lanes, layer.panels
    rows, columns = (round_up(side, 2) for side in conv.geometry.fitted_band(usual))
    tiles, pitch = rows * columns // 4, skewed(packer.steps(layer), lanes)
    input_step, product_step = skewed(tiles * pitch, lanes), skewed(tiles * panels.width, lanes)
    direct = direct_job(builder, layer, (rows, columns), panels.number)
    direct.starts = lattice((tiles, pitch * WORD_BYTES))
    job = IntegerWinograd(
        **vars(direct),
        inputs=Scratch(POINTS * input_step),
        input_pitch=pitch,
        input_step=input_step,
        products=Scratch(POINTS * product_step),
        product_step=product_step,
    )
    builder.task(integer_winograd, job, job.bands * panels.number, _cycles(typical, usual))


def variants(dtype: np.dtype) -> Iterator[Variant]:
    if dtype.itemsize == 1:
        yield from (Variant.of(task, Element.of(INT32)) for task in (pack_integer_winograd, integer_winograd))
