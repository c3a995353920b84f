"""Blocked im2col: write one band's patches to scratch, then multiply."""

from ..._codegen.types import Pointer
from ..._codegen.vectors import lanes
from ..._microkernels.matrix import Product, later, multiply, panel_channels, product_steps, schedule_prefetches
from ..._microkernels.prefetch import split_scratch
from ..._microkernels.scatter import finish_run
from ..._microkernels.shapes import Destination, Indexed, Matrix
from ..._microkernels.window import Strip, band_at, offset_of
from ..._operations.geometry import Span, ceil_div
from ..direct.kernel import list_band_lines, multiply_band
from ..patches.kernel import gather_patches


class Im2col(Product):
    patch_pitch: int  # between rows of the patch matrix
    tile_pixels: int


def im2col_pixels(job: Im2col, item: int, previous: int, scratch: Pointer) -> int:
    """Channels last: a patch per row, times packed weights. An item is a panel of a group of a band."""
    unit, panel = divmod(item, job.panels)
    index, group = divmod(unit, job.groups)
    band, channels = band_at(job, index), job.channels // job.groups
    table, sums = split_scratch(job, scratch)
    patches = sums + job.band_rows * job.band_columns * job.panel_width
    if previous // job.panels != unit:
        strip = Strip(patches, band.columns * job.patch_pitch, job.patch_pitch)
        gather_patches(job, band, Span(group * channels, channels), strip, channels)
    multiply_band(job, index, patches, group, panel, sums, table)
    return 0


def im2col_planes(job: Im2col, item: int, previous: int, scratch: Pointer) -> int:
    """Channels first: OIHW weights as they are, times a patch per column. Nothing is packed or transposed."""
    unit, panel = divmod(item, job.panels)
    index, group = divmod(unit, job.groups)
    band, channels = band_at(job, index), job.channels // job.groups
    table, rest = split_scratch(job, scratch)
    sums, patches = Matrix(rest, job.tile_pixels), rest + job.panel_width * job.tile_pixels
    if previous // job.panels != unit:
        strip = Strip(patches, band.columns, job.k // channels * job.patch_pitch)
        gather_patches(job, band, Span(group * channels, channels), strip, job.patch_pitch)
    outputs, pixels = panel_channels(job, group, panel), band.rows * band.columns
    weights = job.weights + outputs.first * job.k
    left = Indexed(weights, job.starts, outputs.count, job.offsets, job.k)
    steps, count = product_steps(left.rows, left.k), list_band_lines(job, table, index, group, panel)
    prefetches = schedule_prefetches(job, table, count, steps * ceil_div(pixels, job.tile_pixels))
    for first in range(0, pixels, job.tile_pixels):
        count, offset = min(job.tile_pixels, pixels - first), offset_of(job.result, band, outputs.first) + first
        fused = count % lanes(job) == 0
        destination = Destination(offset, job.result.channel if fused else 0, outputs.first)
        multiply(job, left, Matrix(patches + first, job.patch_pitch), count, sums, destination, prefetches)
        prefetches = later(prefetches, steps)
        for i in range(0 if fused else outputs.count):
            finish_run(job, sums.data + i * sums.stride, count, outputs.first + i, offset + i * job.result.channel)
    return 0
