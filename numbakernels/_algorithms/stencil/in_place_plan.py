"""When `planes_in_place` applies, and its sizes and costs."""

from ..._microkernels.stencil import WEIGHTED
from ..._operations.geometry import Axis, ceil_div, even_share, extent, round_up
from ..._runtime.program import Builder, Scratch
from ..._runtime.view import View
from .. import cost
from .in_place import WIDEST_ROW, InPlace, fill_length, planes_in_place, square_windows, takes_dilation
from .reducing import WIDEST_BAND, Reducing, StencilPlan

TILE_ROWS = 8, 7  # the second wastes less on some heights
_TALLEST_BAND = 1024


def _is_flat(stencil: Reducing) -> bool:
    return stencil.reduction != WEIGHTED and stencil.geometry.height.kernel == stencil.geometry.height.stride == 1


def _is_dilated(stencil: Reducing) -> bool:
    return stencil.geometry.height.dilation > 1 or stencil.geometry.width.dilation > 1


def _reads_in_place(stencil: Reducing) -> bool:
    _, height, width = stencil.geometry.axes
    fits_a_band = height.dilation <= min(height.out, _TALLEST_BAND) and width.dilation <= WIDEST_BAND
    return (
        (_is_flat(stencil) or (height.kernel, height.stride) == (width.kernel, width.stride))
        and (width.kernel, width.stride) in square_windows(stencil.element, stencil.reduction)
        and (
            not _is_dilated(stencil) or (takes_dilation(stencil.reduction, width.kernel, width.stride) and fits_a_band)
        )
        and stencil.is_native
        and stencil.has_plain_padding
        and not stencil.in_blocks
        and abs(width.before) + width.size + abs(width.after) <= WIDEST_ROW
    )


def _tiles_down(height: Axis, tile_rows: int) -> int:
    rows, longer = divmod(height.out, height.dilation)
    return longer * ceil_div(rows + 1, tile_rows) + (height.dilation - longer) * ceil_div(rows, tile_rows)


def plan_in_place(stencil: Reducing) -> list[StencilPlan]:
    geometry, element = stencil.geometry, stencil.element
    depth, height, width = geometry.axes
    if not _reads_in_place(stencil):
        return []
    phases = height.dilation
    tile_rows = min(TILE_ROWS, key=lambda rows: rows * _tiles_down(height, rows))
    lanes = element.lanes if width.stride == 1 else element.block
    columns = round_up(even_share(width.out, WIDEST_BAND), lanes) if width.out > WIDEST_BAND else width.out
    tiles = geometry.bands(height.out, lanes) * _tiles_down(height, tile_rows) * geometry.out_channels
    loads = ((tile_rows - 1) * height.stride + height.kernel) * round_up(width.kernel, width.stride)
    arithmetic = tile_rows * width.kernel**2 if stencil.reduction == WEIGHTED else 0
    per_plane = max(1.4 * arithmetic, 2 * loads)  # an unaligned load takes two turns
    cycles = tiles * (cost.operations(stencil.group_channels * depth.kernel * per_plane + 3 * tile_rows) + 40)
    cycles += cost.masked_stores(tiles * tile_rows * (width.out < lanes))

    def build(builder: Builder, weights: View | None) -> None:
        groups, total = geometry.channels // stencil.group_channels, stencil.with_streaming(cycles)
        share = cost.share_of_item(total, builder.workers) * groups * geometry.bands(height.out, columns)  # in planes
        rows = even_share(height.out, min(int(share * height.out), _TALLEST_BAND))
        band = min(round_up(rows, phases * tile_rows), height.out), columns
        chunk = stencil.group_channels * even_share(groups, int(share))
        phase_rows = extent(height._replace(dilation=1), round_up(ceil_div(band[0], phases), tile_rows))
        window, table_rows = stencil.window(band), phases * phase_rows
        # Each phase spans the band, so a dilated layer asks for the next band, which may be the next plane.
        rows_ahead = 2 * tile_rows if phases == 1 else band[0]
        lead = rows_ahead if stencil.area else 0
        job = InPlace(
            **vars(stencil.job(window, weights, Scratch(fill_length(width, element.lanes)))),
            chunk=chunk,
            group_channels=stencil.group_channels,
            row_keeps=Scratch(depth.kernel * table_rows),
            row_offsets=Scratch(depth.kernel * table_rows),
            table_rows=table_rows,
            phase_rows=phase_rows,
            places=Scratch(table_rows),
            source_lead=lead * height.stride * window.source.row,
            result_lead=lead * window.result.row,
            reduction=stencil.reduction,
            taps=width.kernel,
            stride=width.stride,
            is_flat=_is_flat(stencil),
            is_dilated=_is_dilated(stencil),
            tile_rows=tile_rows,
        )
        builder.task(planes_in_place, job, geometry.bands(*band) * ceil_div(geometry.channels, chunk), total)

    return [StencilPlan(planes_in_place, cycles, 0, build)]
