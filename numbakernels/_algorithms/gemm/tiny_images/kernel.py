"""Convolves many tiny images at once. An item transposes some, so that each lane holds one, and then multiplies.

To the gather and the scatter, the images are the channels of one planar row, whose pixels are an image's cells.
"""

from ...._codegen.jit import kernel
from ...._codegen.types import Pointer, Table
from ...._codegen.vectors import present
from ...._microkernels.gather import gather_pixels
from ...._microkernels.matrix import Product, multiply, nowhere, schedule_prefetches
from ...._microkernels.runs import copy_run, fill_run
from ...._microkernels.scatter import scatter_pixels
from ...._microkernels.shapes import Indexed, Matrix
from ...._microkernels.window import Box, Strip
from ...._operations.geometry import piece_of


class AcrossImages(Product):
    """`k` covers one line of the kernel: its columns, for all input channels. The tables count elements."""

    chunk: int  # images in an item
    cells: Pointer  # in the input's order
    padded: Pointer  # with channels last
    sources: Table  # for each of those, where it lies among the cells, or -1 for the fill
    padded_cells: int
    windows: Table  # where each output pixel's starts
    pixels: int
    lines: Table  # where each line of the kernel starts in a window
    line_count: int
    line_length: int  # in the weights
    filters: int
    filter_biases: Pointer
    sums: Pointer  # in the result's order
    filter_step: int
    pixel_step: int


@kernel
def _pad(job: AcrossImages) -> None:
    for i in range(job.padded_cells):
        if job.sources[i] < 0:
            fill_run(job.padded + i * job.chunk, job.fill, job.chunk)
        else:
            copy_run(job.padded + i * job.chunk, job.cells + job.sources[i], 1, job.chunk)


def across_images(job: AcrossImages, item: int, previous: int) -> None:
    images = piece_of(job.channels, item, job.chunk)
    gather_pixels(job, Box(0, 0, 0, 0, 1, job.width.size), 1, 1, images, Strip(job.cells, 0, job.chunk))
    _pad(job)
    prefetches, has_bias = schedule_prefetches(job, 0, 0), 1 if present(job.filter_biases) else 0
    for pixel in range(job.pixels):
        sums = Matrix(job.sums + pixel * job.pixel_step, job.filter_step)
        for i in range(job.filters * has_bias):
            fill_run(sums.data + i * sums.stride, job.filter_biases[i], job.chunk)
        for line in range(job.line_count):
            weights = Indexed(job.weights + line * job.line_length, job.starts, job.filters, job.offsets, job.k)
            cells = Matrix(job.padded + (job.windows[pixel] + job.lines[line]), job.chunk)
            multiply(job, weights, cells, job.chunk, sums, line + has_bias, nowhere(job), prefetches)
    scatter_pixels(job, Box(0, 0, 0, 0, 1, job.width.out), images, Strip(job.sums, 0, job.chunk))
