"""Plans the running mean. The summed axis runs down a tile, wherever that axis lies in memory."""

import math
from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.dtypes import FLOAT64
from ...._operations.filters import Footprint, RunningMean
from ...._operations.geometry import ceil_div
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ... import cost
from ...offer import Offer
from ..tiling import Tiling, tile_variants
from .kernel import Running, running_means

_STEP_OPERATIONS = 16  # most of it is the division


def _vectors_across(tiling: Tiling) -> int:
    return math.prod(tiling.sides[:-2]) * ceil_div(tiling.sides[-1], tiling.element.lanes)


def _cycles(tiling: Tiling) -> float:
    arithmetic = cost.operations(_STEP_OPERATIONS * _vectors_across(tiling) * tiling.sides[-2])
    return tiling.cycles(arithmetic, 1, 2 * FLOAT64.itemsize)


def _tiling(operation: RunningMean) -> tuple[Tiling, float]:
    axis, line, _, x, y = operation
    window = Footprint.line(x.ndim, axis, line.area + 1, line.before[axis] + 1, line.mode)
    return Tiling.down_the_rows(x, y, window, FLOAT64).cheapest(_cycles)


def choose(operation: RunningMean, options: Options) -> list[Offer]:
    tiling, cycles = _tiling(operation)
    return [tiling.offer(running_means, cycles)]


def bind(builder: Builder, operation: RunningMean, offer: Offer) -> None:
    (tiling, cycles), (_, line, fill, _, _) = _tiling(operation), operation
    job = Running(
        **vars(tiling.job(fill, tiling.size)),
        size=line.area,
        sums=Scratch(_vectors_across(tiling) * tiling.element.lanes),
        means=Scratch(tiling.size),
    )
    builder.task(running_means, job, tiling.items // tiling.counts[-2], cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    return tile_variants(running_means, Element.of(FLOAT64), dtype)
