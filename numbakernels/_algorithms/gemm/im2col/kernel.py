"""Blocked im2col: write one band's patches to scratch, then multiply."""

from ...._codegen.jit import kernel
from ...._codegen.types import Pointer
from ...._codegen.vectors import lanes
from ...._microkernels.matrix import Product, later, multiply, panel_channels, product_steps, schedule_prefetches
from ...._microkernels.scatter import scatter_planes
from ...._microkernels.shapes import Indexed, Matrix
from ...._microkernels.window import Box, Strip, band_at, destination_at
from ...._operations.geometry import Span, ceil_div
from ...tensor.im2col.kernel import gather_patches
from ..direct.kernel import is_one_run, list_band_lines, multiply_band


class Im2col(Product):
    patches: Pointer
    patch_pitch: int  # between rows of the patch matrix
    tap_pitch: int  # within a row, if that is a patch
    sums: Pointer
    tile_pixels: int


def im2col_pixels(job: Im2col, item: int, previous: int) -> None:
    """Channels last: a patch per row, times packed weights. An item is a panel of a group of a band."""
    unit, panel = divmod(item, job.panels.number)
    index, group = divmod(unit, job.panels.groups)
    band, channels = band_at(job, index), job.channels // job.panels.groups
    if previous // job.panels.number != unit:
        strip = Strip(job.patches, band.columns * job.patch_pitch, job.patch_pitch)
        gather_patches(job, band, Span(group * channels, channels), strip, job.tap_pitch)
    multiply_band(job, index, job.patches, group, panel, job.sums)


@kernel
def _scatter_run(job: Im2col, band: Box, pixels: Span, outputs: Span) -> None:
    """Some pixels of the band, which may run on from one row to the next."""
    done = 0
    while done < pixels.count:
        row, column = divmod(pixels.first + done, band.columns)
        count = pixels.count - done if job.rows_join else min(pixels.count - done, band.columns - column)
        run = Box(band.image, band.plane, band.top + row, band.left + column, 1, count)
        scatter_planes(job, run, outputs, Strip(job.sums + done, 0, job.tile_pixels))
        done += count


def im2col_planes(job: Im2col, item: int, previous: int) -> None:
    """Channels first: OIHW weights as they are, times a patch per column. Nothing is packed or transposed."""
    unit, panel = divmod(item, job.panels.number)
    index, group = divmod(unit, job.panels.groups)
    band, channels, sums = band_at(job, index), job.channels // job.panels.groups, Matrix(job.sums, job.tile_pixels)
    if previous // job.panels.number != unit:
        strip = Strip(job.patches, band.columns, job.k // channels * job.patch_pitch)
        gather_patches(job, band, Span(group * channels, channels), strip, job.patch_pitch)
    outputs, pixels = panel_channels(job.panels, group, panel), band.rows * band.columns
    left = Indexed(job.weights + outputs.first * job.k, job.starts, outputs.count, job.offsets, job.k)
    steps, count = product_steps(left.rows, left.k), list_band_lines(job, index, group, panel)
    prefetches = schedule_prefetches(job, count, steps * ceil_div(pixels, job.tile_pixels))
    for first in range(0, pixels, job.tile_pixels):
        run = Box(band.image, band.plane, band.top, band.left + first, 1, min(job.tile_pixels, pixels - first))
        fused = run.columns % lanes(job) == 0 and is_one_run(job, band)
        destination = destination_at(job, run, outputs.first, job.result.channel if fused else 0)
        multiply(job, left, Matrix(job.patches + first, job.patch_pitch), run.columns, sums, 0, destination, prefetches)
        prefetches = later(prefetches, steps)
        if not fused:
            _scatter_run(job, band, Span(first, run.columns), outputs)
