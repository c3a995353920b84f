"""Multiplies the weights, where they lie, by a few vectors. The lanes run along K.

Each weight is used only once for each image, so packing the weights would cost more than the whole layer.
"""

from ...._codegen.code import Code, Value
from ...._codegen.job import JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Pointer
from ...._microkernels.gather import gather_pixels
from ...._microkernels.scatter import scatter_pixels
from ...._microkernels.shapes import Matrix
from ...._microkernels.summation import block_terms
from ...._microkernels.window import Box, Strip, Window
from ...._operations.geometry import Span, piece_of

ROWS = 8  # of the weights, which share the loads of a pixel


class Dots(Window):
    """The images are the pixels of one row."""

    weights: Pointer
    chunk: int  # output channels in an item
    pixels: Pointer
    sums: Pointer


@primitive()
def _dot_rows(code: Code, job: JobReader, weights: Matrix, rows: Value, pixel: Value, sums: Value) -> None:
    """Multiplies a pixel by up to `ROWS` rows of weights. If there are fewer, the last row is repeated."""
    builder, k, block = code.builder, job.channels, block_terms(code.element.work) * code.lanes
    numbers = [code.least(i, code.plus(rows, -1)) for i in range(ROWS)]
    totals = [code.variable(code.vector(None)) for _ in numbers]
    with code.loop(builder.udiv(code.plus(k, block - 1), k.type(block))) as number:
        first, partial = code.times(number, block), [code.variable(code.vector(None)) for _ in numbers]

        def add_products(place: Value, mask: Value) -> None:
            factor = code.load(code.at(pixel, place), mask)
            for running, row in zip(partial, numbers, strict=True):
                weight = code.load(code.at(code.at(weights.data, row, weights.stride), place), mask)
                builder.store(code.fma(weight, factor, builder.load(running)), running)

        with code.loop(code.vectors_for(code.least(block, builder.sub(k, first)))) as vector:
            place = code.plus(first, code.times(vector, code.lanes))
            code.on_first(builder.sub(k, place), lambda mask: add_products(place, mask))
        for total, running in zip(totals, partial, strict=True):
            code.update(total, code.add, builder.load(running))
    for total, row in zip(totals, numbers, strict=True):
        builder.store(code.total(builder.load(total)), code.at(sums, row))


def dot_products(job: Dots, item: int, previous: int) -> None:
    row, k = Box(0, 0, 0, 0, 1, job.width.size), job.channels
    outputs = piece_of(job.out_channels, item, job.chunk)
    if previous < 0:
        gather_pixels(job, row, 1, 1, Span(0, k), Strip(job.pixels, 0, k))
    for i in range(0, outputs.count, ROWS):
        weights = Matrix(job.weights + (outputs.first + i) * k, k)
        for pixel in range(row.columns):
            _dot_rows(job, weights, outputs.count - i, job.pixels + pixel * k, job.sums + (pixel * job.chunk + i))
    scatter_pixels(job, row, outputs, Strip(job.sums, 0, job.chunk))
