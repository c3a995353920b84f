"""Plans the gradient of a global average pool with channels first."""

from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.dtypes import work_type
from ...._operations.geometry import ceil_div
from ...._operations.options import Options
from ...._operations.pool_gradients import AverageGradient
from ...._runtime.program import Builder
from ...._runtime.sizes import representative
from ... import cost
from ...offer import Offer
from .kernel import Planes, fill_planes

_ITEM_ELEMENTS = 1 << 15


def _cells(gradient: AverageGradient) -> int:
    depth, height, width = gradient.geometry.axes
    return depth.size * height.size * width.size


def declines(gradient: AverageGradient, options: Options) -> str | None:
    pool, work = gradient.geometry, work_type(gradient.y.dtype)
    is_global = all((axis.out, axis.before, axis.kernel, axis.dilation) == (1, 0, axis.size, 1) for axis in pool.axes)
    if is_global and _cells(gradient) <= _ITEM_ELEMENTS and gradient.x.is_dense(work) and gradient.y.is_dense(work):
        return None
    return "needs dense planes of floats that one window covers"


def choose(gradient: AverageGradient, options: Options) -> list[Offer]:
    return [Offer(fill_planes, cost.runs(gradient.x.size, _cells(gradient), Element.of(gradient.y.dtype)))]


def bind(builder: Builder, gradient: AverageGradient, offer: Offer) -> None:
    planes, cells = gradient.x.size, _cells(gradient)
    job = Planes(
        element=Element.of(gradient.y.dtype),
        x=gradient.x,
        y=gradient.y,
        planes=planes,
        cells=cells,
        divisor=gradient.reduction.divisor or cells,
        item_planes=ceil_div(_ITEM_ELEMENTS, representative(cells)),
    )
    builder.task(fill_planes, job, ceil_div(planes, job.item_planes), offer.cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    if dtype.kind == "f":
        yield Variant.of(fill_planes, Element.of(work_type(dtype)))
