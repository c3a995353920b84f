"""Winograd's transforms on a tile of vectors, unrolled from the generated matrices."""

import functools
import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from ..._codegen.code import Code, Value
from ..._codegen.jit import leaf
from ..._codegen.job import Job, JobReader
from ..._codegen.primitive import primitive
from ..._codegen.types import Constant, Pointer
from ..._microkernels.shapes import Grid
from .matrices import balanced

Product = Callable[[Code, np.ndarray, list[Value]], Iterable[Value]]
_FROM_POINTS = "output", "weight.T"  # names of matrices


class Tile(Job):
    tile_height: Constant
    tile_width: Constant
    kernel_height: Constant
    kernel_width: Constant


def _combination(code: Code, factors: Sequence, values: Sequence[Value]) -> Value:
    """Starts from a factor of 1 where there is one, which saves a multiplication."""
    terms = sorted(((f, value) for f, value in zip(factors, values, strict=True) if f), key=lambda term: term[0] != 1)
    (factor, result), *rest = terms
    if factor != 1:
        result = code.multiply(code.constant(float(factor)), result)
    for factor, value in rest:
        if abs(factor) == 1:
            result = (code.add if factor > 0 else code.subtract)(result, value)
        else:
            result = code.fma(code.constant(float(factor)), value, result)
    return result


def to_points(code: Code, matrix: np.ndarray, values: list[Value]) -> Iterator[Value]:
    """The rows of +p and -p are the sum and difference of the same two halves.

    Each point is emitted only when it is asked for, so a caller that uses it at once needs few registers.
    """
    yield _combination(code, matrix[0], values)
    for plus, minus in zip(matrix[1:-1:2], matrix[2:-1:2], strict=True):
        even, odd = (plus + minus) / 2, (plus - minus) / 2
        scale = next(factor for factor in odd[::-1] if factor)
        halves = _combination(code, even, values), _combination(code, odd / scale, values)
        yield from (_combination(code, (1, sign * scale), halves) for sign in (1, -1))
    yield _combination(code, matrix[-1], values)


def _from_points(code: Code, matrix: np.ndarray, values: list[Value]) -> list[Value]:
    """Even rows need only the sums of the values at +p and -p, and odd rows their differences."""
    pairs = list(zip(values[1:-1:2], values[2:-1:2], strict=True))
    folded = [[values[0], *(join(*pair) for pair in pairs), values[-1]] for join in (code.add, code.subtract)]
    return [_combination(code, [row[0], *row[1:-1:2], row[-1]], folded[i % 2]) for i, row in enumerate(matrix)]


def _one_axis(code: Code, product: Product, matrix: np.ndarray, count: int, source: Grid, target: Grid) -> None:
    """Multiply each of `count` columns by `matrix`."""
    with code.loop(count) as column:
        start, end = (code.at(grid.data, column, grid.column) for grid in (source, target))
        values = [code.load(code.at(start, i, source.row)) for i in range(matrix.shape[1])]
        for i, result in enumerate(product(code, matrix, values)):
            code.store(code.at(end, i, target.row), result)


def _swapped(grid: Grid) -> Grid:
    return Grid(grid.data, grid.column, grid.row)


def _transform(code: Code, job: JobReader, which: str, source: Grid, target: Grid) -> None:
    product, matrix_of = _from_points if which in _FROM_POINTS else to_points, operator.attrgetter(which)
    down = matrix_of(balanced(job.tile_height, job.kernel_height))
    across = matrix_of(balanced(job.tile_width, job.kernel_width))
    if across.size == 1:
        _one_axis(code, product, down, 1, source, target)
    elif down.size == 1:
        _one_axis(code, product, across, 1, _swapped(source), _swapped(target))
    else:
        rows, columns = len(down), across.shape[1]
        half = Grid(code.buffer(rows * columns), columns * code.lanes, code.lanes)
        _one_axis(code, product, down, columns, source, half)
        _one_axis(code, product, across, rows, _swapped(half), _swapped(target))


@contextmanager
def each_vector(code: Code, channels: Value, *grids: Grid) -> Iterator[list[Grid]]:
    """A loop over the channels, with the grids moved to the vector in hand."""
    with code.loop(code.vectors_for(channels)) as vector:
        yield [grid._replace(data=code.at(grid.data, vector, code.lanes)) for grid in grids]


def cells_of(code: Code, grid: Grid, rows: int, columns: int) -> list[Value]:
    starts = [code.at(grid.data, i, grid.row) for i in range(rows)]
    return [code.load(code.at(start, j, grid.column)) for start in starts for j in range(columns)]


def transformer(which: str) -> Callable[..., None]:
    """A primitive that multiplies both axes of a tile by the matrix of this name, such as "output" or "output.T"."""

    @primitive()
    def transform(code: Code, job: JobReader, source: Grid, target: Grid, channels: Value) -> None:
        with each_vector(code, channels, source, target) as grids:
            _transform(code, job, which, *grids)

    return transform


_inputs, _weights, _outputs = map(transformer, ("input", "weight", "output"))


@primitive()
def _raise_largest(code: Code, job: JobReader, weights: Grid, channels: Value, largest: Value) -> None:
    best = code.variable(code.splat_of(largest))
    with each_vector(code, channels, weights) as (taps,):
        values = cells_of(code, taps, job.kernel_height, job.kernel_width)
        code.builder.store(code.largest_magnitude([*values, code.builder.load(best)]), best)
    code.builder.store(code.largest_lane(code.builder.load(best)), largest)


@primitive()
def _flag_overflow(code: Code, job: JobReader, outputs: Grid, channels: Value, peak: Value) -> None:
    with each_vector(code, channels, outputs) as (cells,):
        total = functools.reduce(code.add, cells_of(code, cells, job.tile_height, job.tile_width))
        code.store(peak, code.largest_magnitude([code.subtract(total, total), code.load(peak)]))


@leaf
def transform_inputs(job: Tile, source: Grid, target: Grid, channels: int) -> None:
    _inputs(job, source, target, channels)


@leaf
def transform_weights(job: Tile, source: Grid, target: Grid, channels: int, largest: Pointer) -> None:
    """It also raises the number at `largest` to the largest magnitude of these weights, for the guard."""
    _raise_largest(job, source, channels, largest)
    _weights(job, source, target, channels)


@leaf
def transform_outputs(job: Tile, source: Grid, target: Grid, channels: int, peak: Pointer) -> None:
    """An output that is not finite makes the vector at `peak` NaN, so that the tile fails the guard's test."""
    _outputs(job, source, target, channels)
    _flag_overflow(job, target, channels, peak)
