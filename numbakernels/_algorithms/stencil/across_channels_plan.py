"""Sizes and costs of `across_channels`."""

from ..._codegen.cpu import LINE_BYTES
from ..._codegen.types import Element
from ..._microkernels.stencil import NEIGHBOURS, WEIGHTED
from ..._operations.geometry import Geometry, ceil_div, even_share, extent, round_up, without_short_rest
from ..._runtime.program import Builder, Scratch
from ..._runtime.view import View
from .. import cost
from ..window import lattice
from .across_channels import AcrossChannels, across_channels, reduce_row
from .reducing import (
    TERMS_PER_ITEM,
    WIDEST_FOR_PAIRS,
    Reducing,
    StencilPlan,
    has_pairs,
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
    """Under a stride they share few loads, so a tile of crowded pixels does better to span fewer."""
    return 2 if geometry.width.stride > 1 and _sets_of_pixels(geometry, element) <= _FEW_SETS else NEIGHBOURS // 2


def _gains_by_pairs(stencil: Reducing) -> bool:
    """Half as many neighbours then share a load, which costs a wide window more than it gains."""
    element, width = stencil.element, stencil.geometry.width
    is_narrow = width.kernel <= WIDEST_FOR_PAIRS and not stencil.in_blocks
    return has_pairs(element) and is_narrow and stencil.geometry.channels % (2 * element.lanes) == 0


def _phases(stencil: Reducing, columns: int) -> int:
    """Of a table's row. Each needs enough neighbours for their shared loads to matter."""
    width = stencil.geometry.width
    shares_loads = stencil.reduction == WEIGHTED and width.stride == 1 and stencil.known(width._replace(dilation=1))
    return width.dilation if shares_loads and columns >= width.dilation * NEIGHBOURS // 2 else 1


def plan_across_channels(stencil: Reducing) -> StencilPlan:
    geometry, element, lanes = stencil.geometry, stencil.element, stencil.element.lanes
    depth, height, width = geometry.axes
    masked_lanes = min((n for n in masked_widths(element) if geometry.channels <= min(n, lanes - 1)), default=0)
    fills_lanes = geometry.channels >= lanes or (masked_lanes and not stencil.in_blocks)
    in_place = stencil.is_native and not geometry.planar and stencil.multiplier == 1 and fills_lanes
    in_place = in_place and not _gains_by_gathering(geometry, element)
    in_pairs = bool(in_place) and _gains_by_pairs(stencil)
    vectors = ceil_div(geometry.out_channels, lanes)
    if in_pairs:  # a narrow window gains more from runs of a whole page, which the hardware prefetches
        most = cost.PAGE_BYTES // (lanes * element.stored.itemsize)
    else:  # a chunk's weights, and the pixels under one register tile, stay in the nearest cache
        busy_vectors = depth.kernel * height.kernel * (2 * width.kernel + 8 * width.stride)
        most = 4 * cost.L1_BYTES // (busy_vectors * LINE_BYTES)
    chunk = lanes * even_share(vectors, most if in_place else 1 if geometry.planar else min(most, _GATHERED_VECTORS))
    if in_place:  # a last vector that reached back into another item's channels would undo their activation
        chunk = without_short_rest(geometry.channels, round_up(chunk, 2 * lanes) if in_pairs else chunk, lanes)
    pixels = max(NEIGHBOURS, TERMS_PER_ITEM // (stencil.terms * chunk))
    columns = even_share(width.out, min(256 if in_place else 256 * lanes // chunk, pixels))
    phases = _phases(stencil, columns) if in_place else 1
    table_columns = round_up(extent(width, columns), phases)
    in_phase = width._replace(dilation=width.dilation // phases)
    input_rows = (_TABLE_ENTRIES if in_place else _TABLE_ENTRIES // 3) // table_columns
    band = rows_that_fit(stencil, input_rows, pixels // columns), columns
    table_rows = extent(height, band[0])
    entries, known = depth.kernel * table_rows * table_columns, stencil.known(in_phase)
    pitch = chunk if geometry.planar or stencil.multiplier > 1 or chunk > lanes else min(chunk, geometry.channels)
    has_spare_lanes = geometry.out_channels % lanes > 0
    strip = Scratch(geometry.channels) if in_place else Scratch(entries * chunk, zeroed=has_spare_lanes)
    sums = Scratch(band[0] * columns * chunk)
    bands = geometry.bands(*band)

    per_vector = geometry.taps * (1.1 if known else 1.8) * max(1, 4 / columns) + 4  # few neighbours wait on each other
    if in_place and (_pixels_under_a_tile(geometry) * LINE_BYTES > cost.L1_BYTES or _thrashes(geometry, element)):
        per_vector *= 2  # each vector then comes from the next cache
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
        source_lead, result_lead = extent(height, 1) * window.source.row, window.result.row
        if height.out == 1:
            source_lead, result_lead = _LEAD * width.stride * window.source.column, _LEAD * window.result.column
        job = AcrossChannels(
            **vars(stencil.job(window, weights, strip)),
            chunk=chunk,
            neighbours_in_pairs=_neighbours_in_pairs(geometry, element),
            lines=depth.kernel * height.kernel,
            offsets=lattice(
                (depth.kernel, extent(height, rows) * table_columns), (height.kernel, height.dilation * table_columns)
            ),
            strip_row=table_columns,
            area=stencil.area * in_place,
            source_lead=source_lead,
            result_lead=result_lead,
            in_place=in_place,
            phases=phases,
            pitch=pitch,
            weight_pitch=weight_pitch(geometry, element),
            pixels=Scratch(entries),
            sums=sums,
            reduce_row=stencil.inner_loop(reduce_row, in_phase, masked_lanes if in_place else 0, in_pairs),
        )
        builder.task(across_channels, job, geometry.bands(rows, columns) * chunks, total)

    return StencilPlan(
        across_channels, cycles, 8 * entries + (strip.elements + sums.elements) * element.stored.itemsize, build
    )
