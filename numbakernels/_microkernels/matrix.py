"""The matrix product and its register tile, on which every dense convolution spends its time."""

from .._codegen.code import Code, Value
from .._codegen.cpu import LINE_BYTES, vector_path
from .._codegen.jit import kernel, routine
from .._codegen.job import JobReader
from .._codegen.primitive import primitive
from .._codegen.types import Table
from .._codegen.vectors import address_of, lanes, line_elements, prefetch, tile_rows
from .._operations.geometry import Span, ceil_div
from .shapes import Ahead, Indexed, Matrix, Sink, Wishes
from .window import Window

Sums = dict[tuple[int, int], Value]  # variables, by row and vector
PREFETCHES_PER_STEP = 2


def _accumulate(code: Code, left: Indexed, panel: Matrix, ahead: Ahead, rows: int, vectors: int) -> Sums:
    builder = code.builder
    sums = {(i, j): code.variable(code.vector(None)) for i in range(rows) for j in range(vectors)}
    lines = [code.at(left.data, code.read(left.starts, i)) for i in range(rows)]
    with code.loop(left.depth) as step:
        upcoming = code.at(ahead.panel, step, ahead.stride)
        for n in range(min(PREFETCHES_PER_STEP, -(-vectors * vector_path().vector_bytes // LINE_BYTES))):
            code.prefetch(code.at(upcoming, n * LINE_BYTES // code.element.stored.itemsize))
        code.prefetch(builder.inttoptr(code.read(ahead.wishes, step), upcoming.type))
        offset, line = code.read(left.offsets, step), code.at(panel.data, step, panel.stride)
        weights = [code.load(code.at(line, j, code.lanes)) for j in range(vectors)]
        for i in range(rows):
            factor = code.splat(code.read(lines[i], offset))
            for j in range(vectors):
                builder.store(code.fma(weights[j], factor, builder.load(sums[i, j])), sums[i, j])
    return sums


def _cells(code: Code, sums: Sums, matrix: Matrix) -> list[tuple[Value, Value]]:
    """Each sum with its address in `matrix`."""
    return [(total, code.at(code.at(matrix.data, i, matrix.stride), j, code.lanes)) for (i, j), total in sums.items()]


def _add_matrix(code: Code, sums: Sums, matrix: Matrix) -> None:
    for total, address in _cells(code, sums, matrix):
        code.update(total, code.add, code.load(address))


def _prefetch_result(code: Code, job: JobReader, sink: Sink, rows: int, vectors: int) -> None:
    """The lines arrive during the arithmetic, rather than holding up the stores after it."""
    columns = range(0, vectors * code.lanes, LINE_BYTES // code.element.stored.itemsize)
    residual = code.builder.select(code.present(job.residual), job.residual, job.y)
    with code.loop(rows) as row:
        for array in (job.y, residual):
            for column in columns:
                code.prefetch(code.at(code.at(array, row, sink.stride), code.plus(sink.offset, column)))


def _finish(code: Code, job: JobReader, sums: Sums, sink: Sink) -> None:
    """The same arithmetic as a scatter's, without the trip through scratch."""
    builder = code.builder
    with builder.if_then(code.present(job.bias)):
        bias = code.at(job.bias, sink.channel)
        with builder.if_else(code.holds(job.planar, "!=", 0)) as (by_row, by_column):
            with by_row:
                for (i, _), total in sums.items():
                    code.update(total, code.add, code.splat(code.read(bias, i)))
            with by_column:
                _add_matrix(code, sums, Matrix(bias, 0))
    with builder.if_then(code.present(job.residual)):
        _add_matrix(code, sums, Matrix(code.at(job.residual, sink.offset), sink.stride))
    low, high = code.splat(job.low), code.splat(job.high)
    for total, address in _cells(code, sums, Matrix(code.at(job.y, sink.offset), sink.stride)):
        code.store(address, code.clamp(builder.load(total), low, high))


@primitive()
def multiply_tile(
    code: Code,
    job: JobReader,
    left: Indexed,
    panel: Matrix,
    vectors: Value,
    ahead: Ahead,
    partial: Matrix,
    resume: Value,
    sink: Sink,
) -> None:
    """Compute `left @ panel` for up to a register tile of rows and `vectors` whole vectors.

    The product starts from zero and is added to `partial` afterwards if `resume` is set: summing
    in blocks keeps the rounding error low. It goes to `sink` if there is one, else to `partial`.
    """
    path, builder = vector_path(), code.builder

    def emit(case: int) -> None:
        rows, width = divmod(case, 8)
        with builder.if_then(code.holds(sink.stride, "!=", 0)):
            _prefetch_result(code, job, sink, rows, width)
        sums = _accumulate(code, left, panel, ahead, rows, width)
        with builder.if_then(code.holds(resume, "!=", 0)):
            _add_matrix(code, sums, partial)
        with builder.if_else(code.holds(sink.stride, "!=", 0)) as (finished, unfinished):
            with finished:
                _finish(code, job, sums, sink)
            with unfinished:
                for total, address in _cells(code, sums, partial):
                    code.store(address, builder.load(total))

    cases = [8 * (i + 1) + j + 1 for i in range(path.tile_rows) for j in range(path.tile_vectors)]
    code.switch(code.plus(code.times(left.rows, 8), vectors), cases, emit)


class Product(Window):
    bands: int
    scatters: int  # whether the sums are transposed into planes
    left_lead: int  # if the left operand lies in the order of its use, how far ahead to prefetch it
    groups: int
    product_depth: int
    depth_block: int
    panels: int  # per group
    panel_width: int
    starts: Table  # of the left operand
    offsets: Table


@kernel
def panel_channels(job: Product, group: int, panel: int) -> Span:
    per_group, first = job.out_channels // job.groups, panel * job.panel_width
    return Span(group * per_group + first, min(job.panel_width, per_group - first))


@kernel
def product_steps(rows: int, depth: int) -> int:
    return ceil_div(rows, tile_rows()) * depth


@kernel
def timed_wishes(job: Product, table: Table, count: int, steps: int) -> Wishes:
    """Wishes that are granted in the last of so many steps, so that they are not evicted again.

    A block of harmless ones follows, for the steps that have nothing to prefetch.
    """
    for i in range(count, count + job.depth_block):
        table[i] = address_of(table)
    return Wishes(table, min(0, count - steps), count)


@kernel
def later(wishes: Wishes, steps: int) -> Wishes:
    return Wishes(wishes.table, wishes.position + steps, wishes.size)


@routine
def multiply(
    job: Product, left: Indexed, panel: Matrix, columns: int, partial: Matrix, sink: Sink, wishes: Wishes
) -> None:
    """`left @ panel`, into `sink` if there is one and else into `partial`.

    A block of the panel stays in the nearest cache while the tiles of rows pass over it, and
    between them they prefetch the next block. The tiles share the rows evenly, so none is thin.
    """
    vectors, tiles = ceil_div(columns, lanes(job)), ceil_div(left.rows, tile_rows())
    height, taller = divmod(left.rows, tiles)
    share = min(ceil_div(panel.stride, tiles), PREFETCHES_PER_STEP * line_elements(job))
    for first in range(0, left.depth, job.depth_block):
        depth = min(job.depth_block, left.depth - first)
        block = Matrix(panel.data + first * panel.stride, panel.stride)
        sink_stride = sink.stride if first + depth == left.depth else 0
        row = 0
        for tile in range(tiles):
            rows = height + 1 if tile < taller else height
            if job.left_lead:
                upcoming = left.data + (left.offsets[first] + left.starts[row] + job.left_lead)
                for i in range(0, rows * depth, line_elements(job)):
                    prefetch(upcoming + i)
            position = wishes.position + first * tiles + tile * depth
            wish = wishes.table + (position if 0 <= position < wishes.size else wishes.size)
            multiply_tile(
                job,
                Indexed(left.data, left.starts + row, rows, left.offsets + first, depth),
                block,
                vectors,
                Ahead(block.data + depth * (panel.stride + tile * share), share, wish),
                Matrix(partial.data + row * partial.stride, partial.stride),
                first,
                Sink(sink.offset + row * sink.stride, sink_stride, sink.channel + (row if job.planar else 0)),
            )
            row += rows
