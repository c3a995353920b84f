"""Plans the product that skips zeros: the share of zeros from which it beats a layer's own kernel, and its tasks."""

import bisect
import itertools
import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...._codegen.cpu import vector_path
from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.convolution import Convolution
from ...._operations.dtypes import INT64, work_type
from ...._operations.geometry import ceil_div, even_share
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import representative
from ...._runtime.view import View
from ... import cost
from ...machine import caches, rates
from ..direct.layer import Layer
from ..direct.plan import direct_job, gather_cycles
from ..microkernels import PLAIN
from ..packing.plan import (
    Band,
    as_one_row,
    best_band,
    convolution_job,
    packing_cycles,
    scatter_cycles,
)
from .kernel import SHORT_RUN, Scan, Sparse, scan_weights, sparse
from .sampling import SAMPLES, Sampling, sample_zeros

_LONG_RUN = 2 * SHORT_RUN  # channels, which fill a mask
_MOST_RUNS = 512  # their sums are added without a carry
_LEAST_CYCLES = 500_000  # of a layer, so that the sample costs dense data little
# A layer that gains only on still sparser data is not worth compiling for, nor worth a second packing of its weights.
_MOST_ZEROS = 0.8
_USUAL_DENSITY = 0.4  # for cutting the work into items


def _tile_vectors() -> int:
    """Enough sums to keep the FMA units busy. Arm's cores have up to twice as many of those."""
    return 8 if vector_path().is_x86 else 16


