"""Sums tiles again without the transforms, which smear one NaN or infinity over a whole tile."""

from ..._codegen.jit import kernel, routine
from ..._codegen.types import Pointer, Table
from ..._microkernels.gather import gather_pixels
from ..._microkernels.matrix import Product, multiply, nowhere, schedule_prefetches
from ..._microkernels.scatter import scatter_pixels
from ..._microkernels.shapes import Indexed, Matrix
from ..._microkernels.window import Box, Strip, band_at, box_under
from ..._operations.geometry import Span, extent
from ..panels.kernel import Weights, pack_rows


class PlainSum(Product):
    """A band is one tile. Groups here are the caller's, which Winograd's own may merge."""

    smeared: Table  # for each tile of a block, whether an output was not finite
    strip: Pointer
    sums: Pointer
    oihw: Weights
    group_in: int
    group_out: int
    plain_chunk: int  # input channels whose weights are packed together
    plain_panel: Pointer
    pixel_starts: Table  # in the strip
    tap_offsets: Table


@kernel
def _tile_sums(job: PlainSum, tile: int) -> Pointer:
    return job.sums + tile * job.band_rows * job.band_columns * job.panels.width


@kernel
def _add_chunk(job: PlainSum, tiles: Span, outputs: Span, inputs: Span) -> None:
    """`inputs` count within the group. The weights are packed once for all the tiles."""
    taps, panel = job.depth.kernel * job.height.kernel * job.width.kernel, Matrix(job.plain_panel, job.panels.width)
    k = min(inputs.count * taps, job.oihw.k)  # fewer for padded filters, which come as one chunk
    pack_rows(job, job.oihw, outputs, Span(inputs.first * taps, k), panel)
    channels = Span(outputs.first // job.group_out * job.group_in + inputs.first, inputs.count)
    row = extent(job.width, job.band_columns) * job.plain_chunk
    left = Indexed(job.strip, job.pixel_starts, job.band_rows * job.band_columns, job.tap_offsets, k)
    prefetches = schedule_prefetches(job, 0, 0)
    for i in range(tiles.count):
        if job.smeared[i]:
            band = band_at(job, tiles.first + i)
            whole = Box(band.image, band.plane, band.top, band.left, job.band_rows, job.band_columns)
            for plane in range(job.depth.kernel):
                strip = Strip(job.strip + plane * extent(job.height, job.band_rows) * row, row, job.plain_chunk)
                gather_pixels(job, box_under(job, whole, plane), 1, 1, channels, strip)
            sums = Matrix(_tile_sums(job, i), panel.stride)
            multiply(job, left, panel, outputs.count, sums, inputs.first, nowhere(job), prefetches)


@routine
def sum_smeared_tiles(job: PlainSum, tiles: Span, channels: Span) -> None:
    first, stop, width = channels.first, channels.first + channels.count, job.panels.width
    while first < stop:
        outputs = Span(first, min(stop - first, job.group_out - first % job.group_out))
        for start in range(0, job.group_in, job.plain_chunk):
            _add_chunk(job, tiles, outputs, Span(start, min(job.plain_chunk, job.group_in - start)))
        for i in range(tiles.count):
            if job.smeared[i]:
                sums = Strip(_tile_sums(job, i), job.band_columns * width, width)
                scatter_pixels(job, band_at(job, tiles.first + i), outputs, sums)
        first += outputs.count
