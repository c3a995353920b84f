"""Bands long enough that the cells which they share count for little."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._operations.filters import LineFilter
from ..._operations.geometry import ceil_div, even_share, round_up
from ..._operations.options import Options
from ..._runtime.program import Builder, Scratch
from ..algorithm import KernelPlan
from ..footprint.plan import filter_variants
from ..window import window_job
from .kernel import Slide, slide

_STRIP_BYTES = 96 << 10


def declines(line: LineFilter, options: Options) -> str | None:
    return None


def _build(line: LineFilter, builder: Builder) -> None:
    geometry, element, window = line.geometry, Element.of(line.work), line.geometry.width
    columns = even_share(window.out, max(256 if geometry.planar else 32, 6 * window.kernel))
    if geometry.planar:
        band, chunk = (1, round_up(columns, element.lanes)), element.lanes
    else:
        affordable = _STRIP_BYTES // (columns * element.lanes * line.work.itemsize)
        band, chunk = (1, columns), even_share(ceil_div(geometry.channels, element.lanes), affordable) * element.lanes
    strip = Scratch((band[1] + window.kernel) * chunk)
    job = Slide(
        **vars(window_job(element, geometry, band, line.x, line.y, line.fill)),
        reduction=line.reduction,
        chunk=chunk,
        cells=strip._replace(zeroed=True),
        results=strip,
    )
    builder.task(slide, job, geometry.bands(*band) * ceil_div(geometry.channels, chunk), line.x.size)


def plans(line: LineFilter, options: Options) -> list[KernelPlan]:
    return [KernelPlan(slide, line.x.size, partial(_build, line))]


def variants(dtype: np.dtype) -> Iterator[Variant]:
    return filter_variants(slide, dtype)
