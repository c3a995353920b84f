"""Finds each cell's nearest background cell, after Maurer, Qi and Raghavan (2003).

Along the first axis that takes one scan down and one up, with a column in each lane. Along each later axis, every cell
of a line is a parabola, whose height is its squared distance so far, and the line's new squared distances are their
lower envelope. Building that needs a stack, so it is scalar.

`nearest` holds the background cell's flat index over the axes done so far, as a float. A tie goes to the lower index,
and the arithmetic is in SciPy's order, so both give the same cell.
"""

import math

from ...._codegen.code import Code, Value
from ...._codegen.jit import kernel
from ...._codegen.job import Job, JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Constant, Pointer, Scalar, Work
from ...._codegen.vectors import lanes, load, square_root, store
from ...._microkernels.runs import fill_run, transpose
from ...._microkernels.shapes import Matrix
from ...._operations.geometry import ceil_div

SCANNED_COLUMNS = 512  # in an item of the first axis
LINES = 16  # in an item of a later axis


class ColumnScan(Job):
    """The arrays are dense matrices, with a row for each position along the first axis."""

    x: Pointer
    squares: Work  # of the distances
    nearest: Work
    rows: int
    columns: int
    spacing: Scalar
    steps: Work  # for each column of the item, those that the scan has taken since it met the background
    finds_nearest: Constant


def _step(code: Code, job: JobReader, column: Value, cells: Value) -> Value:
    """Moves the scan on to these cells, which are 0 in the background."""
    place = code.at(job.steps, column)
    further = code.add(code.load(place), code.constant(1))
    steps = code.builder.select(code.compare(cells, "==", code.vector(None)), code.vector(None), further)
    code.store(place, steps)
    return steps


@primitive()
def _scan_down(code: Code, job: JobReader, cell: Value, column: Value, count: Value) -> None:
    work = code.at_work()

    def emit(mask: Value) -> None:
        work.store(code.at(job.squares, cell), _step(work, job, column, code.load(code.at(job.x, cell), mask)), mask)

    code.on_first(count, emit)


@primitive()
def _scan_up(code: Code, job: JobReader, cell: Value, column: Value, count: Value, row: Value) -> None:
    code = code.at_work()

    def emit(mask: Value) -> None:
        above = code.load(code.at(job.squares, cell), mask)
        below = _step(code, job, column, above)
        offset = code.builder.select(code.compare(below, "<", above), below, code.builder.fneg(above))
        distance = code.multiply(offset, code.splat(job.spacing))
        code.store(code.at(job.squares, cell), code.multiply(distance, distance), mask)
        if job.finds_nearest:
            code.store(code.at(job.nearest, cell), code.add(code.splat_integer(row), offset), mask)

    code.on_first(count, emit)


def scan_columns(job: ColumnScan, item: int, previous: int) -> None:
    first = item * SCANNED_COLUMNS
    count = min(SCANNED_COLUMNS, job.columns - first)
    fill_run(job.steps, math.inf, count + lanes(job))
    for row in range(job.rows):
        for j in range(0, count, lanes(job)):
            _scan_down(job, row * job.columns + first + j, j, count - j)
    fill_run(job.steps, math.inf, count + lanes(job))
    for row in range(job.rows - 1, -1, -1):
        for j in range(0, count, lanes(job)):
            _scan_up(job, row * job.columns + first + j, j, count - j, row)


class Envelopes(Job):
    """The arrays are dense, with the shape (outer, length, inner). The lines run along the middle axis."""

    squares: Pointer
    nearest: Pointer
    outer: int
    length: int
    inner: int
    spacing: Scalar
    takes_root: int
    own_squares: Pointer  # these two hold an item's lines, where those are not adjacent in the arrays
    own_nearest: Pointer
    places: Pointer  # these three are the stack of parabolas
    heights: Pointer
    sources: Pointer  # the `nearest` of each
    finds_nearest: Constant


@kernel
def _is_hidden(job: Envelopes, middle: int, place: float, height: float) -> bool:
    """Whether this parabola of the stack lies nowhere below both the one before it and a new one."""
    left = (job.places[middle] - job.places[middle - 1]) * job.spacing
    right = (place - job.places[middle]) * job.spacing
    both = left + right
    return both * job.heights[middle] - right * job.heights[middle - 1] - left * height - left * right * both > 0


@kernel
def _square_from(job: Envelopes, parabola: int, place: float) -> float:
    distance = (job.places[parabola] - place) * job.spacing
    return job.heights[parabola] + distance * distance


@kernel
def _stack_parabolas(job: Envelopes, squares: Pointer, nearest: Pointer) -> int:
    """Returns the number of those that form the envelope."""
    count = 0
    for i in range(job.length):
        if squares[i] < math.inf:
            while count > 1 and _is_hidden(job, count - 1, float(i), squares[i]):
                count -= 1
            job.places[count], job.heights[count] = float(i), squares[i]
            if job.finds_nearest:
                job.sources[count] = nearest[i]
            count += 1
    return count


@kernel
def _transform_line(job: Envelopes, squares: Pointer, nearest: Pointer) -> None:
    count, lowest = _stack_parabolas(job, squares, nearest), 0
    for i in range(job.length if count else 0):
        square = _square_from(job, lowest, float(i))
        while lowest + 1 < count and _square_from(job, lowest + 1, float(i)) < square:
            lowest += 1
            square = _square_from(job, lowest, float(i))
        squares[i] = square
        if job.finds_nearest:
            nearest[i] = job.sources[lowest] * job.length + job.places[lowest]
    for i in range(0, job.length if job.takes_root else 0, lanes(job)):
        store(squares + i, square_root(load(squares + i, job.length - i)), job.length - i)


@kernel
def _transform_lines(job: Envelopes, squares: Pointer, nearest: Pointer, count: int) -> None:
    for start in range(0, count * job.length, job.length):
        _transform_line(job, squares + start, nearest + start)


def lower_envelopes(job: Envelopes, item: int, previous: int) -> None:
    if job.inner == 1:
        start = item * LINES * job.length
        _transform_lines(job, job.squares + start, job.nearest + start, min(LINES, job.outer - item * LINES))
        return
    outer, block = divmod(item, ceil_div(job.inner, LINES))
    start, count = outer * job.length * job.inner + block * LINES, min(LINES, job.inner - block * LINES)
    squares, own_squares = Matrix(job.squares + start, job.inner), Matrix(job.own_squares, job.length)
    nearest, own_nearest = Matrix(job.nearest + start, job.inner), Matrix(job.own_nearest, job.length)
    transpose(job, squares, job.length, count, own_squares)
    if job.finds_nearest:
        transpose(job, nearest, job.length, count, own_nearest)
    _transform_lines(job, job.own_squares, job.own_nearest, count)
    transpose(job, own_squares, count, job.length, squares)
    if job.finds_nearest:
        transpose(job, own_nearest, count, job.length, nearest)
