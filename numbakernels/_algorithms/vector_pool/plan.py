"""Vector pooling: extremes of every real dtype, and averages of floats and 8-bit integers."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._microkernels.stencil import MAX, MEAN, MIN
from ..._operations.dtypes import FLOAT32, work_type
from ..._operations.geometry import ceil_div, extent
from ..._operations.options import Options
from ..._operations.pooling import Pooling
from .. import cost
from ..algorithm import KernelPlan
from ..general_pool.plan import window_cells, window_plan
from ..stencils import plan as stencils
from ..window import is_native, window_job
from .extremes import extremes_of_planes
from .kernel import average_pixels, average_planes

_REDUCTIONS = {"max": MAX, "min": MIN, "avg": MEAN}
_MAX_FLOAT32_CELLS = 64  # a mean of more is summed in float64, so that it stays within a few ulps
_MAX_BYTE_CELLS = 1 << 14  # up to here a float32 quotient of 8-bit sums rounds as the exact one does


def _stencil(pool: Pooling) -> stencils.Reducing:
    reduction = pool.reduction
    element = Element(pool.work, FLOAT32 if reduction.kind == "avg" and pool.work.kind != "f" else pool.work)
    window = partial(
        window_job, element, pool.geometry, x=pool.x, y=pool.y, fill=reduction.zero_point or pool.padding_value
    )
    kind, natively = (
        _REDUCTIONS[reduction.kind],
        all(is_native(view, pool.work, pool.geometry.planar) for view in (pool.x, pool.y)),
    )
    return stencils.Reducing(
        pool.geometry, element, kind, window, natively, 1, reduction.count_padding, reduction.divisor
    )


def _integer_average_fault(pool: Pooling) -> str | None:
    geometry, reduction = pool.geometry, pool.reduction
    overhangs = any(extent(axis, axis.out) > axis.before + axis.size + axis.after for axis in geometry.axes)
    if pool.work.itemsize > 1:
        return f"averages floats and 8-bit integers only, got {pool.work}"
    if reduction.divisor:
        return "cannot saturate an integer average under divisor_override"
    if reduction.zero_point and overhangs:
        return "cannot tell ceil-mode overhang from padding that is worth a zero_point"
    if geometry.taps > _MAX_BYTE_CELLS:
        return f"averages at most {_MAX_BYTE_CELLS} integers exactly, got {geometry.taps}"
    return None


def _fits_regions(pool: Pooling) -> bool:
    has_kernel = pool.work.kind == "f" if pool.reduction.kind == "avg" else pool.geometry.planar
    return has_kernel and pool.geometry.width.dilation == 1


def _stencil_fault(pool: Pooling) -> str | None:
    if pool.adaptive:
        return "takes uneven adaptive windows only for float averages, and for extremes with channels first"
    if pool.reduction.kind == "avg" and pool.work.kind != "f":
        return _integer_average_fault(pool) or stencils.declines(_stencil(pool))
    if pool.reduction.kind == "avg" and pool.work == FLOAT32 and pool.geometry.taps > _MAX_FLOAT32_CELLS:
        return f"sums at most {_MAX_FLOAT32_CELLS} dilated cells in float32, got {pool.geometry.taps}"
    return stencils.declines(_stencil(pool))


def declines(pool: Pooling, options: Options) -> str | None:
    reduction = pool.reduction
    if pool.has_empty_window:
        return "needs an input cell in every window, but a window lies entirely outside the input"
    if reduction.kind not in _REDUCTIONS:
        return f"has max, min and avg only, got {reduction.kind}"
    if reduction.indices:
        return "does not return indices"
    if reduction.omit_nan:
        return 'needs nan_policy="propagate"'
    return None if _fits_regions(pool) else _stencil_fault(pool)


def _regions(pool: Pooling) -> KernelPlan:
    geometry, width, lanes, cells = pool.geometry, pool.geometry.width, Element.of(pool.work).lanes, window_cells(pool)
    if not geometry.planar:
        per_pixel = cost.operations(ceil_div(geometry.channels, lanes) * (1.2 * cells + 16)) + 40
        return window_plan(average_pixels, pool, geometry.out_pixels * per_pixel)
    run = cells if width.out == 1 else min(cells, ceil_div(width.size, width.out) if pool.adaptive else width.kernel)
    per_window = cells / run * (cost.operations(2 * ceil_div(run, lanes)) + 4) + 25
    kernel, per_window = (
        (extremes_of_planes, 2 * per_window) if pool.reduction.is_extreme else (average_planes, per_window)
    )
    return window_plan(kernel, pool, geometry.out_pixels * geometry.channels * per_window)


def plans(pool: Pooling, options: Options) -> list[KernelPlan]:
    stencil_plans = [] if _stencil_fault(pool) else stencils.plans(_stencil(pool))
    affordable = [plan for each in stencil_plans for plan in each.if_affordable()]
    return affordable + ([_regions(pool)] if _fits_regions(pool) else [])


def variants(dtype: np.dtype) -> Iterator[Variant]:
    element = Element.of(work_type(dtype))
    yield from stencils.variants(element, MAX)
    yield from stencils.variants(element, MIN)
    yield Variant.of(extremes_of_planes, element)
    if dtype.kind == "f":
        yield from stencils.variants(element, MEAN)
        yield from (Variant.of(task, element) for task in (average_pixels, average_planes))
    elif dtype.itemsize == 1:
        yield from stencils.variants(Element(element.work, FLOAT32), MEAN)
