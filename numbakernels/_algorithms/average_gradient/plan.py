"""The gradient of an average has one way to run."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._microkernels.summation import block_terms
from ..._operations.dtypes import FLOAT64, work_type
from ..._operations.geometry import Axis, Geometry, ceil_div, even_share, round_up
from ..._operations.options import Options
from ..._operations.pool_gradients import AverageGradient
from ..._runtime.program import Builder, Scratch
from ..algorithm import KernelPlan
from ..window import window_job
from .covers import Coverage, adaptive_coverage, sliding_coverage
from .kernel import Cover, Sharing, share_averages

_RUN_ELEMENTS, _ITEM_ELEMENTS = 8192, 65536
_MOST_PLANES, _MOST_CHANNELS = 64, 1024  # in an item
_MOST_PICKS = 32  # for each cell of a row
_NARROW_VECTORS = 4


def declines(gradient: AverageGradient, options: Options) -> str | None:
    return None


def _coverages(gradient: AverageGradient) -> list[Coverage]:
    reduction, axes = gradient.reduction, gradient.geometry.axes
    found = [adaptive_coverage(a) if gradient.adaptive else sliding_coverage(a, reduction.count_padding) for a in axes]
    if not reduction.divisor:
        return found
    divisors = reduction.divisor, 1, 1
    return [each._replace(divisors=np.full_like(each.divisors, n)) for each, n in zip(found, divisors, strict=True)]


def _cover(coverage: Coverage, work: np.dtype) -> Cover:
    """A window that counts no cell covers none."""
    divisors = np.where(coverage.divisors, coverage.divisors, 1)
    return Cover(coverage.first, coverage.counts, coverage.step, (1 / divisors).astype(work))


def _lines(width: Coverage, columns: int) -> np.ndarray:
    """For each band of so many columns, its first window and their number."""
    starts = np.arange(0, len(width.low), columns)
    first, last = width.low[starts], width.high[np.minimum(starts + columns, len(width.low)) - 1]
    return np.stack([first, np.maximum(last - first + 1, 0)], 1)


def _build(gradient: AverageGradient, cycles: float, builder: Builder) -> None:
    pool, (depth, height, width) = gradient.geometry, _coverages(gradient)
    planes, rows, terms = (max(1, int(each.counts.max())) for each in (depth, height, width))
    work = work_type(gradient.y.dtype)
    element = Element.of(work if planes * rows + terms <= block_terms(work) else FLOAT64)
    is_narrow = pool.width.size < _NARROW_VECTORS * element.lanes and pool.channels >= element.lanes
    by_pixels = pool.planar and terms <= _MOST_PICKS and not is_narrow
    channels = even_share(pool.channels, _MOST_PLANES if pool.planar else _MOST_CHANNELS)
    chunk = 1 if by_pixels else round_up(channels, element.lanes)
    columns = even_share(pool.width.size, _RUN_ELEMENTS // chunk)
    band = even_share(pool.height.size, _ITEM_ELEMENTS // (columns * chunk)), columns
    lines, axes = _lines(width, columns), tuple(Axis(axis.out, axis.size) for axis in pool.axes)
    along = _cover(width, element.work)._replace(first=width.first - lines[np.arange(pool.width.size) // columns, 0])
    geometry, numbers = (
        Geometry.of(pool.images, pool.channels, pool.channels, pool.planar, axes),
        np.arange(terms)[:, None],
    )
    run = Scratch(max(int(lines[:, 1].max()), columns) * chunk + 2 * element.lanes, zeroed=True)
    job = Sharing(
        **vars(window_job(element, geometry, band, gradient.x, gradient.y)),
        planes=_cover(depth, element.work),
        rows=_cover(height, element.work),
        columns=along,
        lines=lines,
        picks=np.where(numbers < along.count, along.first + numbers * along.step, -1) if by_pixels else None,
        terms=terms,
        chunk=chunk,
        gathered=run,
        line=run,
        sums=run,
    )
    builder.task(share_averages, job, geometry.bands(*band) * ceil_div(pool.channels, chunk), cycles)


def plans(gradient: AverageGradient, options: Options) -> list[KernelPlan]:
    cycles = float(gradient.y.size + gradient.x.size * sum(axis.kernel for axis in gradient.geometry.axes) / 4)
    return [KernelPlan(share_averages, cycles, partial(_build, gradient, cycles))]


def variants(dtype: np.dtype) -> Iterator[Variant]:
    if dtype.kind == "f":
        yield from (Variant.of(share_averages, Element.of(work)) for work in {work_type(dtype), FLOAT64})
