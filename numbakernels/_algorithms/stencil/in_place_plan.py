"""Plans `planes_in_place`, the stencil that reads small windows straight from planar input."""

import itertools
from collections.abc import Iterator

from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._operations.geometry import Axis, ceil_div, even_share, extent, round_up
from ..._operations.reductions import WEIGHTED
from ..._runtime.program import Builder, Scratch
from ..._runtime.sizes import representative, smaller
from ..._runtime.view import View
from .. import cost
from ..machine import rates
from ..offer import Offer
from .in_place import (
    WIDEST_ROW,
    InPlace,
    fill_length,
    fits_the_registers,
    planes_in_place,
    square_windows,
    takes_dilation,
)
from .reducing import WIDEST_BAND, Reducing

TILE_ROWS = 8, 7  # the second wastes less on some heights
_TALLEST_BAND = 1024


def _is_flat(stencil: Reducing) -> bool:
    return stencil.reduction != WEIGHTED and stencil.geometry.height.kernel == stencil.geometry.height.stride == 1


def _is_dilated(stencil: Reducing) -> bool:
    return stencil.geometry.height.dilation > 1 or stencil.geometry.width.dilation > 1


def _is_a_plain_image(stencil: Reducing) -> bool:
    """Such a window goes column by column, as in `along_rows`, so that a Dask block has its bits under either."""
    return stencil.geometry.channels == stencil.geometry.width.stride == 1 and not _is_dilated(stencil)


def declines(stencil: Reducing) -> str | None:
    _, height, width = stencil.geometry.axes
    fits_a_band = height.dilation <= min(height.out, _TALLEST_BAND) and width.dilation <= WIDEST_BAND
    allows_dilation = takes_dilation(stencil.reduction, width.kernel, width.stride) and fits_a_band
    reads_in_place = (
        (_is_flat(stencil) or (height.kernel, height.stride) == (width.kernel, width.stride))
        and (width.kernel, width.stride) in square_windows(stencil.element, stencil.reduction)
        and (not _is_dilated(stencil) or allows_dilation)
        and stencil.is_native
        and stencil.has_plain_padding
        and not stencil.in_blocks
        and abs(width.before) + width.size + abs(width.after) <= WIDEST_ROW
    )
    return None if reads_in_place else "needs dense planes, and a common window"


def _tiles_down(height: Axis, tile_rows: int) -> int:
    rows, longer = divmod(height.out, height.dilation)
    return longer * ceil_div(rows + 1, tile_rows) + (height.dilation - longer) * ceil_div(rows, tile_rows)


def _tile_rows(height: Axis) -> int:
    return min(TILE_ROWS, key=lambda rows: rows * _tiles_down(height, rows))


def _lanes(stencil: Reducing) -> int:
    return stencil.element.lanes if stencil.geometry.width.stride == 1 else stencil.element.block


def choose(stencil: Reducing) -> Offer:
    geometry, (depth, height, width), lanes = stencil.geometry, stencil.geometry.axes, _lanes(stencil)
    tile_rows = _tile_rows(height)
    tiles = geometry.bands(height.out, lanes) * _tiles_down(height, tile_rows) * geometry.out_channels
    loads = ((tile_rows - 1) * height.stride + height.kernel) * round_up(width.kernel, width.stride)
    arithmetic = tile_rows * width.kernel**2 if stencil.reduction == WEIGHTED else 0
    per_plane = max(1.4 * arithmetic, 2 * loads)  # an unaligned load takes two turns
    cycles = tiles * (rates().stencil * (stencil.group_channels * depth.kernel * per_plane + 3 * tile_rows) + 40)
    return Offer(planes_in_place, cycles + rates().masked_store * (tiles * tile_rows * (width.out < lanes)))


def _band_and_chunk(stencil: Reducing, tile_rows: int, share_of_item: float) -> tuple[tuple[int, int], int]:
    geometry, (_, height, width) = stencil.geometry, representative(stencil.geometry.axes)
    groups = representative(geometry.channels) // stencil.group_channels
    columns = round_up(even_share(width.out, WIDEST_BAND), _lanes(stencil)) if width.out > WIDEST_BAND else width.out
    planes = share_of_item * groups * representative(geometry).bands(height.out, columns)
    rows = round_up(even_share(height.out, min(int(planes * height.out), _TALLEST_BAND)), height.dilation * tile_rows)
    band = smaller(rows, geometry.height.out), smaller(columns, geometry.width.out)
    return band, stencil.group_channels * even_share(groups, int(planes))


def bind(builder: Builder, stencil: Reducing, weights: View | None, cycles: float) -> None:
    geometry, (depth, height, width), total = stencil.geometry, stencil.geometry.axes, stencil.with_streaming(cycles)
    phases, tile_rows = height.dilation, _tile_rows(representative(height))
    band, chunk = _band_and_chunk(stencil, tile_rows, cost.share_of_item(total, builder.workers))
    phase_rows = extent(height._replace(dilation=1), round_up(ceil_div(band[0], phases), tile_rows))
    window, table_rows = stencil.window(band), phases * phase_rows
    # Each phase spans the band, so a dilated layer asks for the next band, which may be the next plane.
    rows_ahead = 2 * tile_rows if phases == 1 else band[0]
    lead = rows_ahead if stencil.area else 0
    source_lead, result_lead = lead * height.stride * window.source.row, lead * window.result.row
    fill = Scratch(fill_length(width, stencil.element.lanes))
    job = InPlace(
        **vars(stencil.job(window, weights, fill, chunk, source_lead=source_lead, result_lead=result_lead)),
        group_channels=stencil.group_channels,
        row_keeps=Scratch(depth.kernel * table_rows),
        row_offsets=Scratch(depth.kernel * table_rows),
        table_rows=table_rows,
        phase_rows=phase_rows,
        places=Scratch(table_rows),
        reduction=stencil.reduction,
        taps=width.kernel,
        at_once=fits_the_registers(stencil.reduction, width.kernel) and not _is_a_plain_image(stencil),
        stride=width.stride,
        is_flat=_is_flat(stencil),
        is_dilated=_is_dilated(stencil),
        tile_rows=tile_rows,
    )
    builder.task(planes_in_place, job, geometry.bands(*band) * ceil_div(geometry.channels, chunk), total)


def variants(element: Element, reduction: int) -> Iterator[Variant]:
    flatness = [False] if reduction == WEIGHTED else [False, True]
    for (taps, stride), is_flat, rows in itertools.product(square_windows(element, reduction), flatness, TILE_ROWS):
        constants = {"reduction": reduction, "taps": taps, "stride": stride, "is_flat": is_flat, "tile_rows": rows}
        at_once = fits_the_registers(reduction, taps)
        for each in {at_once, at_once and stride > 1}:
            yield Variant.of(planes_in_place, element, at_once=each, is_dilated=False, **constants)
        if takes_dilation(reduction, taps, stride):
            yield Variant.of(planes_in_place, element, at_once=at_once, is_dilated=True, **constants)
