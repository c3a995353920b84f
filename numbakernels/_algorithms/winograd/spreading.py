"""Transforms the tiles of an image into points, laid out for the matrix product."""

from typing import NamedTuple

from ..._codegen.calls import call_address
from ..._codegen.jit import kernel
from ..._codegen.types import Leaf, Pointer
from ..._codegen.vectors import lanes
from ..._microkernels.gather import gather_pixels
from ..._microkernels.shapes import Grid
from ..._microkernels.window import Box, Strip, Window, band_at, box_under, offset_of
from ..._operations.geometry import Span, ceil_div


class Spreading(NamedTuple):
    """The layout of transformed tiles, which is `[point, slab, tile, channel]`. A slab is some adjacent channels."""

    strip: Pointer
    block: int  # tiles
    run: int  # tiles that are gathered together
    chunk: int  # channels that are gathered together
    slab: int  # channels; a multiple of the chunk
    point_columns: int
    step: int  # between points
    transform: Leaf


@kernel
def run_at(job: Window, tile: int, most: int) -> Box:
    """The outputs of up to `most` tiles from this one on that share a row."""
    first = band_at(job, tile)
    columns = min(most * job.band_columns, job.width.out - first.left)
    return Box(first.image, first.plane, first.top, first.left, first.rows, columns)


@kernel
def _readable_in_place(job: Window, box: Box, channels: Span) -> bool:
    inside = 0 <= box.plane < job.depth.size
    inside = inside and box.top >= 0 and box.top + box.rows <= job.height.size
    inside = inside and box.left >= 0 and box.left + box.columns <= job.width.size
    return inside and not job.planar and not job.reader.converter and channels.count % lanes(job) == 0


@kernel
def tiles_in(job: Window, run: Box) -> int:
    return ceil_div(run.columns, job.band_columns)


@kernel
def box_under_tiles(job: Window, run: Box, plane: int) -> Box:
    """The input of whole tiles, in one plane of the kernel, also where the result ends within them."""
    whole = Box(run.image, run.plane, run.top, run.left, job.band_rows, tiles_in(job, run) * job.band_columns)
    return box_under(job, whole, plane)


@kernel
def pixels_of(job: Window, layout: Spreading, box: Box, chunk: Span) -> Grid:
    """The box's pixels with channels last: in the input itself if possible, and otherwise gathered into the strip."""
    if _readable_in_place(job, box, chunk):
        return Grid(job.x + offset_of(job.source, box, chunk.first), job.source.row, job.source.column)
    pixels = Grid(layout.strip, (box.columns | 1) * layout.chunk, layout.chunk)
    gather_pixels(job, box, 1, 1, chunk, Strip(pixels.data, pixels.row, pixels.column))
    return pixels


@kernel
def transform_run(job: Window, layout: Spreading, pixels: Grid, tiles: Span, chunk: Span, points: Pointer) -> None:
    """`tiles` and `chunk` count from the tile and the channel whose place is `points`."""
    lane = chunk.first % layout.slab
    slab = points + ((chunk.first - lane) * layout.block + tiles.first * layout.slab + lane)
    for i in range(tiles.count):
        source = Grid(pixels.data + i * job.band_columns * pixels.column, pixels.row, pixels.column)
        target = Grid(slab + i * layout.slab, layout.point_columns * layout.step, layout.step)
        call_address(layout.transform, job, source, target, chunk.count)
