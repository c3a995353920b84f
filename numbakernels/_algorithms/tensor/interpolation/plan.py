"""Plans interpolation, and lists the input cells and the weights of each output."""

from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.dtypes import FLOAT64, work_type
from ...._operations.geometry import ceil_div, even_share
from ...._operations.interpolation import Interpolation, Tables
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import pinned
from ... import cost
from ...machine import rates
from ...offer import Offer
from ...window import window_job
from .kernel import MOST_HELD, Resampling, Taps, resample

_LINE_ELEMENTS, _MOST_CHANNELS = 2048, 512
_WINDOW_ELEMENTS = 1 << 14  # under one output pixel, in a row
_LEAST_ROWS = 8  # in a band, whose first lines the band before has made too
_LONGEST_SUM = 512  # A longer one takes float64, to stay within the error bound.


def _in_pairs(cells: np.ndarray, weights: np.ndarray) -> Tables:
    if len(cells) == 1 or len(cells) % 2 == 0:
        return cells, weights
    return np.vstack([cells, cells[-1]]), np.vstack([weights, np.zeros_like(weights[-1])])


def _taps(tables: Tables, element: Element) -> Taps:
    cells, weights = tables
    return Taps(len(cells), cells.ravel(), np.append(weights, np.zeros(element.lanes)).astype(element.work))


def choose(operation: Interpolation, options: Options) -> list[Offer]:
    """The estimate is for two taps at most."""
    geometry, cells, element = operation.geometry, operation.y.size, Element.of(work_type(operation.result.dtype))
    size, rows = (operation.x.size + cells) * element.work.itemsize, cells / geometry.width.out
    picking = (1 + operation.blends) * (cells + 100 * rows if geometry.planar else 4 * geometry.out_pixels)
    cycles = picking + 3 * rates().copy * cells / element.lanes + cost.streaming(size, size)
    return [Offer(resample, cycles)]


def bind(builder: Builder, operation: Interpolation, offer: Offer) -> None:
    """NumPy works out the taps, so each shape is planned anew."""
    operation = pinned(operation)
    geometry, (depth, height, width) = operation.geometry, operation.geometry.axes
    pairs = zip([None, None, *operation.samplings][-3:], geometry.axes, strict=True)
    tables = [each.taps(axis.size) if each else (np.zeros((1, 1), np.int64), np.ones((1, 1))) for each, axis in pairs]
    tables[2] = _in_pairs(*tables[2])
    deep, down, across = (len(cells) for cells, _ in tables)
    element = Element.of(FLOAT64 if max(deep * down, across) > _LONGEST_SUM else work_type(operation.result.dtype))
    cycles = offer.cycles * max((deep * down + across) / 4, 1)
    blends_first = depth.out * height.out < depth.size * height.size
    abreast = 1 if geometry.planar else even_share(geometry.channels, min(_MOST_CHANNELS, _WINDOW_ELEMENTS // across))
    columns = even_share(width.out, _LINE_ELEMENTS // abreast // ceil_div(width.size, width.out))
    lines = int(cost.share_of_item(cycles, builder.workers) * geometry.bands(1, columns) * geometry.channels / abreast)
    rows = even_share(height.out, max(lines, _LEAST_ROWS))
    chunk = even_share(geometry.channels, lines // height.out) if geometry.planar else abreast
    starts, cells = np.arange(0, width.out, columns), tables[2][0]
    longest = max(int((cells[-1, np.minimum(starts + columns, width.out) - 1] - cells[0, starts]).max()) + 1, columns)
    line_step = (ceil_div((longest if blends_first else columns) * abreast, element.lanes) + 1) * element.lanes
    held_rows = down if down <= 2 else MOST_HELD
    job = Resampling(
        **vars(window_job(element, geometry, (rows, columns), operation.x, operation.y)),
        plane_taps=_taps(tables[0], element),
        row_taps=_taps(tables[1], element),
        column_taps=_taps(tables[2], element),
        blends_first=blends_first,
        chunk=chunk,
        strip=Scratch(longest * abreast + element.lanes, zeroed=True),
        picked=Scratch(2 * line_step * geometry.planar, zeroed=True),
        blend=Scratch(line_step, zeroed=True),
        lines=Scratch(min(deep, MOST_HELD) * held_rows * line_step, zeroed=True),
        line_step=line_step,
        held_rows=held_rows,
        held=Scratch(MOST_HELD * held_rows),
    )
    builder.task(resample, job, geometry.bands(rows, columns) * ceil_div(geometry.channels, chunk), cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    yield from (Variant.of(resample, Element.of(work)) for work in (work_type(dtype), FLOAT64))
