"""Vector pooling: stencils for plain pools, kernels for large windows, and one for all else."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._microkernels.stencil import MAX, MEAN, MIN
from ...._microkernels.window import STAGE_ELEMENTS
from ...._operations.dtypes import FLOAT32, work_type
from ...._operations.geometry import Axis, ceil_div, extent
from ...._operations.options import Options
from ...._operations.pooling import Pooling
from ...._runtime.program import Builder
from ... import cost
from ...algorithm import KernelPlan
from ...stencil import plan as stencils
from ...stencil.reducing import Reducing
from ...window import is_native, strides_of, window_job
from ..general.plan import window_cells, window_plan
from . import windows_plan
from .extremes import extremes_of_pixels, extremes_of_planes
from .halves import HALF_FLOATS, element_of, has_kernels_for_halves
from .kernel import RUN, average_pixels, average_planes
from .reductions import MOST_FLOAT32_CELLS
from .reshaping import as_one_image, as_one_plane, as_one_row

_REDUCTIONS = {"max": MAX, "min": MIN, "avg": MEAN}
_MOST_PARTS, _LEAST_PART = 32, 48  # of a global mean: the parts of all the images, and the pixels in each
_MAX_BYTE_CELLS = 1 << 14  # up to here a float32 quotient of 8-bit sums rounds as the exact one does


def _stencil(pool: Pooling) -> Reducing:
    reduction = pool.reduction
    element = Element(pool.work, FLOAT32) if reduction.kind == "avg" and pool.work.kind != "f" else element_of(pool)
    window = partial(
        window_job, element, pool.geometry, x=pool.x, y=pool.y, fill=reduction.zero_point or pool.padding_value
    )
    natively = all(is_native(view, element.stored, pool.geometry.planar) for view in (pool.x, pool.y))
    return Reducing(
        pool.geometry,
        element,
        _REDUCTIONS[reduction.kind],
        window,
        natively,
        not reduction.zero_point,
        1,
        reduction.count_padding,
        reduction.divisor,
    )


def _fits_integer_average(pool: Pooling) -> bool:
    """The stencil cannot saturate, nor tell ceil-mode overhang from padding that is worth a zero point."""
    geometry, reduction = pool.geometry, pool.reduction
    overhangs = any(extent(axis, axis.out) > axis.before + axis.size + axis.after for axis in geometry.axes)
    return (
        pool.work.itemsize == 1
        and geometry.taps <= _MAX_BYTE_CELLS
        and not (reduction.divisor or (reduction.zero_point and overhangs))
    )


def _fits_regions(pool: Pooling) -> bool:
    has_kernel = pool.work.kind == "f" or pool.reduction.kind != "avg"
    return has_kernel and pool.geometry.width.dilation == 1


def _fits_stencil(pool: Pooling) -> bool:
    if pool.adaptive or (pool.reduction.kind == "avg" and pool.work.kind != "f" and not _fits_integer_average(pool)):
        return False
    is_long_sum = pool.reduction.kind == "avg" and pool.work == FLOAT32 and pool.geometry.taps > MOST_FLOAT32_CELLS
    return not is_long_sum and not stencils.declines(_stencil(pool))


def _is_plain(pool: Pooling) -> bool:
    """The stencils and the kernels for large windows take no more than this."""
    return pool.reduction.kind in _REDUCTIONS and not pool.reduction.indices and not pool.reduction.omit_nan


def declines(pool: Pooling, options: Options) -> str | None:
    if pool.has_empty_window:
        return "needs an input cell in every window, but a window lies entirely outside the input"
    return None if _is_plain(pool) and (_fits_regions(pool) or _fits_stencil(pool)) else windows_plan.fault(pool)


def _window_width(pool: Pooling) -> int:
    width = pool.geometry.width
    return ceil_div(width.size, width.out) if pool.adaptive else min(width.kernel, width.size)


def _abreast(pool: Pooling) -> int:
    """Pixels of few channels share vectors, if nothing lies between them. A run of such bundles fits the stage."""
    channels = pool.geometry.channels
    if is_native(pool.x, pool.work, planar=False) and strides_of(pool.x, planar=False).column != channels:
        return 1
    return max(1, min(STAGE_ELEMENTS // RUN // max(channels, 1), _window_width(pool) // RUN))


def _regions_of_pixels(pool: Pooling) -> KernelPlan:
    geometry, abreast = pool.geometry, _abreast(pool)
    bundles, vectors = window_cells(pool) / abreast, ceil_div(abreast * geometry.channels, Element.of(pool.work).lanes)
    per_vector = 1.2 if is_native(pool.x, pool.work, planar=False) else 1.2 + cost.COPY
    runs = bundles / max(1, min(RUN, _window_width(pool) // abreast))
    per_pixel = cost.operations(vectors * (per_vector * bundles + 8 * runs + 16)) + 80 * runs + 10 * abreast + 30
    kernel = extremes_of_pixels if pool.reduction.is_extreme else average_pixels
    return window_plan(kernel, pool, geometry.out_pixels * per_pixel, abreast)


def _regions_of_planes(pool: Pooling) -> KernelPlan:
    geometry, cells = pool.geometry, window_cells(pool)
    run = max(1, cells if geometry.width.out == 1 else _window_width(pool))
    kernel, per_vector = (extremes_of_planes, 4) if pool.reduction.is_extreme else (average_planes, 2)
    per_window = cells / run * (cost.operations(per_vector * ceil_div(run, Element.of(pool.work).lanes)) + 4) + 25
    return window_plan(kernel, pool, geometry.out_pixels * geometry.channels * per_window)


def _equal_parts(pool: Pooling) -> int:
    """How many a global mean is cut into. Any other pool has one."""
    geometry, cells = pool.geometry, pool.geometry.taps
    if (
        geometry.axes != (Axis(), Axis(), Axis(cells, 1, cells))
        or pool.reduction.kind != "avg"
        or pool.reduction.divisor
    ):
        return 1
    most = min(_MOST_PARTS // max(geometry.images, 1), cells // _LEAST_PART)
    return max((parts for parts in range(2, most + 1) if cells % parts == 0), default=1)


def _mean_of_means(pool: Pooling, parts: int) -> KernelPlan:
    """A cut by channels would leave few items, each of which reads a little of every pixel."""
    geometry, length = pool.geometry, pool.geometry.taps // parts

    def build(builder: Builder) -> None:
        means = builder.temporary((*pool.x.shape[:-3], 1, 1, parts), pool.work).with_channels_last()
        each_part = geometry._replace(width=Axis(geometry.taps, parts, length, length))
        _regions_of_pixels(pool._replace(geometry=each_part, y=means)).build(builder)
        _regions_of_pixels(pool._replace(geometry=geometry._replace(width=Axis(parts, 1, parts)), x=means)).build(
            builder
        )

    return _regions_of_pixels(pool)._replace(build=build)


def _regions(pool: Pooling) -> KernelPlan:
    if pool.geometry.planar:
        return _regions_of_planes(pool)
    return _mean_of_means(pool, parts) if (parts := _equal_parts(pool)) > 1 else _regions_of_pixels(pool)


def plans(pool: Pooling, options: Options) -> list[KernelPlan]:
    pool = as_one_image(pool)
    offered = [] if windows_plan.fault(pool) else [windows_plan.plan(pool)]
    if _is_plain(pool) and _fits_stencil(pool):
        choices = stencils.plans(_stencil(pool))
        choices += [each for plane in as_one_plane(pool) for each in stencils.plans_on_planes(_stencil(plane))]
        offered += [plan for each in choices for plan in each.if_affordable()]
    if _is_plain(pool) and _fits_regions(pool):
        offered.append(_regions(as_one_row(pool)))
    return offered


def variants(dtype: np.dtype) -> Iterator[Variant]:
    element = Element.of(work_type(dtype))
    yield from stencils.variants(element, MAX)
    yield from stencils.variants(element, MIN)
    yield from windows_plan.variants(dtype)
    yield from (Variant.of(task, element) for task in (extremes_of_pixels, extremes_of_planes))
    if dtype.kind == "f":
        yield from stencils.variants(element, MEAN)
        yield from (Variant.of(task, element) for task in (average_pixels, average_planes))
    elif dtype.itemsize == 1:
        yield from stencils.variants(Element(element.work, FLOAT32), MEAN)
    if has_kernels_for_halves(dtype):
        for reduction in _REDUCTIONS.values():
            yield from stencils.variants_across_channels(HALF_FLOATS, reduction)
