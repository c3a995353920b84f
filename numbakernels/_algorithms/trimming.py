"""Leaves out the taps that lie in zero padding for every output, as under a dilation larger than the image.

They add nothing unless their weight is not finite. Then they make the whole channel NaN, and so the bias can do that.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._codegen.jit import Variant
from .._operations.convolution import Convolution
from .._operations.geometry import CONSTANT, Axis, cell, steps_within
from .._operations.options import Options
from .._runtime.program import Builder
from .._runtime.view import View
from .algorithm import Algorithm, KernelPlan

_SCAN_CYCLES, _SCAN_CYCLES_PER_WEIGHT = 40_000, 1.5


def _useful_taps(axis: Axis) -> range:
    reach = (axis.out - 1) * axis.stride
    first, count = steps_within(cell(axis, axis.out - 1, 0), axis.dilation, axis.kernel, axis.size + reach)
    return range(first, first + count) if count else range(axis.kernel)


def _with_taps(axis: Axis, taps: range) -> Axis:
    before, after = axis.before - taps.start * axis.dilation, axis.after - (axis.kernel - taps.stop) * axis.dilation
    return axis._replace(kernel=len(taps), before=before, after=after)


def _slices(kept: Iterable[range]) -> list[slice]:
    return [slice(taps.start, taps.stop) for taps in kept]


def _write_bias(kept: tuple[range, ...], target: np.ndarray, weight: np.ndarray, bias: np.ndarray | float = 0) -> None:
    target[...] = bias
    if not np.isfinite(weight).all():
        spoils = ~np.isfinite(weight)
        spoils[:, :, *_slices(kept)] = False
        target[spoils.reshape(len(weight), -1).any(1)] = np.nan


def _bias(builder: Builder, conv: Convolution, kept: tuple[range, ...]) -> View | None:
    def write(maker: Builder, target: View) -> None:
        maker.numpy(partial(_write_bias, kept), target, conv.weight, *filter(None, [conv.bias]))

    if conv.weight.dtype.kind != "f":
        return conv.bias
    return builder.from_weights(("trimmed", kept, conv.weight), conv.weight.shape[:1], conv.work, write)


class Trimming(NamedTuple):
    """Offers an algorithm's plans for the whole kernel, and those for its useful taps."""

    algorithm: Algorithm

    def declines(self, conv: Convolution, options: Options) -> str | None:
        return self.algorithm.declines(conv, options)

    def plans(self, conv: Convolution, options: Options) -> list[KernelPlan]:
        geometry, plans = conv.geometry, self.algorithm.plans(conv, options)
        kept = tuple(map(_useful_taps, geometry.axes))
        depth, height, width = map(_with_taps, geometry.axes, kept)
        smaller, kept = geometry._replace(depth=depth, height=height, width=width), kept[-conv.rank :]
        if smaller == geometry or geometry.mode != CONSTANT or conv.fill:
            return plans
        trimmed = conv._replace(geometry=smaller, weight=conv.weight.sliced(*_slices(kept)))
        scanning = 0 if conv.prepacked else _SCAN_CYCLES + _SCAN_CYCLES_PER_WEIGHT * conv.weight.size

        def build(number: int, builder: Builder) -> None:
            self.algorithm.plans(trimmed._replace(bias=_bias(builder, conv, kept)), options)[number].build(builder)

        return plans + [
            plan._replace(cycles=plan.cycles + scanning, build=partial(build, number))
            for number, plan in enumerate(self.algorithm.plans(trimmed, options))
        ]

    def variants(self, dtype: np.dtype) -> Iterable[Variant]:
        return self.algorithm.variants(dtype)
