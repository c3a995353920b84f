"""Plans means, maxima and minima of large windows, each of which is reduced on its own."""

from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._microkernels.window import STAGE_ELEMENTS
from ...._operations.dtypes import work_type
from ...._operations.geometry import Axis, ceil_div
from ...._operations.options import Options
from ...._operations.pooling import Pooling
from ...._operations.reductions import MAXIMUM, MEAN, MINIMUM
from ...._runtime.program import Builder
from ...._runtime.sizes import representative
from ... import cost
from ...machine import rates
from ...offer import Offer
from ...window import is_native, strides_of
from ..general.plan import window_cells, window_task
from ..reshaping import as_one_image, as_one_row
from ..small_windows.plan import empty_window_fault
from .kernel import RUN, LargeWindows, pool_pixels, pool_planes

FEWEST_LONE_CHANNELS = STAGE_ELEMENTS // RUN // 2 + 1  # with so many, a bundle is a single pixel
_MOST_PARTS, _LEAST_PART = 32, 48  # of a global mean: the parts of all the images, and the pixels in each


def declines(pool: Pooling, options: Options) -> str | None:
    has_kernel = pool.reduction.is_plain and (pool.work.kind == "f" or pool.reduction.kind != "avg")
    is_dense = pool.geometry.width.dilation == 1
    return empty_window_fault(pool) if has_kernel and is_dense else "needs a plain pool without dilation"


def _window_width(pool: Pooling) -> int:
    width = pool.geometry.width
    return ceil_div(width.size, width.out) if pool.adaptive else min(width.kernel, width.size)


def _abreast(pool: Pooling) -> int:
    """The pixels in a bundle, which share vectors. They must have no gaps, and a run of bundles must fit the stage."""
    channels = pool.geometry.channels
    if is_native(pool.x, pool.work, planar=False) and strides_of(pool.x, planar=False).column != channels:
        return 1
    return max(1, min(STAGE_ELEMENTS // RUN // max(channels, 1), representative(_window_width(pool)) // RUN))


def _offer_for_pixels(pool: Pooling) -> Offer:
    geometry, abreast = pool.geometry, _abreast(pool)
    bundles, vectors = window_cells(pool) / abreast, ceil_div(abreast * geometry.channels, Element.of(pool.work).lanes)
    per_vector = 1.2 if is_native(pool.x, pool.work, planar=False) else 1.2 + rates().copy / rates().operation
    runs = bundles / max(1, min(RUN, _window_width(pool) // abreast))
    per_pixel = cost.operations(vectors * (per_vector * bundles + 8 * runs + 16)) + 80 * runs + 10 * abreast + 30
    return Offer(pool_pixels, geometry.out_pixels * per_pixel)


def _offer_for_planes(pool: Pooling) -> Offer:
    geometry, cells = pool.geometry, window_cells(pool)
    run = max(1, cells if geometry.width.out == 1 else _window_width(pool))
    per_vector = 3 if pool.reduction.is_extreme else 2
    per_window = cells / run * (cost.operations(per_vector * ceil_div(run, Element.of(pool.work).lanes)) + 4) + 25
    return Offer(pool_planes, geometry.out_pixels * geometry.channels * per_window)


def _equal_parts(pool: Pooling) -> int:
    """The number of equal parts that a global mean is split into. It is 1 for any other pool."""
    geometry, cells = pool.geometry, pool.geometry.taps
    is_global = geometry.axes == (Axis(), Axis(), Axis(cells, 1, cells))
    if not is_global or pool.reduction.kind != "avg" or pool.reduction.divisor:
        return 1
    most = min(representative((_MOST_PARTS // max(geometry.images, 1), cells // _LEAST_PART)))
    return next((parts for parts in range(most, 1, -1) if cells % parts == 0), 1)


def _offer(pool: Pooling) -> Offer:
    return _offer_for_planes(pool) if pool.geometry.planar else _offer_for_pixels(pool)


def _add_task(builder: Builder, pool: Pooling) -> None:
    offer, abreast = _offer(representative(pool)), 1 if pool.geometry.planar else _abreast(pool)
    task = window_task(pool, offer.kernel, offer.cycles, builder.workers, abreast)
    builder.step(task._replace(job=LargeWindows(**vars(task.job), reduction=pool.reduction.number)))


def _add_mean_of_means(builder: Builder, pool: Pooling, parts: int) -> None:
    """Splits a global mean by pixels. By channels there would be few items, each reading part of every pixel."""
    geometry, length = pool.geometry, pool.geometry.taps // parts
    means = builder.temporary((*pool.x.shape[:-3], 1, 1, parts), pool.work).with_channels_last()
    each_part = geometry._replace(width=Axis(geometry.taps, parts, length, length))
    _add_task(builder, pool._replace(geometry=each_part, y=means))
    _add_task(builder, pool._replace(geometry=geometry._replace(width=Axis(parts, 1, parts)), x=means))


def choose(pool: Pooling, options: Options) -> list[Offer]:
    return [_offer(as_one_row(as_one_image(pool)))]


def bind(builder: Builder, pool: Pooling, offer: Offer) -> None:
    pool = as_one_row(as_one_image(pool))
    if not pool.geometry.planar and (parts := _equal_parts(pool)) > 1:
        _add_mean_of_means(builder, pool, parts)
    else:
        _add_task(builder, pool)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    for reduction in MAXIMUM, MINIMUM, *[MEAN] * (dtype.kind == "f"):
        for task in pool_pixels, pool_planes:
            yield Variant.of(task, Element.of(work_type(dtype)), reduction=reduction)
