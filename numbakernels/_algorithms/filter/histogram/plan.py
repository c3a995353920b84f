"""Plans the histogram rank filter. One side of the box lies along a tile's rows. Counts and the strip are 16-bit."""

from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.filters import RankFilter
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ... import cost
from ...machine import caches
from ...offer import Offer
from ..tiling import Tiling, tile_variants
from .kernel import BINS, Histograms, select_by_histogram

_COUNT = np.dtype(np.int16)


def _whole(operation: RankFilter) -> Tiling:
    return Tiling.whole(operation.x, operation.y, [operation.footprint], _COUNT)


def _across(tiling: Tiling) -> list[int]:
    return [i for i, axis in enumerate(tiling.axes[:-1]) if axis.halo]


def declines(operation: RankFilter, options: Options) -> str | None:
    footprint, most = operation.footprint, np.iinfo(_COUNT).max
    if operation.work.itemsize != 1:
        return f"needs 8-bit values, got {operation.work}"
    if footprint.cells is not None or len(_across(_whole(operation))) > 1:
        return "needs a box that spans the rows and at most one other axis"
    return f"needs a window of at most {most} cells, got {footprint.area}" if footprint.area > most else None


def _histogram_elements(tiling: Tiling) -> int:
    return (tiling.extents[-1] + tiling.axes[-1].halo + 1) * BINS


def _cycles(tiling: Tiling) -> float:
    per_vector = 12 if _histogram_elements(tiling) * _COUNT.itemsize <= caches().l2 // 4 else 24
    arithmetic = tiling.size * (10 + cost.operations(per_vector * BINS / tiling.element.lanes))
    return tiling.cycles(arithmetic, 1, 2 * _COUNT.itemsize)


def choose(operation: RankFilter, options: Options) -> list[Offer]:
    tiling, cycles = _whole(operation).cheapest(_cycles)
    return [tiling.offer(select_by_histogram, cycles)]


def bind(builder: Builder, operation: RankFilter, offer: Offer) -> None:
    tiling, cycles = _whole(operation).cheapest(_cycles)
    (across,) = _across(tiling) or [len(tiling.axes) - 2]
    job = Histograms(
        **vars(tiling.job(operation.fill, tiling.size)),
        results=Scratch(tiling.size),
        reach=tiling.reach(operation.footprint),
        histograms=Scratch(_histogram_elements(tiling)),
        values=np.arange(BINS, dtype=_COUNT) + np.iinfo(operation.work).min,
        rank=operation.rank,
        height=tiling.axes[across].halo + 1,
        width=tiling.axes[-1].halo + 1,
        columns=tiling.extents[-1],
        pitch=tiling.pitch,
        step=tiling.steps[across],
        size=tiling.size,
    )
    builder.task(select_by_histogram, job, tiling.items, cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    if dtype.itemsize == 1:
        yield from tile_variants(select_by_histogram, Element.of(_COUNT), dtype)
