"""Plans scalar pooling, one window at a time, which accepts every pool. The other pools share its job."""

import math
from collections.abc import Callable, Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.dtypes import FLOAT64, work_type
from ...._operations.geometry import ceil_div, even_share, extent, round_up
from ...._operations.options import Options
from ...._operations.pooling import Pooling
from ...._runtime.program import Builder, Scratch, Task
from ...._runtime.sizes import representative
from ... import cost
from ...offer import Offer
from ...window import is_native, strides_of, window_job
from ..regions import Pool
from .kernel import pool_exact_means, pool_extremes, pool_power_sums

_CELLS_PER_ITEM = 1 << 15
_MAX_CHUNK = 1024
_LEAST_CYCLES = 20_000  # for a worker to take a part of a pixel
_MAX_CELLS_PER_ITEM = 1 << 22  # whole pixels are quicker to read, so their items are cut only beyond this


def window_cells(pool: Pooling) -> int:
    """About how many input cells a window holds."""
    axes = pool.geometry.axes
    return math.prod(ceil_div(axis.size, axis.out) if pool.adaptive else min(axis.kernel, axis.size) for axis in axes)


def cells_under(pool: Pooling, band: tuple[int, int]) -> list[int]:
    """The most input cells that lie under a band, along each axis."""
    return [
        min(axis.size, ceil_div(count * axis.size, axis.out) + 1 if pool.adaptive else extent(axis, count))
        for axis, count in zip(pool.geometry.axes, (1, *band), strict=True)
    ]


def with_streaming(pool: Pooling, cycles: float) -> float:
    """Adds the time to read the input. It is the same for all kernels, so it only affects the use of threads."""
    size = representative(pool.x.size) * pool.x.dtype.itemsize
    return cycles + cost.streaming(size, size)


def _prefetches(pool: Pooling) -> bool:
    """Whether to prefetch. If all the pixels share a cache set, prefetched ones would evict those in use."""
    is_crowded = not pool.geometry.planar and cost.cache_sets(pool.geometry.channels * pool.x.dtype.itemsize) == 1
    return cost.pays_to_prefetch(representative(pool.x.size) * pool.x.dtype.itemsize) and not is_crowded


def _strip(pool: Pooling, band: tuple[int, int], chunk: int) -> Scratch | None:
    """Room to convert the input under an item at once. Windows too large for that are converted run by run."""
    if is_native(pool.x, pool.work, pool.geometry.planar):
        return None
    elements = chunk * math.prod(cells_under(pool, band))
    return Scratch(elements) if elements <= 4 * _CELLS_PER_ITEM else None


def pool_job(
    pool: Pooling,
    element: Element,
    band: tuple[int, int],
    chunk: int,
    strip: Scratch | None,
    results: Scratch,
    abreast: int = 1,
) -> Pool:
    geometry, reduction = pool.geometry, pool.reduction
    sums = Scratch((min(abreast * chunk, _MAX_CHUNK) + 2 * element.lanes) * FLOAT64.itemsize // pool.work.itemsize)
    return Pool(
        **vars(window_job(element, geometry, band, pool.x, pool.y, pool.padding_value)),
        count_padding=reduction.count_padding,
        divisor=reduction.divisor,
        indices=pool.indices,
        index_strides=strides_of(pool.indices or pool.y, geometry.planar),
        strip=strip,
        results=results,
        partial=sums,
        carries=sums,
        adaptive=pool.adaptive,
        omit_nan=reduction.omit_nan,
        largest=reduction.kind == "max",
        power=reduction.power,
        averages=reduction.kind != "lp",
        zero_point=reduction.zero_point,
        prefetches=_prefetches(pool),
        chunk=chunk,
        abreast=abreast,
    )


def _chunk_of_pixels(pool: Pooling, cycles: float, workers: int) -> int:
    geometry = pool.geometry
    affordable = ceil_div(_MAX_CELLS_PER_ITEM, window_cells(pool))
    share = geometry.out_pixels * geometry.channels / min(workers, max(1, cycles // _LEAST_CYCLES))
    chunk = round_up(min(affordable, max(1, int(share))), Element.of(pool.work).lanes)
    return min(geometry.channels, _MAX_CHUNK, chunk)


def window_task(pool: Pooling, kernel: Callable[..., None], cycles: float, workers: int, abreast: int = 1) -> Task:
    """The task of a kernel that calls `each_pixel`."""
    geometry, typical, total = pool.geometry, representative(pool), with_streaming(pool, cycles)
    outputs = max(1, _CELLS_PER_ITEM // window_cells(typical))
    if geometry.planar:
        band = typical.geometry.run_band(outputs)
        chunk = even_share(geometry.channels, outputs // (band[0] * band[1]))
    else:
        chunk = geometry.channels if abreast > 1 else _chunk_of_pixels(typical, total, workers)
        band = typical.geometry.run_band(max(1, outputs // chunk))
    band = geometry.fitted_band(band)
    job = pool_job(pool, Element.of(pool.work), band, chunk, _strip(pool, band, chunk), Scratch(chunk), abreast)
    return Task(kernel, job, geometry.bands(*band) * ceil_div(geometry.channels, chunk), total)


def choose(pool: Pooling, options: Options) -> list[Offer]:
    sums = pool_power_sums if pool.work.kind == "f" else pool_exact_means
    cycles = pool.geometry.out_pixels * pool.geometry.channels * (30 + 5 * window_cells(pool))
    return [Offer(pool_extremes if pool.reduction.is_extreme else sums, cycles)]


def bind(builder: Builder, pool: Pooling, offer: Offer) -> None:
    builder.step(window_task(pool, offer.kernel, offer.cycles, builder.workers))


def variants(dtype: np.dtype) -> Iterator[Variant]:
    element = Element.of(work_type(dtype))
    yield Variant.of(pool_extremes, element)
    yield Variant.of(pool_power_sums, element if dtype.kind == "f" else Element.of(FLOAT64))
    if dtype.kind != "f":
        yield Variant.of(pool_exact_means, element)
