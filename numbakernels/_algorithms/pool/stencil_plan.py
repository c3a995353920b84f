"""Plain maxima, minima and averages, by the stencils that depthwise convolution uses too."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._operations.dtypes import FLOAT32, work_type
from ..._operations.geometry import extent
from ..._operations.options import Options
from ..._operations.pooling import Pooling
from ..._operations.reductions import MAXIMUM, MEAN, MINIMUM
from ..._runtime.program import Builder
from ..offer import Offer
from ..stencil import across_channels_plan
from ..stencil.reducing import Reducing
from ..window import is_native, window_job
from .float16 import HALF_FLOATS, element_of, has_kernels_for_halves
from .reshaping import as_one_image, as_one_plane
from .small_windows.plan import empty_window_fault
from .small_windows.reductions import MOST_FLOAT32_CELLS

_MAX_BYTE_CELLS = 1 << 14  # up to here a float32 quotient of 8-bit sums rounds as the exact one does


def _stencil(pool: Pooling) -> Reducing:
    reduction = pool.reduction
    element = Element(pool.work, FLOAT32) if reduction.kind == "avg" and pool.work.kind != "f" else element_of(pool)
    fill = reduction.zero_point or pool.padding_value
    window = partial(window_job, element, pool.geometry, x=pool.x, y=pool.y, fill=fill)
    natively = all(is_native(view, element.stored, pool.geometry.planar) for view in (pool.x, pool.y))
    stencil = Reducing(pool.geometry, element, reduction.number, window, natively, not reduction.zero_point)
    return stencil._replace(count_padding=reduction.count_padding, divisor=reduction.divisor)


def _fits_integer_average(pool: Pooling) -> bool:
    """The stencil cannot saturate, nor tell ceil-mode overhang from padding that is worth a zero point."""
    geometry, reduction = pool.geometry, pool.reduction
    overhangs = any(extent(axis, axis.out) > axis.before + axis.size + axis.after for axis in geometry.axes)
    is_exact = pool.work.itemsize == 1 and geometry.taps <= _MAX_BYTE_CELLS
    return is_exact and not (reduction.divisor or (reduction.zero_point and overhangs))


def _fits_stencil(pool: Pooling) -> bool:
    if pool.adaptive or (pool.reduction.kind == "avg" and pool.work.kind != "f" and not _fits_integer_average(pool)):
        return False
    return not (pool.reduction.kind == "avg" and pool.work == FLOAT32 and pool.geometry.taps > MOST_FLOAT32_CELLS)


class PoolStencil(NamedTuple):
    """Runs a pool by a stencil's `plan`. With `joins_signals`, it takes 1-D signals as the rows of a plane."""

    plan: Any
    joins_signals: bool = False

    def _stencil_of(self, pool: Pooling) -> Reducing | None:
        arranged = as_one_plane(as_one_image(pool)) if self.joins_signals else as_one_image(pool)
        return arranged and _stencil(arranged)

    def declines(self, pool: Pooling, options: Options) -> str | None:
        stencil = pool.reduction.is_plain and _fits_stencil(pool) and self._stencil_of(pool)
        if not stencil or not (stencil.geometry.planar or self.plan is across_channels_plan):
            return "needs a plain pool of even windows"
        return empty_window_fault(pool) or self.plan.declines(stencil)

    def choose(self, pool: Pooling, options: Options) -> list[Offer]:
        return [self.plan.choose(self._stencil_of(pool))]

    def bind(self, builder: Builder, pool: Pooling, offer: Offer) -> None:
        self.plan.bind(builder, self._stencil_of(pool), None, offer.cycles)

    def variants(self, dtype: np.dtype) -> Iterator[Variant]:
        element = Element.of(work_type(dtype))
        kinds = [(element, MAXIMUM), (element, MINIMUM)]
        if dtype.kind == "f" or dtype.itemsize == 1:
            kinds.append((element if dtype.kind == "f" else Element(element.work, FLOAT32), MEAN))
        if has_kernels_for_halves(dtype) and self.plan is across_channels_plan:
            kinds += [(HALF_FLOATS, reduction) for reduction in (MAXIMUM, MINIMUM, MEAN)]
        return (variant for kind in kinds for variant in self.plan.variants(*kind))
