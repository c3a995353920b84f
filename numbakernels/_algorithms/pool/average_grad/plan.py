"""Plans the gradient of average pooling."""

from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._microkernels.summation import block_terms
from ...._operations.dtypes import FLOAT64, work_type
from ...._operations.geometry import Axis, Geometry, ceil_div, even_share, round_up
from ...._operations.options import Options
from ...._operations.pool_gradients import AverageGradient
from ...._runtime.program import Builder, Scratch
from ...offer import Offer
from ...window import window_job
from .covers import Windows
from .kernel import Sharing, share_averages

_RUN_ELEMENTS, _ITEM_ELEMENTS = 8192, 65536
_MOST_PLANES, _MOST_CHANNELS = 64, 1024  # in an item
_MOST_PICKS = 32  # for each cell of a row


def _chunk(pool: Geometry, terms: int, lanes: int) -> int:
    """The channels in an item. Whole vectors are faster even for planes. It is 1 if pixels fill the lanes instead."""
    if pool.planar and pool.channels < lanes and terms <= _MOST_PICKS:
        return 1
    return round_up(even_share(pool.channels, _MOST_PLANES if pool.planar else _MOST_CHANNELS), lanes)


def bind(builder: Builder, gradient: AverageGradient, offer: Offer) -> None:
    pool, work = gradient.geometry, work_type(gradient.y.dtype)
    axes = [Windows.of(axis, gradient.adaptive, gradient.reduction.count_padding) for axis in pool.axes]
    planes, rows, terms = (ceil_div(windows.most_over(1), windows.step) for windows in axes)
    element = Element.of(work if planes * rows + terms <= block_terms(work) else FLOAT64)
    chunk = _chunk(pool, terms, element.lanes)
    columns = even_share(pool.width.size, _RUN_ELEMENTS // chunk)
    band = even_share(pool.height.size, _ITEM_ELEMENTS // (columns * chunk)), columns
    swapped = tuple(Axis(axis.out, axis.size) for axis in pool.axes)
    geometry = Geometry.of(pool.images, pool.channels, pool.channels, pool.planar, swapped)
    items, picked = geometry.bands(*band) * ceil_div(pool.channels, chunk), terms if chunk == 1 else 0
    pixels, slack = max(axes[-1].most_over(columns), columns), 2 * element.lanes
    job = Sharing(
        **vars(window_job(element, geometry, band, gradient.x, gradient.y)),
        planes=axes[0],
        rows=axes[1],
        columns=axes[2],
        divisor=gradient.reduction.divisor,
        chunk=chunk,
        items_per_band=items // ceil_div(pool.width.size, columns),
        firsts=Scratch(columns),
        counts=Scratch(columns),
        picks=Scratch(picked * columns),
        terms=picked,
        divisors=Scratch(pixels + slack, zeroed=True),
        gathered=Scratch(pixels * chunk + slack, zeroed=True),
        line=Scratch(pixels * chunk + slack),
        sums=Scratch(columns * chunk),
    )
    builder.task(share_averages, job, items, offer.cycles)


def choose(gradient: AverageGradient, options: Options) -> list[Offer]:
    cycles = float(gradient.y.size + gradient.x.size * sum(axis.kernel for axis in gradient.geometry.axes) / 4)
    return [Offer(share_averages, cycles)]


def variants(dtype: np.dtype) -> Iterator[Variant]:
    if dtype.kind == "f":
        yield from (Variant.of(share_averages, Element.of(work)) for work in {work_type(dtype), FLOAT64})
