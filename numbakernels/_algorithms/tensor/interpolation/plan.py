"""Plans interpolation, and lists the input cells and the weights of each output."""

from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.dtypes import work_type
from ...._operations.geometry import Axis, ceil_div, even_share
from ...._operations.interpolation import Interpolation, Sampling
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import pinned
from ... import cost
from ...machine import rates
from ...offer import Offer
from ...window import window_job
from .kernel import LINES, Resampling, Taps, resample

_LINE_ELEMENTS, _MOST_CHANNELS = 2048, 512
_LEAST_ROWS = 8  # in a band, whose first lines the band before has made too


def _taps(axis: Axis, sampling: Sampling | None, work: np.dtype) -> Taps:
    positions = np.zeros(1) if sampling is None else np.clip(sampling.positions(axis.size), 0, axis.size - 1)
    first = np.floor(positions)
    return Taps(first.astype(np.int64), np.ceil(positions).astype(np.int64), (positions - first).astype(work))


def choose(operation: Interpolation, options: Options) -> list[Offer]:
    geometry, cells, element = operation.geometry, operation.y.size, Element.of(work_type(operation.result.dtype))
    size, rows = (operation.x.size + cells) * element.work.itemsize, cells / geometry.width.out
    picking = (1 + operation.linear) * (cells + 100 * rows if geometry.planar else 4 * geometry.out_pixels)
    cycles = picking + 3 * rates().copy * cells / element.lanes + cost.streaming(size, size)
    return [Offer(resample, cycles)]


def bind(builder: Builder, operation: Interpolation, offer: Offer) -> None:
    """NumPy works out the taps, so each shape is planned anew."""
    operation, element, cycles = pinned(operation), Element.of(work_type(operation.result.dtype)), offer.cycles
    geometry, (_, height, width) = operation.geometry, operation.geometry.axes
    samplings = [None, None, *operation.samplings][-3:]
    taps = [_taps(axis, sampling, element.work) for axis, sampling in zip(geometry.axes, samplings, strict=True)]
    abreast = 1 if geometry.planar else even_share(geometry.channels, _MOST_CHANNELS)
    columns = even_share(width.out, _LINE_ELEMENTS // abreast // ceil_div(width.size, width.out))
    lines = int(cost.share_of_item(cycles, builder.workers) * geometry.bands(1, columns) * geometry.channels / abreast)
    rows = even_share(height.out, max(lines, _LEAST_ROWS))
    chunk = even_share(geometry.channels, lines // height.out) if geometry.planar else abreast
    starts = np.arange(0, width.out, columns)
    span = int((taps[2].second[np.minimum(starts + columns, width.out) - 1] - taps[2].first[starts]).max()) + 1
    line_step = (ceil_div(columns * abreast, element.lanes) + 1) * element.lanes
    job = Resampling(
        **vars(window_job(element, geometry, (rows, columns), operation.x, operation.y)),
        linear=operation.linear,
        plane_taps=taps[0],
        row_taps=taps[1],
        column_taps=taps[2],
        chunk=chunk,
        strip=Scratch(span * abreast + element.lanes, zeroed=True),
        lines=Scratch((LINES + 1) * line_step, zeroed=True),
        line_step=line_step,
        held=Scratch(LINES),
    )
    builder.task(resample, job, geometry.bands(rows, columns) * ceil_div(geometry.channels, chunk), cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    yield Variant.of(resample, Element.of(work_type(dtype)))
    if dtype.kind != "f":
        yield Variant.of(resample, Element.of(np.float64))
