"""The plan of `pool_windows`, which takes what the stencils do not: indices, norms, omitted NaN, uneven windows."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.dtypes import FLOAT32, FLOAT64, INT64, work_type
from ...._operations.geometry import ceil_div, even_share, round_up, without_short_rest
from ...._operations.options import Options
from ...._operations.pooling import Pooling, Reduction
from ...._operations.reductions import MEAN, NORM
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import representative
from ... import cost
from ...offer import Offer
from ...window import is_native, strides_of
from ..float16 import HALF_FLOATS, element_of, has_kernels_for_halves
from ..general.plan import cells_under, pool_job, window_cells, with_streaming
from ..reshaping import as_one_image
from .kernel import Steps, Windows, pool_windows, reduce_window
from .reductions import MOST_CELLS, MOST_FLOAT32_CELLS, MOST_VECTORS, WHOLE_POWERS, is_plain_sum

_LEAST_POWER, _MOST_POWER = 1 / 16, 16  # beyond these, float64's range could cost digits
_STRIP_BYTES = 96 << 10
_MOST_STREAMS, _HOPPING_RATE = 32, 24  # the last in bytes a cycle


def _integer_work(dtype: np.dtype) -> np.dtype:
    return dtype if dtype.itemsize == 8 else INT64


def _is_short_mean(pool: Pooling) -> bool:
    is_plain_mean = pool.reduction.number == MEAN and not pool.reduction.omit_nan
    return is_plain_mean and pool.work == FLOAT32 and math.prod(cells_under(pool, (1, 1))) <= MOST_FLOAT32_CELLS


def _is_integer_mean(pool: Pooling) -> bool:
    return pool.reduction.number == MEAN and pool.work.kind != "f"


def empty_window_fault(pool: Pooling) -> str | None:
    reason = "needs an input cell in every window, but a window lies entirely outside the input"
    return reason if pool.has_empty_window else None


def declines(pool: Pooling, options: Options) -> str | None:
    if fault := empty_window_fault(pool):
        return fault
    power, window = pool.reduction.power, cells_under(pool, (1, 1))
    if (cells := max(math.prod(window), pool.geometry.taps)) > MOST_CELLS:
        return f"takes windows that span at most {MOST_CELLS} cells here, got {cells}"
    if pool.reduction.indices and window[0] * pool.geometry.height.size * pool.geometry.width.size > 2**31:
        return "gives indices for at most 2**31 cells in the planes under a window"
    if _is_integer_mean(pool) and pool.reduction.divisor:
        return "cannot saturate an integer average under divisor_override"
    if 0 < power < _LEAST_POWER or _MOST_POWER < power < math.inf:
        return f"needs a norm_type from {_LEAST_POWER} to {_MOST_POWER} or an infinite one, got {power}"
    return None


def _whole_power(power: float) -> int:
    return int(power) if power in WHOLE_POWERS else 0


def _leaf(element: Element, reduction: Reduction, is_short: bool = False) -> Variant:
    return Variant.of(
        reduce_window,
        element,
        reduction=reduction.number,
        is_short=is_short,
        gives_indices=reduction.indices,
        omits=reduction.omit_nan,
        whole_power=_whole_power(reduction.power),
    )


def _band(pool: Pooling, chunk: int) -> tuple[int, int]:
    """The largest band whose strip fits `_STRIP_BYTES`. It has whole rows if they fit."""
    rows, columns, cell_bytes = pool.geometry.height.out, pool.geometry.width.out, chunk * pool.work.itemsize
    while math.prod(cells_under(pool, (rows, columns))) * cell_bytes > _STRIP_BYTES and rows * columns > 1:
        rows, columns = (ceil_div(rows, 2), columns) if rows > 2 or columns == 1 else (rows, ceil_div(columns, 2))
    return rows, columns


def _is_in_place(pool: Pooling) -> bool:
    geometry, indices = pool.geometry, pool.indices
    return (
        not geometry.planar
        and geometry.channels >= Element.of(pool.work).lanes
        and all(is_native(view, element_of(pool).stored, planar=False) for view in (pool.x, pool.y))
        and (indices is None or is_native(indices, INT64, planar=False))
    )


def _operations(pool: Pooling) -> float:
    """The vector operations for one vector of channels of one window."""
    kind, widening = pool.reduction.number, max(1, FLOAT64.itemsize // pool.work.itemsize)
    if pool.reduction.is_extreme:
        return 4 * window_cells(pool) + 8
    if _is_short_mean(pool):
        return 1.2 * window_cells(pool) + 8
    if _is_integer_mean(pool):
        return 6 * window_cells(pool) + 80
    if is_plain_sum(kind, pool.work, pool.reduction.omit_nan, _whole_power(pool.reduction.power)):
        return widening * (2 * window_cells(pool) + 20)
    per_cell, per_window = (14, 90) if kind == NORM else (7, 30)
    return widening * (per_cell * window_cells(pool) + per_window)


def _hopping_cycles(pool: Pooling) -> float:
    """The cost of missed prefetches. Each page under a window is a stream, and the hardware follows only so many."""
    geometry, cells = pool.geometry, window_cells(pool)
    pixel_bytes = geometry.channels * pool.x.dtype.itemsize
    has_many_streams = cells * min(pixel_bytes, cost.PAGE_BYTES) > _MOST_STREAMS * cost.PAGE_BYTES
    return has_many_streams * geometry.out_pixels * cells * pixel_bytes / _HOPPING_RATE


def _carrying_cycles(pool: Pooling, band: tuple[int, int]) -> float:
    """The cycles of gathering the strips and of scattering the results."""
    geometry, element = pool.geometry, Element.of(pool.work)
    planes, rows, columns = cells_under(pool, band)
    strips = geometry.bands(*band) * ceil_div(geometry.channels, element.lanes)
    indices = 2 * geometry.out_pixels * geometry.channels * pool.reduction.indices
    if not geometry.planar:
        return indices + cost.runs(strips * (planes * rows * columns + math.prod(band)), 1, element) / 2
    gathering = cost.transposes(strips * planes * rows, element.lanes, columns, element)
    return indices + gathering + cost.transposes(strips, element.lanes, math.prod(band), element)


def _cut_in_place(pool: Pooling, share: float) -> tuple[tuple[int, int], int]:
    """The band and the channels of an item. Channels are split only if the pixels are too few for the workers."""
    geometry, pixels, step = pool.geometry, share * pool.geometry.out_pixels, MOST_VECTORS * Element.of(pool.work).lanes
    chunk = min(geometry.channels, round_up(math.ceil(pixels * geometry.channels), step))
    return geometry.run_band(max(1, int(pixels))), without_short_rest(geometry.channels, chunk, step)


def _prepared(pool: Pooling) -> Pooling:
    pool = as_one_image(pool)
    return pool._replace(work=_integer_work(pool.work)) if _is_integer_mean(pool) else pool


def _chunk(pool: Pooling) -> int:
    geometry, lanes = pool.geometry, Element.of(pool.work).lanes
    if _is_in_place(pool):
        return geometry.channels
    return lanes if geometry.planar else lanes * even_share(ceil_div(geometry.channels, lanes), MOST_VECTORS)


def bind(builder: Builder, pool: Pooling, offer: Offer) -> None:
    pool, cycles = _prepared(pool), with_streaming(pool, offer.cycles)
    geometry, reduction, in_place, chunk = pool.geometry, pool.reduction, _is_in_place(pool), _chunk(pool)
    band = geometry.fitted_band(_band(representative(pool), chunk))
    element, (planes, rows, columns) = element_of(pool), cells_under(pool, band)
    gaps, (_, height, width) = [axis.dilation if axis.kernel > 1 else 1 for axis in geometry.axes], geometry.axes
    strides = Steps(rows * columns * chunk, columns * chunk, chunk)
    strip = Scratch(planes * strides.plane, zeroed=geometry.channels % chunk > 0)
    results = Scratch(math.prod(band) * chunk)
    if in_place:
        source, strip, results = strides_of(pool.x, planar=False), Scratch(0), Scratch(0)
        strides = Steps(gaps[0] * source.plane, source.row, source.column)
        band, chunk = _cut_in_place(representative(pool), cost.share_of_item(cycles, builder.workers))
        band = geometry.fitted_band(band)
    job = Windows(
        **vars(pool_job(pool, element, band, chunk, strip, results)),
        in_place=in_place,
        strip_strides=strides,
        steps=Steps(strides.plane, gaps[1] * strides.row, gaps[2] * strides.column),
        index_steps=Steps(gaps[0] * height.size * width.size, gaps[1] * width.size, gaps[2]),
        band_cells=Scratch(3 * band[1]),
        found=Scratch(0 if in_place else chunk),
        reduce_window=_leaf(element, reduction, _is_short_mean(pool)),
    )
    builder.task(pool_windows, job, geometry.bands(*band) * ceil_div(geometry.channels, chunk), cycles)


def choose(pool: Pooling, options: Options) -> list[Offer]:
    pool = _prepared(pool)
    geometry, chunk = pool.geometry, _chunk(pool)
    arithmetic = cost.operations(ceil_div(geometry.channels, Element.of(pool.work).lanes) * _operations(pool))
    cycles = geometry.out_pixels * (arithmetic + 60 * ceil_div(geometry.channels, chunk))
    cycles += _hopping_cycles(pool) if _is_in_place(pool) else _carrying_cycles(pool, _band(pool, chunk))
    return [Offer(pool_windows, cycles)]


def _variants(own: Element) -> Iterator[Variant]:
    is_float = own.work.kind == "f"
    sums, norms = (own, own) if is_float else (Element.of(_integer_work(own.work)), Element.of(FLOAT64))
    yield from (Variant.of(pool_windows, element) for element in (own, sums, norms))
    for omits in (False, True)[: 1 + is_float]:
        for kind, indices in itertools.product(("max", "min"), (False, True)):
            yield _leaf(own, Reduction(kind, omit_nan=omits, indices=indices))
        yield _leaf(sums, Reduction("avg", omit_nan=omits))
        yield from (_leaf(norms, Reduction("lp", power, omit_nan=omits)) for power in (0, *WHOLE_POWERS))
    if own.work == FLOAT32:
        yield _leaf(own, Reduction("avg"), is_short=True)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    yield from _variants(Element.of(work_type(dtype)))
    if has_kernels_for_halves(dtype):
        yield from _variants(HALF_FLOATS)
