"""Each phase of the stride is a plain convolution with its share of the taps, and writes its own outputs."""

import itertools
import math
from collections.abc import Iterable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._codegen.cpu import vector_path
from ..._codegen.jit import Variant
from ..._operations.convolution import Convolution
from ..._operations.geometry import Axis, Geometry
from ..._operations.options import Options
from ..._operations.transposed import Phase, TransposedConvolution, phases_of
from ..._runtime.program import Builder
from ..._runtime.view import View
from .. import cost
from ..algorithm import Algorithm, KernelPlan
from .weights import as_oihw


def _layer(whole: Convolution, weight: View, phases: tuple[Phase, ...]) -> Convolution:
    outputs, taps, axes = zip(*phases, strict=True)
    geometry, slices = whole.geometry, [slice(each.start, None, each.step) for each in outputs]
    return whole._replace(
        geometry=Geometry.of(geometry.images, geometry.channels, geometry.out_channels, geometry.planar, axes),
        weight=weight.sliced(*(slice(each.start, None, each.step) for each in taps)),
        residual=whole.residual and whole.residual.sliced(*slices),
        y=whole.y.sliced(*slices),
    )


def _kinds(transposed: TransposedConvolution) -> Iterator[tuple[Convolution, int]]:
    """One phase for all that have the same windows, with their count."""
    alike: list[dict[Axis, list[Phase]]] = [{} for _ in transposed.adjoint]
    for by_axis, axis in zip(alike, transposed.adjoint, strict=True):
        for phase in phases_of(axis):
            by_axis.setdefault(phase.axis, []).append(phase)
    weight = as_oihw(None, transposed.whole, transposed.whole.weight, 2)
    for kind in itertools.product(*(by_axis.values() for by_axis in alike)):
        yield _layer(transposed.whole, weight, tuple(each[0] for each in kind)), math.prod(map(len, kind))


def _same(plan: KernelPlan, rivals: list[KernelPlan]) -> KernelPlan:
    """The same kernel and tile for another phase, if it is on offer there."""
    return min(rivals, key=lambda rival: ((rival.kernel, rival.tile) != (plan.kernel, plan.tile), rival.cycles))


class ByPhases(NamedTuple):
    algorithm: Algorithm

    def declines(self, transposed: TransposedConvolution, options: Options) -> str | None:
        phases = [phases_of(axis) for axis in transposed.adjoint]
        if any(
            sum(len(each.outputs) for each in own) < axis.size
            for own, axis in zip(phases, transposed.adjoint, strict=True)
        ):
            return "needs a tap to reach every phase of the stride"
        if not transposed.has_finite_weights and any(
            max(each.axis.before, each.axis.after) > 0 for own in phases for each in own
        ):
            return "needs weights that are known to be finite, since they meet padding"
        return next(filter(None, (self.algorithm.declines(conv, options) for conv, _ in _kinds(transposed))), None)

    def plans(self, transposed: TransposedConvolution, options: Options) -> list[KernelPlan]:
        offers = [(self.algorithm.plans(conv, options), count) for conv, count in _kinds(transposed)]
        size = transposed.whole.x.size * transposed.whole.x.dtype.itemsize
        rereading = cost.streaming((sum(count for _, count in offers) - 1) * size, size)
        return [
            plan._replace(
                cycles=sum(count * (_same(plan, rivals).cycles + cost.TASK_CYCLES) for rivals, count in offers)
                + rereading
                + _strided_writing(transposed),
                build=partial(self._build, transposed, options, plan),
            )
            for plan in offers[0][0]
        ]

    def _build(self, transposed: TransposedConvolution, options: Options, plan: KernelPlan, builder: Builder) -> None:
        weight = as_oihw(builder, transposed.whole, transposed.whole.weight, 2)
        for phases in itertools.product(*map(phases_of, transposed.adjoint)):
            _same(plan, self.algorithm.plans(_layer(transposed.whole, weight, phases), options)).build(builder)

    def variants(self, dtype: np.dtype) -> Iterable[Variant]:
        return self.algorithm.variants(dtype)


def _strided_writing(transposed: TransposedConvolution) -> float:
    """In a plane, a phase's outputs are not adjacent."""
    stride = transposed.adjoint[-1].stride
    per_output = 0.7 if stride == 2 and vector_path().masks_are_free else 1.5
    return per_output * transposed.y.size * (transposed.whole.geometry.planar and stride > 1)
