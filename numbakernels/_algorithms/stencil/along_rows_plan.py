"""Plans `along_rows`, the stencil that gathers planes and has adjacent pixels in the lanes."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._microkernels.stencil import NEIGHBOURS
from ..._operations.geometry import ceil_div, even_share, extent, fitted, round_up, skewed
from ..._runtime.program import Builder, Scratch
from ..._runtime.sizes import pinned, representative
from ..._runtime.tables import offsets
from ..._runtime.view import View
from .. import cost
from ..machine import rates
from ..offer import Offer
from .along_rows import AlongRows, along_rows, halo, phases, reduce_plane
from .reducing import TERMS_PER_ITEM, WIDEST_BAND, Reducing, inner_loops, rows_that_fit

_STRIP_BYTES = 24 << 10


def _line_offsets(stencil: Reducing, plane: int, chunk: int) -> np.ndarray:
    """Where each column of the window starts in the strip, and then where in OIHW weights."""
    depth, height, width = stencil.geometry.axes
    across, phase = np.divmod(offsets((width.kernel, width.dilation)), width.stride)
    planes = offsets((stencil.group_channels, plane), (depth.kernel, phases(width) * chunk * plane))
    weights = offsets((planes.size, height.kernel * width.kernel), (width.kernel, 1))
    return np.concatenate([np.add.outer(planes, phase * chunk * plane + across).ravel(), weights])


class _Strip(NamedTuple):
    """The sizes of the strip for the representative shape, whose band is the largest of its class."""

    band: tuple[int, int]
    row: int
    plane: int
    chunk: int  # input channels in an item
    copies: int  # of each plane: for the kernel's planes, and for the phases of the stride
    size: int


def _strip(stencil: Reducing) -> _Strip:
    stencil, element, lanes = representative(stencil), stencil.element, stencil.element.lanes
    depth, height, width = stencil.geometry.axes
    pixels = max(NEIGHBOURS * lanes, TERMS_PER_ITEM // (stencil.terms * stencil.multiplier))
    widest = min(WIDEST_BAND, pixels // min(NEIGHBOURS, height.out))
    columns = round_up(even_share(width.out, widest), lanes) if width.out > widest else width.out
    copies, row = depth.kernel * phases(width), skewed(columns + halo(width), lanes)
    budget = _STRIP_BYTES // element.stored.itemsize // (copies * stencil.group_channels)
    band = min(round_up(rows_that_fit(stencil, budget // row, pixels // columns), NEIGHBOURS), height.out), columns
    plane = extent(height, band[0]) * row
    chunk = stencil.group_channels * even_share(stencil.geometry.channels // stencil.group_channels, budget // plane)
    return _Strip(band, row, plane, chunk, copies, copies * chunk * plane + lanes)


def declines(stencil: Reducing) -> str | None:
    return cost.beyond_scratch(_strip(stencil).size * stencil.element.stored.itemsize)


def _lines(stencil: Reducing) -> int:
    return stencil.group_channels * stencil.geometry.depth.kernel * stencil.geometry.width.kernel


def choose(stencil: Reducing) -> Offer:
    geometry, element, strip = stencil.geometry, stencil.element, _strip(stencil)
    (_, height, width), (rows, columns), bands = geometry.axes, strip.band, geometry.bands(*strip.band)
    vectors = geometry.out_pixels / columns * geometry.out_channels * ceil_div(columns, element.lanes)
    per_line = height.kernel * (1.2 if stencil.known(height) else 2) + 1.2  # each first finds its cells and weights
    cycles = rates().stencil * (vectors * (_lines(stencil) * per_line + 5))
    runs = bands * geometry.channels * strip.copies * extent(height, rows)
    cycles += cost.strided_runs(runs, columns + halo(width), width.stride, element)
    cycles += bands * geometry.out_channels * (40 + 30 * ceil_div(rows, NEIGHBOURS))
    return Offer(along_rows, cycles + bands * ceil_div(geometry.channels, strip.chunk) * (100 + 60 * strip.copies))


def bind(builder: Builder, stencil: Reducing, weights: View | None, cycles: float) -> None:
    pinned([(axis.kernel, axis.stride) for axis in stencil.geometry.axes])  # these vary in an adaptive pool
    geometry, lanes, strip, height = stencil.geometry, stencil.element.lanes, _strip(stencil), stencil.geometry.height
    band = fitted(height.out, strip.band[0], NEIGHBOURS), fitted(geometry.width.out, strip.band[1], lanes)
    window, takes_whole_planes = stencil.window(band), strip.band[0] >= representative(height.out)
    next_chunk, next_band = strip.chunk * window.source.channel, extent(height, band[0]) * window.source.row
    shared = stencil.job(
        window,
        weights,
        Scratch(strip.size, zeroed=True),
        chunk=strip.chunk,
        lines=_lines(stencil),
        offsets=_line_offsets(stencil, strip.plane, strip.chunk),
        strip_row=strip.row,
        area=stencil.area,
        source_lead=next_chunk if takes_whole_planes else next_band,
        result_lead=NEIGHBOURS * (window.result.row if strip.band[0] > 1 else lanes),
    )
    job = AlongRows(
        **vars(shared),
        group_channels=stencil.group_channels,
        strip_plane=strip.plane,
        sums=Scratch(band[0] * band[1] if window.writer.converter else 0),
        reduce_plane=stencil.inner_loop(reduce_plane, height),
    )
    items = geometry.bands(*band) * ceil_div(geometry.channels, strip.chunk)
    builder.task(along_rows, job, items, stencil.with_streaming(cycles))


def variants(element: Element, reduction: int) -> Iterator[Variant]:
    yield Variant.of(along_rows, element)
    yield from inner_loops(reduce_plane, element, reduction)
