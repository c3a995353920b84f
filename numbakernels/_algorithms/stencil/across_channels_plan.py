"""Plans `across_channels`, the stencil with a channel in each lane."""

from collections.abc import Iterator
from typing import NamedTuple

from ..._codegen.cpu import LINE_BYTES
from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._microkernels.stencil import NEIGHBOURS
from ..._operations.geometry import Axis, Geometry, ceil_div, even_share, extent, round_up, without_short_rest
from ..._operations.reductions import WEIGHTED
from ..._runtime.program import Builder, Scratch
from ..._runtime.sizes import representative
from ..._runtime.tables import lattice
from ..._runtime.view import View
from .. import cost
from ..machine import caches, rates
from ..offer import Offer
from .across_channels import AcrossChannels, across_channels, reduce_row
from .reducing import (
    TERMS_PER_ITEM,
    WIDEST_FOR_PAIRS,
    Reducing,
    has_pairs,
    inner_loop,
    inner_loops,
    known_windows,
    masked_widths,
    rows_that_fit,
)

_TABLE_ENTRIES = 1024
_GATHERED_VECTORS = 4  # of a pixel's channels, so that whole cache lines are converted
_LEAD = 2 * NEIGHBOURS  # outputs to prefetch ahead along a lone row
_FEW_SETS, _LINES_PER_SET, _READS_PER_SET = 4, 20, 3  # beyond these, gathering the pixels pays


def weight_pitch(geometry: Geometry, element: Element) -> int:
    return round_up(geometry.out_channels, element.lanes) + element.lanes


def _pixels_under_a_tile(geometry: Geometry) -> int:
    depth, height, width = geometry.axes
    columns = extent(width, min(NEIGHBOURS, width.out))
    return min(depth.kernel, depth.size) * min(height.kernel, height.size) * min(columns, width.size)


def _sets_of_pixels(geometry: Geometry, element: Element) -> int:
    return cost.cache_sets(geometry.channels * element.stored.itemsize)


def _thrashes(geometry: Geometry, element: Element) -> bool:
    """Pixels a large power of two apart share a cache set, so a line is gone before its next vector is read."""
    sets, shares_lines = _sets_of_pixels(geometry, element), element.lanes * element.stored.itemsize < LINE_BYTES
    return shares_lines and sets <= _FEW_SETS and _pixels_under_a_tile(geometry) > _LINES_PER_SET * sets


def _gains_by_gathering(geometry: Geometry, element: Element) -> bool:
    _, height, width = geometry.axes
    reads_per_copy = height.kernel * width.kernel / (height.stride * width.stride)
    repays_the_copy = reads_per_copy >= max(_READS_PER_SET, _READS_PER_SET * _sets_of_pixels(geometry, element) - 1)
    return _thrashes(geometry, element) and repays_the_copy and element.stored == element.work


def _neighbours_in_pairs(geometry: Geometry, element: Element) -> int:
    """The outputs in a tile of vector pairs. Strided windows share few loads, so crowded pixels get a smaller tile."""
    return 2 if geometry.width.stride > 1 and _sets_of_pixels(geometry, element) <= _FEW_SETS else NEIGHBOURS // 2


def _gains_by_pairs(stencil: Reducing) -> bool:
    """Whether to take two vectors at once. Only half as many outputs then share a load, so wide windows lose."""
    element, width = stencil.element, stencil.geometry.width
    is_narrow = width.kernel <= WIDEST_FOR_PAIRS and not stencil.in_blocks
    return has_pairs(element) and is_narrow and stencil.geometry.channels % (2 * element.lanes) == 0


def _phases(stencil: Reducing, columns: int) -> int:
    """The phases that a row of the table is listed in. Each must have enough outputs for shared loads to matter."""
    width = stencil.geometry.width
    shares_loads = stencil.reduction == WEIGHTED and width.stride == 1 and stencil.known(width._replace(dilation=1))
    return width.dilation if shares_loads and columns >= width.dilation * NEIGHBOURS // 2 else 1


