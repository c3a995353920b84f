"""Sizes and costs of `along_rows`."""

import numpy as np

from ..._microkernels.stencil import NEIGHBOURS
from ..._operations.geometry import ceil_div, even_share, extent, round_up, skewed
from ..._runtime.program import Builder, Scratch
from ..._runtime.view import View
from .. import cost
from ..window import lattice
from .along_rows import AlongRows, along_rows, halo, phases, reduce_plane
from .reducing import TERMS_PER_ITEM, WIDEST_BAND, Reducing, StencilPlan, rows_that_fit

_STRIP_BYTES = 24 << 10


def _line_offsets(stencil: Reducing, plane: int, chunk: int) -> np.ndarray:
    """Where each column of the window starts in the strip, and then where in OIHW weights."""
    depth, height, width = stencil.geometry.axes
    across, phase = np.divmod(lattice((width.kernel, width.dilation)), width.stride)
    planes = lattice((stencil.group_channels, plane), (depth.kernel, phases(width) * chunk * plane))
    weights = lattice((planes.size, height.kernel * width.kernel), (width.kernel, 1))
    return np.concatenate([np.add.outer(planes, phase * chunk * plane + across).ravel(), weights])


def plan_along_rows(stencil: Reducing) -> StencilPlan:
    geometry, element, lanes = stencil.geometry, stencil.element, stencil.element.lanes
    depth, height, width = geometry.axes
    pixels = max(NEIGHBOURS * lanes, TERMS_PER_ITEM // (stencil.terms * stencil.multiplier))
    widest = min(WIDEST_BAND, pixels // min(NEIGHBOURS, height.out))
    columns = round_up(even_share(width.out, widest), lanes) if width.out > widest else width.out
    copies, row = depth.kernel * phases(width), skewed(columns + halo(width), lanes)
    budget = _STRIP_BYTES // element.stored.itemsize // (copies * stencil.group_channels)
    band = min(round_up(rows_that_fit(stencil, budget // row, pixels // columns), NEIGHBOURS), height.out), columns
    rows, known = extent(height, band[0]), stencil.known(height)
    plane = rows * row
    chunk = stencil.group_channels * even_share(geometry.channels // stencil.group_channels, budget // plane)
    strip, bands = Scratch(copies * chunk * plane + lanes, zeroed=True), geometry.bands(*band)
    items, lines = bands * ceil_div(geometry.channels, chunk), stencil.group_channels * depth.kernel * width.kernel

    vectors = geometry.out_pixels / columns * geometry.out_channels * ceil_div(columns, lanes)
    per_line = height.kernel * (1.2 if known else 2) + 1.2  # each starts by finding its cells and weights
    cycles = cost.operations(vectors * (lines * per_line + 5))
    cycles += cost.strided_runs(bands * geometry.channels * copies * rows, columns + halo(width), width.stride, element)
    cycles += bands * geometry.out_channels * (40 + 30 * ceil_div(band[0], NEIGHBOURS)) + items * (100 + 60 * copies)

    def build(builder: Builder, weights: View | None) -> None:
        window = stencil.window(band)
        job = AlongRows(
            **vars(stencil.job(window, weights, strip)),
            chunk=chunk,
            lines=lines,
            offsets=_line_offsets(stencil, plane, chunk),
            strip_row=row,
            neighbours_in_pairs=0,
            area=stencil.area,
            source_lead=rows * window.source.row if band[0] < height.out else chunk * window.source.channel,
            result_lead=NEIGHBOURS * (window.result.row if band[0] > 1 else lanes),
            group_channels=stencil.group_channels,
            strip_plane=plane,
            sums=Scratch(band[0] * columns if window.writer.converter else 0),
            reduce_plane=stencil.inner_loop(reduce_plane, height),
        )
        builder.task(along_rows, job, items, stencil.with_streaming(cycles))

    return StencilPlan(along_rows, cycles, strip.elements * element.stored.itemsize, build)
