"""Sizes and costs of the two kernels that depthwise convolution and vector pooling share."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ..._kernels import across_channels as channel_kernels
from ..._kernels import along_rows as row_kernels
from ..._kernels.along_rows import halo, phases
from ..._kernels.window import ceil_div, extent
from ..._runtime.jit import entry_point
from ..._runtime.task import Task
from ..._simd.cpu import LINE_BYTES
from ..._simd.stencil import MEAN, RUN_VECTORS, WEIGHTED
from ..._simd.types import Element
from .. import cost
from ..geometry import Geometry, even_share, round_up
from .panels import lattice

# (width, stride) of the windows that get a loop of their own, in which neighbours share loads.
KNOWN_FILTERS = ((3, 1), (3, 2), (5, 1), (5, 2), (7, 1))
KNOWN_POOLS = ((2, 2), (3, 1), (3, 2))
_TABLE_ENTRIES = 1024
_WIDEST_BAND = 1024


class Stencil(NamedTuple):
    geometry: Geometry
    element: Element
    reduction: int
    fields: dict[str, Any]  # the padding's value, and the activation or the rule for divisors
    group_channels: int = 1

    @property
    def multiplier(self) -> int:
        return self.geometry.out_channels * self.group_channels // self.geometry.channels

    def task(
        self, kernel: Callable[..., int], items: int, scratch: int, cycles: float, band: tuple[int, int], **fields: Any
    ) -> Task:
        cells = self.geometry.taps * self.group_channels
        shared = {"count_padding": 0, "divisor": 0, "averages": self.reduction == MEAN, "cells": cells}
        fields = (
            self.geometry.fields(self.element.work, band, multiplier=self.multiplier, **fields) | shared | self.fields
        )
        return Task(kernel, self.element, items, scratch * self.element.stored.itemsize, cycles, **fields)

    def room(self, count: int, dtype: Any) -> int:
        """The stored elements, in whole cache lines, that hold `count` values of another type."""
        return round_up(count * np.dtype(dtype).itemsize, LINE_BYTES) // self.element.stored.itemsize


class Offer(NamedTuple):
    cycles: float
    scratch_bytes: int
    build: Callable[[], Task]


def _rows_that_fit(stencil: Stencil, input_rows: int) -> int:
    """Output rows in a band: a few at least, or the rows that bands share would dominate."""
    height = stencil.geometry.height
    least = min(2 * (extent(height, 1) - 1) // height.stride, 16)
    return even_share(height.out, max((input_rows - extent(height, 1)) // height.stride + 1, least))


def weight_pitch(geometry: Geometry, element: Element) -> int:
    return round_up(geometry.out_channels, element.lanes) + element.lanes


def across_channels(stencil: Stencil) -> Offer:
    geometry, element, lanes = stencil.geometry, stencil.element, stencil.element.lanes
    depth, height, width = geometry.axes
    in_place = not geometry.planar and stencil.multiplier == 1 and geometry.channels >= lanes
    columns = even_share(width.out, 256)
    table_columns = extent(width, columns)
    band = _rows_that_fit(stencil, (_TABLE_ENTRIES if in_place else _TABLE_ENTRIES // 3) // table_columns), columns
    table_rows = extent(height, band[0])
    entries, vectors = depth.kernel * table_rows * table_columns, ceil_div(geometry.out_channels, lanes)
    # A chunk's weights, and the pixels under one register tile, stay in the nearest cache.
    busy_vectors = depth.kernel * height.kernel * (2 * width.kernel + 8 * width.stride)
    chunk = lanes * (even_share(vectors, 4 * cost.L1_BYTES // (busy_vectors * LINE_BYTES)) if in_place else 1)
    known = (width.kernel, width.stride) if width.dilation == 1 else None
    known = known if known in (KNOWN_FILTERS if stencil.reduction == WEIGHTED else KNOWN_POOLS) else None
    divisors_at = stencil.room(entries, np.int64)
    strip_at = divisors_at + stencil.room(2 * columns, element.work)
    sums_at = strip_at + (geometry.channels if in_place else entries * chunk)
    scratch, bands = sums_at + band[0] * columns * chunk, geometry.bands(*band)

    per_vector = geometry.taps * (1.1 if known else 1.8) + 3
    cycles = cost.operations(geometry.out_pixels * vectors * per_vector) + bands * entries * 3
    cycles += geometry.out_pixels / columns * ceil_div(vectors * lanes, chunk) * 60
    if geometry.planar:
        cycles += cost.transposes(bands * vectors * depth.kernel * table_rows, lanes, table_columns, element)
        cycles += cost.transposes(bands * vectors, lanes, band[0] * columns, element)
    elif not in_place:
        cycles += cost.runs((bands * entries + geometry.out_pixels) * vectors, lanes, element) / 2
    cycles += bands * entries * geometry.out_channels * (stencil.multiplier > 1)

    def build() -> Task:
        known_width, known_stride = known or (0, 0)
        constants = {"reduction": stencil.reduction, "known_width": known_width, "known_stride": known_stride}
        return stencil.task(
            channel_kernels.across_channels,
            bands * ceil_div(geometry.out_channels, chunk),
            scratch,
            cycles,
            band,
            chunk=chunk,
            offsets=lattice(
                (depth.kernel, table_rows * table_columns), (height.kernel, height.dilation * table_columns)
            ),
            in_place=in_place,
            weight_pitch=weight_pitch(geometry, element),
            divisors_at=divisors_at,
            strip_at=strip_at,
            sums_at=sums_at,
            reduce_row=entry_point(channel_kernels.reduce_row, element, **constants),
        )

    return Offer(cycles, scratch * element.stored.itemsize, build)


def _phase_offsets(stencil: Stencil, row: int, plane: int, chunk: int) -> np.ndarray:
    """Where each cell of the window lies in the strip, in the order of OIHW."""
    depth, height, width = stencil.geometry.axes
    down, row_phase = np.divmod(lattice((height.kernel, height.dilation)), height.stride)
    across, column_phase = np.divmod(lattice((width.kernel, width.dilation)), width.stride)
    phase = chunk * plane
    cells = np.add.outer(row_phase * phases(width) * phase + down * row, column_phase * phase + across)
    planes = lattice((stencil.group_channels, plane), (depth.kernel, phases(height) * phases(width) * phase))
    return np.add.outer(planes, cells).ravel()


def along_rows(stencil: Stencil) -> Offer:
    geometry, element, lanes = stencil.geometry, stencil.element, stencil.element.lanes
    depth, height, width = geometry.axes
    copies, run = depth.kernel * phases(height) * phases(width), RUN_VECTORS * lanes
    columns = round_up(even_share(width.out, _WIDEST_BAND), lanes) if width.out > _WIDEST_BAND else width.out
    row, budget = (
        columns + halo(width),
        cost.L1_BYTES // 2 // element.stored.itemsize // (copies * stencil.group_channels),
    )
    band = _rows_that_fit(stencil, budget // row * height.stride), columns
    rows, groups = band[0] + halo(height), geometry.channels // stencil.group_channels
    plane = round_up(rows * row, lanes)
    chunk = stencil.group_channels * even_share(groups, budget // plane)
    counts_at = stencil.room(band[0] * row + run, element.work)
    strip_at = counts_at + stencil.room(columns + lanes, element.work)
    scratch, bands = strip_at + copies * chunk * plane + run, geometry.bands(*band)
    items = bands * ceil_div(geometry.channels, chunk)

    cells, planes = geometry.taps * stencil.group_channels, bands * geometry.out_channels
    cycles = planes * (cost.operations(round_up(band[0] * row, run) / lanes * (1.6 * cells + 2)) + 40)
    cycles += cost.strided_runs(bands * geometry.channels * copies * rows, row, width.stride, element)
    cycles += cost.runs(planes * band[0], columns, element) + items * (100 + 60 * copies)

    def build() -> Task:
        constants = {"reduction": stencil.reduction, "known_width": 0, "known_stride": 0}
        return stencil.task(
            row_kernels.along_rows,
            items,
            scratch,
            cycles,
            band,
            chunk=chunk,
            offsets=_phase_offsets(stencil, row, plane, chunk),
            group_channels=stencil.group_channels,
            strip_row=row,
            strip_plane=plane,
            counts_at=counts_at,
            strip_at=strip_at,
            reduce_plane=entry_point(row_kernels.reduce_plane, element, **constants),
        )

    return Offer(cycles, scratch * element.stored.itemsize, build)


def offers(stencil: Stencil) -> list[Offer]:
    return [across_channels(stencil), *([along_rows(stencil)] if stencil.geometry.planar else [])]


def affordable(offer: Offer) -> bool:
    return offer.scratch_bytes <= cost.SCRATCH_LIMIT_BYTES


def declines(stencil: Stencil) -> str | None:
    return cost.beyond_scratch(min(offer.scratch_bytes for offer in offers(stencil)))