def _tiles() -> list[tuple[int, int]]:
    """The vectors in a panel and the panels, of each tile that is at least half full. A narrower one would not gain."""
    widest, most = vector_path().tile_vectors, _tile_vectors()
    pairs = itertools.product(range(widest // 2 + 1, widest + 1), range(1, most + 1))
    return [(vectors, panels) for vectors, panels in pairs if most // 2 <= vectors * panels <= most]


class _SparseLayer(Layer):
    def __init__(self, conv: Convolution) -> None:
        super().__init__(as_one_row(conv), PLAIN)
        self.reads_planes = False
        self.panel_vectors = self.panels.width // conv.element.lanes
        self.tile_panels = even_share(self.panels.number, _tile_vectors() // self.panel_vectors)
        self.tiles = ceil_div(self.panels.number, self.tile_panels)
        long_run_bytes = _LONG_RUN * self.tile_panels * self.panels.width * conv.work.itemsize
        is_long = conv.group_in >= _LONG_RUN and long_run_bytes <= 0.75 * caches().l1
        self.run_channels = _LONG_RUN if is_long else SHORT_RUN
        self.runs = ceil_div(conv.group_in, self.run_channels) * conv.geometry.taps


def _cycles(layer: _SparseLayer, density: float, band: Band) -> tuple[float, float]:
    """The cycles of gathering and listing, and those of everything else. `density` is the share of non-zero values."""
    conv, panels, pixels = layer.conv, layer.panels, layer.conv.geometry.out_pixels
    vectors, size = layer.tile_panels * layer.panel_vectors, panels.number * panels.width * conv.k * conv.work.itemsize
    listing = cost.operations(pixels * layer.runs * (10 + 3 * layer.run_channels / conv.element.lanes))
    products = density * conv.k * max(vectors, 0.7 * _tile_vectors())  # few sums wait for each other
    arithmetic = pixels * layer.tiles * (rates().sparse_product * products + layer.runs * (rates().tile + 5 * vectors))
    needed, bands = 1 - (1 - density) ** math.prod(band), conv.geometry.bands(*band)
    rest = cost.overlapped(arithmetic, needed * cost.streaming(bands * size, size))
    return gather_cycles(layer, band) + listing, rest + rates().band * bands + scatter_cycles(conv, panels, band)


def _can_run(conv: Convolution) -> bool:
    if conv.work.kind != "f" or conv.groups > 1 or conv.group_in < SHORT_RUN:
        return False
    layer = _SparseLayer(conv)
    fits = layer.is_in_place(band := layer.largest_band()) or not cost.beyond_scratch(layer.strip_bytes(band))
    return fits and layer.runs <= _MOST_RUNS and (layer.panel_vectors, layer.tile_panels) in _tiles()


def _break_even(conv: Convolution, dense_cycles: float) -> float:
    layer = _SparseLayer(conv)
    packing = 0 if conv.prepacked else 1.2 * packing_cycles(layer.conv, layer.panels, conv.k)  # with the scan

    def wins(zeros: int) -> bool:
        return packing + sum(_cycles(layer, 1 - zeros / SAMPLES, layer.largest_band())) < dense_cycles

    return bisect.bisect_left(range(SAMPLES), True, SAMPLES // 8, key=wins) / SAMPLES


def least_zeros(conv: Convolution, dense_cycles: float, options: Options) -> float | None:
    """The share of zeros from which skipping them takes fewer cycles, or None if the layer should never skip them."""
    is_forced = conv.algorithm not in ("auto", "direct") or options.winograd_tile
    if is_forced or dense_cycles < _LEAST_CYCLES or not conv.x.size or not _can_run(representative(conv)):
        return None
    share = _break_even(representative(conv), dense_cycles)
    return share if share <= _MOST_ZEROS else None


def add_sampling(builder: Builder, conv: Convolution, zeros: float) -> tuple[View, View]:
    """Adds the task that looks for this share of zeros. Returns the conditions for sparse and dense tasks."""
    conditions = builder.temporary((2,), INT64)
    is_sparse, is_dense = conditions.sliced(slice(0, 1)), conditions.sliced(slice(1, 2))
    job = Sampling(
        **vars(convolution_job(conv, (1, 1))),
        images=conv.geometry.images,
        converted=Scratch(1),
        most_nonzeros=int((1 - zeros) * SAMPLES),
        is_sparse=is_sparse,
        is_dense=is_dense,
    )
    builder.task(sample_zeros, job, 1, rates().task)
    return is_sparse, is_dense


def _finite_panels(builder: Builder, layer: _SparseLayer, weights: View) -> View:
    element, panels, size = layer.conv.element, layer.panels, layer.conv.k * layer.panels.width

    def scan(maker: Builder, is_finite: View) -> None:
        job = Scan(element=element, weights=weights, panel_size=size, is_finite=is_finite)
        maker.task(scan_weights, job, panels.number, cost.runs(panels.number, size, element))

    return builder.from_weights(("finite", weights), (panels.number,), INT64, scan)


def _runs(layer: _SparseLayer) -> tuple[np.ndarray, np.ndarray]:
    """Each run's first step of K, and the mask of its own channels."""
    channels, length, taps = int(layer.conv.group_in), layer.run_channels, int(layer.conv.geometry.taps)
    starts = np.arange(0, channels, length)
    firsts = np.minimum(starts, channels - length)
    masks = np.array([(1 << length) - (1 << overlap) for overlap in (starts - firsts).tolist()], np.uint64)
    return np.add.outer(firsts * taps, np.arange(taps)).ravel(), masks.view(np.int64).repeat(taps)


def bind(builder: Builder, conv: Convolution) -> None:
    layer = _SparseLayer(conv)
    typical = _SparseLayer(representative(layer.conv))
    costs = partial(_cycles, typical, _USUAL_DENSITY)
    band = best_band(typical.conv, typical.largest_band(), 1, typical.tiles, costs, builder.workers)
    direct = direct_job(builder, layer, layer.conv.geometry.fitted_band(band, 1), layer.tiles)
    pixels, (first_steps, own_channels) = direct.starts.size, _runs(layer)
    direct.sums = Scratch(pixels * layer.tile_panels * layer.panels.width)
    job = Sparse(
        **vars(direct),
        runs=layer.runs,
        first_steps=first_steps,
        own_channels=own_channels,
        masks=Scratch(layer.runs * pixels),
        unions=Scratch(layer.runs),
        is_finite=_finite_panels(builder, layer, direct.weights),
        taps=conv.geometry.taps,
        run_channels=layer.run_channels,
        panel_vectors=layer.panel_vectors,
        tile_panels=layer.tile_panels,
    )
    builder.task(sparse, job, job.bands * layer.tiles, sum(costs(band)))


def variants(dtype: np.dtype) -> Iterator[Variant]:
    if dtype.kind != "f":
        return
    element = Element.of(work_type(dtype))
    yield from (Variant.of(task, element) for task in (sample_zeros, scan_weights))
    yield from (Variant.of(sparse, element, panel_vectors=vectors, tile_panels=panels) for vectors, panels in _tiles())