class _Cut(NamedTuple):
    """How the work is divided, and how its pixels are read."""

    in_place: bool
    in_pairs: bool
    masked_lanes: int
    chunk: int  # channels in an item
    band: tuple[int, int]
    phases: int

    def table_sides(self, geometry: Geometry) -> tuple[int, int]:
        """The rows and columns of pixels under a band."""
        return extent(geometry.height, self.band[0]), round_up(extent(geometry.width, self.band[1]), self.phases)

    def entries(self, geometry: Geometry) -> int:
        rows, columns = self.table_sides(geometry)
        return geometry.depth.kernel * rows * columns


def _cut(stencil: Reducing) -> _Cut:
    """Divides the work of the representative shape into items."""
    geometry, element, lanes = stencil.geometry, stencil.element, stencil.element.lanes
    depth, height, width = geometry.axes
    masked_lanes = min((n for n in masked_widths(element) if geometry.channels <= min(n, lanes - 1)), default=0)
    fills_lanes = geometry.channels >= lanes or (masked_lanes > 0 and not stencil.in_blocks)
    in_place = stencil.is_native and not geometry.planar and stencil.multiplier == 1 and fills_lanes
    in_place = in_place and not _gains_by_gathering(geometry, element)
    in_pairs = in_place and _gains_by_pairs(stencil)
    if in_pairs:  # a narrow window gains more from runs of a whole page, which the hardware prefetches
        most = cost.PAGE_BYTES // (lanes * element.stored.itemsize)
    else:  # a chunk's weights, and the pixels under one register tile, stay in the nearest cache
        busy_vectors = depth.kernel * height.kernel * (2 * width.kernel + 8 * width.stride)
        most = 4 * caches().l1 // (busy_vectors * LINE_BYTES)
    most = most if in_place else 1 if geometry.planar else min(most, _GATHERED_VECTORS)
    chunk = lanes * even_share(ceil_div(geometry.out_channels, lanes), most)
    if in_place:  # a last vector that reached back into another item's channels would undo their activation
        chunk = without_short_rest(geometry.channels, round_up(chunk, 2 * lanes) if in_pairs else chunk, lanes)
    pixels = max(NEIGHBOURS, TERMS_PER_ITEM // (stencil.terms * chunk))
    columns = even_share(width.out, min(256 if in_place else 256 * lanes // chunk, pixels))
    phases = _phases(stencil, columns) if in_place else 1
    input_rows = (_TABLE_ENTRIES if in_place else _TABLE_ENTRIES // 3) // round_up(extent(width, columns), phases)
    band = rows_that_fit(stencil, input_rows, pixels // columns), columns
    return _Cut(in_place, in_pairs, masked_lanes * in_place, chunk, band, phases)


def _in_phase(geometry: Geometry, cut: _Cut) -> Axis:
    return geometry.width._replace(dilation=geometry.width.dilation // cut.phases)


def _strip(geometry: Geometry, cut: _Cut, lanes: int) -> Scratch:
    if cut.in_place:
        return Scratch(geometry.channels)
    return Scratch(cut.entries(geometry) * cut.chunk, zeroed=geometry.out_channels % lanes > 0)


def declines(stencil: Reducing) -> str | None:
    geometry, element, cut = representative(stencil.geometry), stencil.element, _cut(representative(stencil))
    elements = _strip(geometry, cut, element.lanes).elements + cut.band[0] * cut.band[1] * cut.chunk
    return cost.beyond_scratch(8 * cut.entries(geometry) + elements * element.stored.itemsize)


def choose(stencil: Reducing) -> Offer:
    geometry, element, lanes, cut = stencil.geometry, stencil.element, stencil.element.lanes, _cut(stencil)
    (rows, columns), (table_rows, table_columns) = cut.band, cut.table_sides(geometry)
    vectors, bands, entries = ceil_div(geometry.out_channels, lanes), geometry.bands(*cut.band), cut.entries(geometry)
    per_tap = 1.1 if stencil.known(_in_phase(geometry, cut)) else 1.8
    per_vector = geometry.taps * per_tap * max(1, 4 / columns) + 4  # few neighbours wait on each other
    if cut.in_place and (_pixels_under_a_tile(geometry) * LINE_BYTES > caches().l1 or _thrashes(geometry, element)):
        per_vector *= 2  # each vector then comes from the next cache
    cycles = rates().stencil * (geometry.out_pixels * vectors * per_vector) + bands * entries * 3
    cycles += geometry.out_pixels / columns * ceil_div(vectors * lanes, cut.chunk) * 60
    if geometry.planar:
        cycles += cost.transposes(bands * vectors * geometry.depth.kernel * table_rows, lanes, table_columns, element)
        cycles += cost.transposes(bands * vectors, lanes, rows * columns, element)
    elif not cut.in_place:
        cycles += cost.runs((bands * entries + geometry.out_pixels) * vectors, lanes, element) / 2
    return Offer(across_channels, cycles + bands * entries * geometry.out_channels * (stencil.multiplier > 1))


def bind(builder: Builder, stencil: Reducing, weights: View | None, cycles: float) -> None:
    geometry, element, (depth, height, width) = stencil.geometry, stencil.element, stencil.geometry.axes
    cut, total, typical = _cut(representative(stencil)), stencil.with_streaming(cycles), representative(geometry)
    (rows, columns), chunk, chunks = cut.band, cut.chunk, ceil_div(geometry.out_channels, cut.chunk)
    if cut.in_place:  # bands share nothing but addresses, so they can be as low as the threads may need
        share = cost.share_of_item(total, builder.workers) * typical.bands(1, columns) * chunks
        rows = even_share(typical.height.out, min(rows, int(share)))
    cut = cut._replace(band=geometry.fitted_band((rows, columns)))
    window, (table_rows, table_columns) = stencil.window(cut.band), cut.table_sides(geometry)
    source_lead, result_lead = extent(height, 1) * window.source.row, window.result.row
    if height.out == 1:
        source_lead, result_lead = _LEAD * width.stride * window.source.column, _LEAD * window.result.column
    is_padded = geometry.planar or stencil.multiplier > 1 or chunk > element.lanes
    shared = stencil.job(
        window,
        weights,
        _strip(geometry, cut, element.lanes),
        chunk=chunk,
        neighbours_in_pairs=_neighbours_in_pairs(typical, element),
        lines=depth.kernel * height.kernel,
        offsets=lattice((depth.kernel, table_rows * table_columns), (height.kernel, height.dilation * table_columns)),
        strip_row=table_columns,
        area=stencil.area * cut.in_place,
        source_lead=source_lead,
        result_lead=result_lead,
    )
    job = AcrossChannels(
        **vars(shared),
        in_place=cut.in_place,
        phases=cut.phases,
        pitch=chunk if is_padded else min(chunk, geometry.channels),
        weight_pitch=weight_pitch(geometry, element),
        pixels=Scratch(cut.entries(geometry)),
        sums=Scratch(cut.band[0] * cut.band[1] * chunk),
        reduce_row=stencil.inner_loop(reduce_row, _in_phase(geometry, cut), cut.masked_lanes, cut.in_pairs),
    )
    builder.task(across_channels, job, geometry.bands(*cut.band) * chunks, total)


def variants(element: Element, reduction: int) -> Iterator[Variant]:
    yield Variant.of(across_channels, element)
    yield from inner_loops(reduce_row, element, reduction)
    for known in (None, *known_windows(element, reduction)):
        yield from (inner_loop(reduce_row, element, reduction, known, masked_lanes=n) for n in masked_widths(element))
        if has_pairs(element) and (known is None or known[0] <= WIDEST_FOR_PAIRS):
            yield inner_loop(reduce_row, element, reduction, known, in_pairs=True)
