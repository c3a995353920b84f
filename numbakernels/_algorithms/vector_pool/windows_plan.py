"""The plan of `pool_windows`, which takes what the stencils do not: indices, norms, omitted NaN, uneven windows."""

import math
from collections.abc import Iterator

import numpy as np

from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._operations.dtypes import FLOAT64, INT64, work_type
from ..._operations.geometry import ceil_div, even_share
from ..._operations.pooling import Pooling
from ..._runtime.program import Builder, Scratch
from .. import cost
from ..algorithm import KernelPlan
from ..general_pool.plan import cells_under, pool_job, window_cells
from .reductions import FLOAT_MEAN, INTEGER_MEAN, LARGEST, MOST_CELLS, NORM, SMALLEST, WHOLE_POWERS
from .windows import Steps, Windows, pool_windows, reduce_window

_LEAST_POWER, _MOST_POWER = 1 / 16, 16  # beyond these, float64's range could cost digits
_STRIP_BYTES, _MOST_VECTORS = 96 << 10, 4


def _integer_work(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.itemsize == 8 else INT64


def _reduction(pool: Pooling) -> int:
    kinds = {"max": LARGEST, "min": SMALLEST, "avg": FLOAT_MEAN if pool.work.kind == "f" else INTEGER_MEAN}
    return kinds.get(pool.reduction.kind, NORM)


def fault(pool: Pooling) -> str | None:
    power, cells = pool.reduction.power, math.prod(cells_under(pool, (1, 1)))
    if max(cells, pool.geometry.taps) > MOST_CELLS:
        return f"takes windows that span at most {MOST_CELLS} cells here, got {max(cells, pool.geometry.taps)}"
    if _reduction(pool) == INTEGER_MEAN and pool.reduction.divisor:
        return "cannot saturate an integer average under divisor_override"
    if 0 < power < _LEAST_POWER or _MOST_POWER < power < math.inf:
        return f"needs a norm_type from {_LEAST_POWER} to {_MOST_POWER} or an infinite one, got {power}"
    return None


def _leaf(element: Element, reduction: int, indices: bool = False, omits: bool = False, power: float = 0) -> Variant:
    whole_power = int(power) if power in WHOLE_POWERS else 1 if power == math.inf else 0
    return Variant.of(
        reduce_window, element, reduction=reduction, gives_indices=indices, omits=omits, whole_power=whole_power
    )


def _band(pool: Pooling, chunk: int) -> tuple[int, int]:
    """Whole rows if they fit."""
    rows, columns = pool.geometry.height.out, pool.geometry.width.out
    while (
        math.prod(cells_under(pool, (rows, columns))) * chunk * pool.work.itemsize > _STRIP_BYTES and rows * columns > 1
    ):
        rows, columns = (ceil_div(rows, 2), columns) if rows > 2 or columns == 1 else (rows, ceil_div(columns, 2))
    return rows, columns


def _cycles(pool: Pooling, band: tuple[int, int], chunk: int) -> float:
    geometry, element, reduction = pool.geometry, Element.of(pool.work), _reduction(pool)
    vectors, widening = ceil_div(geometry.channels, element.lanes), max(1, FLOAT64.itemsize // pool.work.itemsize)
    per_cell, per_window = {FLOAT_MEAN: (7, 30), NORM: (14, 90), INTEGER_MEAN: (6, 80)}.get(reduction, (4, 8))
    reducing = vectors * cost.operations(
        (per_cell * window_cells(pool) + per_window) * (widening if reduction >= FLOAT_MEAN else 2)
    )
    reducing += 60 * ceil_div(geometry.channels, chunk) + 2 * geometry.channels * pool.reduction.indices
    (planes, rows, columns), lines = cells_under(pool, band), geometry.bands(*band) * vectors
    carry = (
        cost.transposes
        if geometry.planar
        else lambda count, _, length, element: cost.runs(count * length, 1, element) / 2
    )
    carrying = carry(lines * planes * rows, element.lanes, columns, element) + carry(
        lines, element.lanes, math.prod(band), element
    )
    return geometry.out_pixels * reducing + carrying


def plan(pool: Pooling) -> KernelPlan:
    if _reduction(pool) == INTEGER_MEAN:
        pool = pool._replace(work=_integer_work(pool.work))
    geometry, element, reduction = pool.geometry, Element.of(pool.work), pool.reduction
    chunk = element.lanes * even_share(
        ceil_div(geometry.channels, element.lanes), 1 if geometry.planar else _MOST_VECTORS
    )
    band = _band(pool, chunk)
    cycles, (planes, rows, columns) = _cycles(pool, band, chunk), cells_under(pool, band)

    def build(builder: Builder) -> None:
        strides, (_, height, width) = Steps(rows * columns * chunk, columns * chunk, chunk), geometry.axes
        strip = Scratch(planes * strides.plane, zeroed=geometry.channels % chunk > 0)
        gaps = [axis.dilation if axis.kernel > 1 else 1 for axis in geometry.axes]
        job = Windows(
            **vars(pool_job(pool, band, chunk, strip, Scratch(math.prod(band) * chunk))),
            strip_strides=strides,
            steps=Steps(strides.plane, gaps[1] * strides.row, gaps[2] * chunk),
            index_steps=Steps(gaps[0] * height.size * width.size, gaps[1] * width.size, gaps[2]),
            band_cells=Scratch(3 * band[1]),
            found=Scratch(chunk),
            reduce_window=_leaf(element, _reduction(pool), reduction.indices, reduction.omit_nan, reduction.power),
        )
        builder.task(pool_windows, job, geometry.bands(*band) * ceil_div(geometry.channels, chunk), cycles)

    return KernelPlan(pool_windows, cycles, build)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    own, is_float = Element.of(work_type(dtype)), dtype.kind == "f"
    sums, norms = (own, own) if is_float else (Element.of(_integer_work(dtype)), Element.of(FLOAT64))
    yield from (Variant.of(pool_windows, element) for element in (own, sums, norms))
    for omits in (False, True)[: 1 + is_float]:
        yield from (_leaf(own, each, indices, omits) for each in (LARGEST, SMALLEST) for indices in (False, True))
        yield _leaf(sums, FLOAT_MEAN if is_float else INTEGER_MEAN, omits=omits)
        yield from (_leaf(norms, NORM, omits=omits, power=power) for power in (0, *WHOLE_POWERS))
