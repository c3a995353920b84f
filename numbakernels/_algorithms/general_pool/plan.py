"""Pooling one window at a time. It accepts every problem."""

import math
from collections.abc import Callable

from ..._codegen.types import Element
from ..._operations.geometry import ceil_div, even_share, value_range
from ..._operations.options import Options
from ..._operations.problem import Pooling
from ..._runtime.task import Task
from ..candidate import Candidate
from .kernel import pool_exact_means, pool_extremes, pool_power_sums

_CELLS_PER_ITEM = 1 << 15
_MAX_CHUNK = 1024


def declines(problem: Pooling, options: Options) -> str | None:
    return None


def window_cells(problem: Pooling) -> int:
    """About how many input cells a window holds."""
    axes = problem.geometry.axes
    return math.prod(
        ceil_div(axis.size, axis.out) if problem.adaptive else min(axis.kernel, axis.size) for axis in axes
    )


def padding_value(problem: Pooling) -> float:
    """The value that changes nothing."""
    low, high = value_range(problem.work)
    return {"max": low, "min": high}.get(problem.reduction.kind, 0)


def window_task(kernel: Callable[..., int], problem: Pooling, cycles: float) -> Task:
    geometry, reduction, element = problem.geometry, problem.reduction, Element.of(problem.work)
    outputs = max(1, _CELLS_PER_ITEM // window_cells(problem))
    if geometry.planar:
        band = geometry.run_band(outputs)
        chunk = even_share(geometry.channels, outputs // (band[0] * band[1]))
    else:
        chunk = min(geometry.channels, _MAX_CHUNK)
        band = geometry.run_band(max(1, outputs // chunk))
    fields = geometry.fields(problem.work, band, fill=padding_value(problem), adaptive=problem.adaptive, chunk=chunk)
    fields |= reduction._asdict() | {"largest": reduction.kind == "max", "averages": reduction.kind != "lp"}
    items = geometry.bands(*band) * ceil_div(geometry.channels, chunk)
    return Task(kernel, element, items, 8 * (_MAX_CHUNK + element.lanes), cycles, **fields)


def candidates(problem: Pooling, options: Options) -> list[Candidate]:
    sums = pool_power_sums if problem.work.kind == "f" else pool_exact_means
    kernel = pool_extremes if problem.reduction.is_extreme else sums
    cycles = problem.geometry.out_pixels * problem.geometry.channels * (30 + 5 * window_cells(problem))
    return [Candidate(cycles, lambda: window_task(kernel, problem, cycles))]
