"""Transforms the tiles of an image into points, laid out for the matrix product."""

from typing import NamedTuple

from ..._codegen.calls import call_address
from ..._codegen.jit import kernel, routine
from ..._codegen.types import Leaf, Pointer
from ..._codegen.vectors import lanes
from ..._microkernels.gather import gather_pixels
from ..._microkernels.shapes import Grid
from ..._microkernels.window import Box, Strip, Window, band_at, box_under, offset_of
from ..._operations.geometry import Span, ceil_div


class Spreading(NamedTuple):
    """The points are `[point, slab, tile, channel]`."""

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


@routine
def spread(job: Window, layout: Spreading, tiles: Span, plane: int, channels: Span, points: Pointer) -> None:
    """The input under one plane of the kernel. `points` is the place of the first tile and channel."""
    tile, stop = tiles.first, tiles.first + tiles.count
    while tile < stop:
        run = run_at(job, tile, min(layout.run, stop - tile))
        count = ceil_div(run.columns, job.band_columns)
        box = box_under(
            job, Box(run.image, run.plane, run.top, run.left, job.band_rows, count * job.band_columns), plane
        )
        for first in range(0, channels.count, layout.chunk):
            chunk = Span(channels.first + first, min(layout.chunk, channels.count - first))
            source = Grid(job.x + offset_of(job.source, box, chunk.first), job.source.row, job.source.column)
            if not _readable_in_place(job, box, chunk):
                source = Grid(layout.strip, (box.columns | 1) * layout.chunk, layout.chunk)
                gather_pixels(job, box, 1, 1, chunk, Strip(layout.strip, source.row, source.column))
            lane = first % layout.slab
            slab = points + ((first - lane) * layout.block + (tile - tiles.first) * layout.slab + lane)
            for i in range(count):
                pixels = Grid(source.data + i * job.band_columns * source.column, source.row, source.column)
                target = Grid(slab + i * layout.slab, layout.point_columns * layout.step, layout.step)
                call_address(layout.transform, job, pixels, target, chunk.count)
        tile += count
