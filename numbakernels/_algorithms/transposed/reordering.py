"""In a plane a phase's outputs are not adjacent. So it can pay to work with channels last, between two copies."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._codegen.jit import Variant
from ..._operations.options import Options
from ..._operations.transposed import TransposedConvolution
from ..._runtime.program import Builder
from ..._runtime.view import Buffer, View
from .. import cost
from ..algorithm import Algorithm, KernelPlan
from ..tensor.elementwise import plan as elementwise

Allocate = Callable[[tuple[int, ...], np.dtype], View]


def _applies(transposed: TransposedConvolution) -> bool:
    whole, geometry = transposed.whole, transposed.whole.geometry
    is_plain = whole.residual is None and whole.x.dtype == whole.y.dtype == whole.work
    fills_lanes = min(geometry.channels, geometry.out_channels) >= whole.element.lanes
    return geometry.planar and transposed.adjoint[-1].stride > 1 and is_plain and fills_lanes


def _with_channels_last(transposed: TransposedConvolution, allocate: Allocate) -> TransposedConvolution:
    whole = transposed.whole
    x, y = (allocate(view.shape, view.dtype).with_channels_last() for view in (whole.x, whole.y))
    return transposed._replace(whole=whole._replace(geometry=whole.geometry._replace(planar=False), x=x, y=y))


def _copy_cycles(transposed: TransposedConvolution) -> float:
    whole, element = transposed.whole, transposed.whole.element
    elements = whole.x.size + whole.y.size
    size, moving = elements * whole.work.itemsize, cost.operations(elements / element.lanes * cost.TRANSPOSE)
    return moving + cost.streaming(2 * size, 2 * size) + cost.fresh_pages(size) + 2 * cost.TASK_CYCLES


class Reordering(NamedTuple):
    """Offers an algorithm's plans as the arrays lie, and with channels last."""

    algorithm: Algorithm

    def declines(self, transposed: TransposedConvolution, options: Options) -> str | None:
        return self.algorithm.declines(transposed, options)

    def plans(self, transposed: TransposedConvolution, options: Options) -> list[KernelPlan]:
        plans = self.algorithm.plans(transposed, options)
        if not _applies(transposed):
            return plans
        unplaced = _with_channels_last(transposed, partial(View.dense, Buffer("temporary", -1)))
        if self.declines(unplaced, options):
            return plans

        def build(number: int, builder: Builder) -> None:
            last = _with_channels_last(transposed, builder.temporary)
            elementwise.copy(builder, transposed.whole.x, last.whole.x)
            self.algorithm.plans(last, options)[number].build(builder)
            elementwise.copy(builder, last.y, transposed.y)

        return plans + [
            plan._replace(cycles=plan.cycles + _copy_cycles(transposed), build=partial(build, number))
            for number, plan in enumerate(self.algorithm.plans(unplaced, options))
        ]

    def variants(self, dtype: np.dtype) -> Iterable[Variant]:
        return self.algorithm.variants(dtype)
