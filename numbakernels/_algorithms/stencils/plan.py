"""Sizes and costs of the two kernels that depthwise convolution and vector pooling share."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ..._codegen.cpu import LINE_BYTES, has_masked_loads
from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._microkernels.stencil import MEAN, NEIGHBOURS, WEIGHTED
from ..._microkernels.summation import block_terms
from ..._microkernels.window import Window
from ..._operations.geometry import Axis, Geometry, ceil_div, even_share, extent, round_up, skewed
from ..._runtime.program import Builder, Scratch
from ..._runtime.view import View
from .. import cost
from ..algorithm import KernelPlan
from ..window import lattice
from .across_channels import AcrossChannels, across_channels, reduce_row
from .along_rows import AlongRows, along_rows, halo, phases, reduce_plane
from .in_place import FILL_VECTORS, WIDEST_ROW, InPlace, planes_in_place, square_windows
from .kernel import Reducer

_TABLE_ENTRIES = 1024
_STRIP_BYTES = 24 << 10
_WIDEST_BAND = 1024
_GATHERED_VECTORS = 4  # of a pixel's channels, so that whole cache lines are converted
_LEAD = 2 * NEIGHBOURS  # outputs to prefetch ahead along a lone row
_TILE_ROWS = 8, 7  # the second wastes less on some heights
_TERMS_PER_ITEM = 1 << 28  # Ctrl-C waits for an item to end


def known_windows(element: Element, reduction: int) -> tuple[tuple[int, int], ...]:
    """The (taps, stride) pairs that get a loop of their own, in which neighbours share loads."""
    if reduction == WEIGHTED:
        return ((3, 1), (3, 2), (5, 1), (5, 2), (7, 1)) if element.work.kind == "f" else ()
    return ((2, 2), (3, 1), (3, 2)) if element.work.kind == "f" or element.work.itemsize == 1 else ()


def _masked_lanes(element: Element) -> list[int]:
    """The shortest vectors are the quickest, and hold a pixel's colours."""
    return [16 // element.work.itemsize, element.lanes] if has_masked_loads(element.stored) else []


def _rounds(element: Element, reduction: int) -> bool:
    return reduction in (WEIGHTED, MEAN) and element.stored.kind == "f"


def _inner_loop(
    leaf: Callable[..., Any],
    element: Element,
    reduction: int,
    known: tuple[int, int] | None,
    in_blocks: bool = False,
    masked_lanes: int = 0,
) -> Variant:
    taps, stride = known or (0, 0)
    return Variant.of(
        leaf,
        element,
        reduction=reduction,
        known_taps=taps,
        known_stride=stride,
        masked_lanes=masked_lanes,
        is_short=not in_blocks,
    )


def variants(element: Element, reduction: int) -> Iterator[Variant]:
    yield from (Variant.of(task, element) for task in (across_channels, along_rows))
    for (taps, stride), rows in itertools.product(square_windows(element, reduction), _TILE_ROWS):
        yield Variant.of(planes_in_place, element, reduction=reduction, taps=taps, stride=stride, tile_rows=rows)
    for known in (None, *known_windows(element, reduction)):
        yield from (_inner_loop(leaf, element, reduction, known) for leaf in (reduce_row, reduce_plane))
        yield from (_inner_loop(reduce_row, element, reduction, known, masked_lanes=n) for n in _masked_lanes(element))
    if _rounds(element, reduction):
        yield from (_inner_loop(leaf, element, reduction, None, in_blocks=True) for leaf in (reduce_row, reduce_plane))


class Reducing(NamedTuple):
    """A convolution or a pool, as these kernels see it."""

    geometry: Geometry
    element: Element
    reduction: int
    window: Callable[[tuple[int, int]], Window]  # its job, for a band of this size
    is_native: bool  # whether no operand needs converting
    has_plain_padding: bool  # zeros for a sum
    group_channels: int = 1
    count_padding: bool = False
    divisor: int = 0

    @property
    def multiplier(self) -> int:
        return self.geometry.out_channels * self.group_channels // self.geometry.channels

    def job(self, window: Window, weights: View | None, strip: Scratch) -> Reducer:
        return Reducer(
            **vars(window),
            count_padding=self.count_padding,
            divisor=self.divisor,
            weights=weights,
            averages=self.reduction == MEAN,
            column_counts=Scratch(round_up(window.band_columns, self.element.lanes), zeroed=self.reduction == MEAN),
            row_counts=Scratch(window.band_rows + NEIGHBOURS, zeroed=self.reduction == MEAN),
            strip=strip,
            multiplier=self.multiplier,
        )

    @property
    def terms(self) -> int:
        """In one window."""
        return self.geometry.taps * self.group_channels

    @property
    def in_blocks(self) -> bool:
        return _rounds(self.element, self.reduction) and self.terms > block_terms(self.element.work)

    def known(self, axis: Axis) -> tuple[int, int] | None:
        window = axis.kernel, axis.stride
        is_known = axis.dilation == 1 and window in known_windows(self.element, self.reduction)
        return window if is_known and not self.in_blocks else None

    def inner_loop(self, leaf: Callable[..., Any], axis: Axis, masked_lanes: int = 0) -> Variant:
        return _inner_loop(leaf, self.element, self.reduction, self.known(axis), self.in_blocks, masked_lanes)

    @property
    def area(self) -> int:
        """Of input per output, or 0 where prefetching does not pay: it takes arrays that strain the shared cache."""
        area = self.geometry.height.stride * self.geometry.width.stride
        return area if self.is_native and area <= 4 and self.footprint > cost.SHARED_CACHE_BYTES // 2 else 0

    @property
    def footprint(self) -> int:
        geometry = self.geometry
        cells = geometry.pixels * geometry.channels + geometry.out_pixels * geometry.out_channels
        return cells * self.element.stored.itemsize

    def with_streaming(self, cycles: float) -> float:
        """This is alike for both kernels, so it does not rank them, but it calls for threads."""
        return cycles + cost.streaming(self.footprint, self.footprint)


class StencilPlan(NamedTuple):
    """Like a KernelPlan, but `build` also takes the weights."""

    kernel: Callable[..., None]
    cycles: float
    scratch_bytes: int
    build: Callable[[Builder, View | None], None]

    def if_affordable(
        self, weights: Callable[[Builder], View | None] = lambda _: None, packing_cycles: float = 0
    ) -> list[KernelPlan]:
        plan = KernelPlan(
            self.kernel, self.cycles + packing_cycles, lambda builder: self.build(builder, weights(builder))
        )
        return [] if cost.beyond_scratch(self.scratch_bytes) else [plan]


def _rows_that_fit(stencil: Reducing, input_rows: int, most: int) -> int:
    """Output rows in a band: a few at least, or the rows that bands share would dominate."""
    height = stencil.geometry.height
    least = min(2 * (extent(height, 1) - 1) // height.stride, 16)
    return even_share(height.out, min(max((input_rows - extent(height, 1)) // height.stride + 1, least), most))


def weight_pitch(geometry: Geometry, element: Element) -> int:
    return round_up(geometry.out_channels, element.lanes) + element.lanes


def plan_across_channels(stencil: Reducing) -> StencilPlan:
    geometry, element, lanes = stencil.geometry, stencil.element, stencil.element.lanes
    depth, height, width = geometry.axes
    masked_lanes = min((n for n in _masked_lanes(element) if geometry.channels <= min(n, lanes - 1)), default=0)
    fills_lanes = geometry.channels >= lanes or (masked_lanes and not stencil.in_blocks)
    in_place = stencil.is_native and not geometry.planar and stencil.multiplier == 1 and fills_lanes
    vectors = ceil_div(geometry.out_channels, lanes)
    # A chunk's weights, and the pixels under one register tile, stay in the nearest cache.
    busy_vectors = depth.kernel * height.kernel * (2 * width.kernel + 8 * width.stride)
    most = 4 * cost.L1_BYTES // (busy_vectors * LINE_BYTES)
    chunk = lanes * even_share(vectors, most if in_place else 1 if geometry.planar else min(most, _GATHERED_VECTORS))
    pixels = max(NEIGHBOURS, _TERMS_PER_ITEM // (stencil.terms * chunk))
    columns = even_share(width.out, min(256 if in_place else 256 * lanes // chunk, pixels))
    table_columns = extent(width, columns)
    input_rows = (_TABLE_ENTRIES if in_place else _TABLE_ENTRIES // 3) // table_columns
    band = _rows_that_fit(stencil, input_rows, pixels // columns), columns
    table_rows = extent(height, band[0])
    entries, known = depth.kernel * table_rows * table_columns, stencil.known(width)
    pitch = chunk if geometry.planar or stencil.multiplier > 1 or chunk > lanes else min(chunk, geometry.channels)
    has_spare_lanes = geometry.out_channels % lanes > 0
    strip = Scratch(geometry.channels) if in_place else Scratch(entries * chunk, zeroed=has_spare_lanes)
    sums = Scratch(band[0] * columns * chunk)
    bands = geometry.bands(*band)

    per_vector = geometry.taps * (1.1 if known else 1.8) * max(1, 4 / columns) + 4  # few neighbours wait on each other
    cycles = cost.operations(geometry.out_pixels * vectors * per_vector) + bands * entries * 3
    cycles += geometry.out_pixels / columns * ceil_div(vectors * lanes, chunk) * 60
    if geometry.planar:
        cycles += cost.transposes(bands * vectors * depth.kernel * table_rows, lanes, table_columns, element)
        cycles += cost.transposes(bands * vectors, lanes, band[0] * columns, element)
    elif not in_place:
        cycles += cost.runs((bands * entries + geometry.out_pixels) * vectors, lanes, element) / 2
    cycles += bands * entries * geometry.out_channels * (stencil.multiplier > 1)

    def build(builder: Builder, weights: View | None) -> None:
        total, rows, chunks = stencil.with_streaming(cycles), band[0], ceil_div(geometry.out_channels, chunk)
        if in_place:  # bands share nothing but addresses, so they can be as low as the threads may need
            share = cost.share_of_item(total, builder.workers) * geometry.bands(1, columns) * chunks
            rows = even_share(height.out, min(rows, int(share)))
        window = stencil.window((rows, columns))
        job = AcrossChannels(
            **vars(stencil.job(window, weights, strip)),
            chunk=chunk,
            lines=depth.kernel * height.kernel,
            offsets=lattice(
                (depth.kernel, extent(height, rows) * table_columns), (height.kernel, height.dilation * table_columns)
            ),
            strip_row=table_columns,
            area=stencil.area * in_place,
            source_lead=extent(height, 1) * window.source.row
            if height.out > 1
            else _LEAD * width.stride * window.source.column,
            result_lead=window.result.row if height.out > 1 else _LEAD * window.result.column,
            in_place=in_place,
            pitch=pitch,
            weight_pitch=weight_pitch(geometry, element),
            pixels=Scratch(entries),
            sums=sums,
            reduce_row=stencil.inner_loop(reduce_row, width, masked_lanes if in_place else 0),
        )
        builder.task(across_channels, job, geometry.bands(rows, columns) * chunks, total)

    return StencilPlan(
        across_channels, cycles, 8 * entries + (strip.elements + sums.elements) * element.stored.itemsize, build
    )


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
    pixels = max(NEIGHBOURS * lanes, _TERMS_PER_ITEM // (stencil.terms * stencil.multiplier))
    widest = min(_WIDEST_BAND, pixels // min(NEIGHBOURS, height.out))
    columns = round_up(even_share(width.out, widest), lanes) if width.out > widest else width.out
    copies, row = depth.kernel * phases(width), skewed(columns + halo(width), lanes)
    budget = _STRIP_BYTES // element.stored.itemsize // (copies * stencil.group_channels)
    band = min(round_up(_rows_that_fit(stencil, budget // row, pixels // columns), NEIGHBOURS), height.out), columns
    rows, known = extent(height, band[0]), stencil.known(height)
    plane = rows * row
    chunk = stencil.group_channels * even_share(geometry.channels // stencil.group_channels, budget // plane)
    strip, bands = Scratch(copies * chunk * plane + lanes, zeroed=True), geometry.bands(*band)
    items, lines = bands * ceil_div(geometry.channels, chunk), stencil.group_channels * depth.kernel * width.kernel

    vectors = geometry.out_pixels / columns * geometry.out_channels * ceil_div(columns, lanes)
    cycles = cost.operations(vectors * (lines * height.kernel * (1.2 if known else 2) + 5))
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


def plan_in_place(stencil: Reducing) -> list[StencilPlan]:
    geometry, element = stencil.geometry, stencil.element
    depth, height, width = geometry.axes
    if not _reads_in_place(stencil):
        return []
    tile_rows = min(_TILE_ROWS, key=lambda rows: round_up(height.out, rows))
    lanes = element.lanes if width.stride == 1 else element.block
    columns = round_up(even_share(width.out, _WIDEST_BAND), lanes) if width.out > _WIDEST_BAND else width.out
    tiles = geometry.bands(tile_rows, lanes) * geometry.out_channels
    loads = ((tile_rows - 1) * width.stride + width.kernel) * round_up(width.kernel, width.stride)
    arithmetic = tile_rows * width.kernel**2 if stencil.reduction == WEIGHTED else 0
    cycles = tiles * (
        cost.operations(stencil.group_channels * depth.kernel * max(1.4 * arithmetic, 2 * loads) + 3 * tile_rows) + 40
    )

    def build(builder: Builder, weights: View | None) -> None:
        groups, total = geometry.channels // stencil.group_channels, stencil.with_streaming(cycles)
        share = cost.share_of_item(total, builder.workers) * groups * geometry.bands(height.out, columns)  # in planes
        band = (
            min(round_up(even_share(height.out, min(int(share * height.out), _TABLE_ENTRIES)), tile_rows), height.out),
            columns,
        )
        chunk = stencil.group_channels * even_share(groups, int(share))
        window, table_rows = stencil.window(band), extent(height, round_up(band[0], tile_rows))
        lead = 2 * tile_rows if stencil.area else 0
        job = InPlace(
            **vars(stencil.job(window, weights, Scratch(FILL_VECTORS * element.lanes))),
            chunk=chunk,
            group_channels=stencil.group_channels,
            row_keeps=Scratch(depth.kernel * table_rows),
            row_offsets=Scratch(depth.kernel * table_rows),
            table_rows=table_rows,
            places=Scratch(band[0] + tile_rows),
            source_lead=lead * height.stride * window.source.row,
            result_lead=lead * window.result.row,
            reduction=stencil.reduction,
            taps=width.kernel,
            stride=width.stride,
            tile_rows=tile_rows,
        )
        builder.task(planes_in_place, job, geometry.bands(*band) * ceil_div(geometry.channels, chunk), total)

    return [StencilPlan(planes_in_place, cycles, 0, build)]


def _reads_in_place(stencil: Reducing) -> bool:
    geometry, windows = stencil.geometry, {(axis.kernel, axis.stride) for axis in stencil.geometry.axes[1:]}
    width = geometry.width
    return (
        len(windows) == 1
        and windows <= set(square_windows(stencil.element, stencil.reduction))
        and geometry.height.dilation == width.dilation == 1
        and stencil.is_native
        and stencil.has_plain_padding
        and not stencil.in_blocks
        and abs(width.before) + width.size + abs(width.after) <= WIDEST_ROW
    )


def plans_on_planes(stencil: Reducing) -> list[StencilPlan]:
    return [plan_along_rows(stencil), *plan_in_place(stencil)]


def plans(stencil: Reducing) -> list[StencilPlan]:
    return [plan_across_channels(stencil), *(plans_on_planes(stencil) if stencil.geometry.planar else [])]


def declines(stencil: Reducing) -> str | None:
    return cost.beyond_scratch(min(plan.scratch_bytes for plan in plans(stencil)))
