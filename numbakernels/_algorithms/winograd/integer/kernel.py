"""Transforms a band's tiles, multiplies them point by point, and transforms the sums back. Nothing is rounded.

The image and the weights are 16-bit numbers, two channels to a 32-bit word. Pointers and strides count words.
"""

import functools
from collections.abc import Sequence

from ...._codegen.code import Code, Value
from ...._codegen.job import Job
from ...._codegen.primitive import primitive
from ...._codegen.types import Element, Pointer
from ...._microkernels.matrix import multiply, nowhere, panel_channels
from ...._microkernels.scatter import scatter_pixels
from ...._microkernels.shapes import Grid, Indexed, Matrix, PrefetchList
from ...._microkernels.window import Box, Strip, band_at
from ...._operations.geometry import Span, ceil_div
from ...gemm.direct.kernel import Direct, gather_band
from ..rules import INTEGER_GAIN
from ..transforms import cells_of, each_vector

POINTS = 16
Rows = Sequence[Sequence[int]]
_INPUT = (1, 0, -1, 0), (0, 1, 1, 0), (0, -1, 1, 0), (0, 1, 0, -1)
_WEIGHT = (2, 0, 0), (1, 1, 1), (1, -1, 1), (0, 0, 2)  # twice the usual matrix, whose halves are not whole numbers
_OUTPUT = (1, 1, 1, 0), (0, 1, -1, -1)


def _transformed(code: Code, matrix: Rows, source: Grid) -> list[list[Value]]:
    """`matrix @ source @ matrix.T`, where each cell is a vector."""

    def product(values: Sequence[Value]) -> list[Value]:
        terms = [[code.multiply(code.constant(f), v) for f, v in zip(row, values, strict=True) if f] for row in matrix]
        return [functools.reduce(code.add, each) for each in terms]

    side = len(matrix[0])
    cells = cells_of(code, source, side, side)
    return [product(row) for row in zip(*(product(cells[j::side]) for j in range(side)), strict=True)]


def _store(code: Code, target: Grid, cells: list[list[Value]]) -> None:
    for i, row in enumerate(cells):
        for j, cell in enumerate(row):
            code.store(code.at(code.at(target.data, i, target.row), j, target.column), cell)


def _to_points(matrix: Rows, code: Code, source: Grid, target: Grid, words: Value) -> None:
    halves = Code(code.builder, Element.of("i2"), 2 * code.lanes)
    with each_vector(code, words, source, target) as (cells, points):
        _store(halves, points, _transformed(halves, matrix, cells))


@primitive()
def _transform_inputs(code: Code, _: Value, source: Grid, target: Grid, words: Value) -> None:
    _to_points(_INPUT, code, source, target, words)


@primitive()
def _transform_weights(code: Code, _: Value, source: Grid, target: Grid, words: Value) -> None:
    _to_points(_WEIGHT, code, source, target, words)


@primitive()
def _transform_outputs(code: Code, _: Value, source: Grid, target: Grid, channels: Value) -> None:
    shift = code.constant(INTEGER_GAIN.bit_length() - 1)
    with each_vector(code, channels, source, target) as (points, cells):
        _store(code, cells, [[code.builder.ashr(v, shift) for v in row] for row in _transformed(code, _OUTPUT, points)])


class IntegerPacking(Job):
    """From the direct product's `[panel, tap, word, channel]` to `[panel, point, word, channel]`."""

    source: Pointer
    y: Pointer
    size: int  # of one tap or point of a panel


def pack_integer_winograd(job: IntegerPacking, item: int, previous: int) -> None:
    taps = Grid(job.source + item * 9 * job.size, 3 * job.size, job.size)
    _transform_weights(job, taps, Grid(job.y + item * POINTS * job.size, 4 * job.size, job.size), job.size)


class IntegerWinograd(Direct):
    """A band has whole tiles. `starts` is that of `inputs`, and `sums` holds one panel's results for the band."""

    inputs: Pointer  # `[point, tile, word]`
    input_pitch: int  # between tiles
    input_step: int  # between points
    products: Pointer  # `[point, tile, channel]`, of one panel
    product_step: int


def integer_winograd(job: IntegerWinograd, item: int, previous: int) -> None:
    """An item is one panel of one band."""
    index, panel = divmod(item, job.panels.number)
    band, channels, width = band_at(job, index), panel_channels(job.panels, 0, panel), job.panels.width
    rows, columns = ceil_div(band.rows, 2), ceil_div(band.columns, 2)  # of tiles
    if previous // job.panels.number != index:
        gather_band(job, Box(band.image, band.plane, band.top, band.left, 2 * rows, 2 * columns), Span(0, job.channels))
        down, across = job.strides.row // 2, job.strides.column // 2
        for i in range(rows):
            for j in range(columns):
                pixels = Grid(job.strip + 2 * (i * down + j * across), down, across)
                points = Grid(job.inputs + (i * columns + j) * job.input_pitch, 4 * job.input_step, job.input_step)
                _transform_inputs(job, pixels, points, job.k)
    for point in range(POINTS):
        left = Indexed(job.inputs + point * job.input_step, job.starts, rows * columns, job.offsets, job.k)
        weights = Matrix(job.weights + (panel * POINTS + point) * job.k * width, width)
        products = Matrix(job.products + point * job.product_step, width)
        multiply(job, left, weights, channels.count, products, 0, nowhere(job), PrefetchList(0, 0))
    results = Strip(job.sums, 2 * columns * width, width)
    for i in range(rows):
        for j in range(columns):
            points = Grid(job.products + (i * columns + j) * width, 4 * job.product_step, job.product_step)
            pixels = Grid(results.data + 2 * (i * results.row + j * width), results.row, width)
            _transform_outputs(job, points, pixels, channels.count)
    scatter_pixels(job, band, channels, results)
