"""Square transposes in registers, which carry data between the two layouts."""

from collections.abc import Callable

from .._codegen.code import Code, Value
from .._codegen.job import JobReader
from .._codegen.primitive import primitive
from .epilogue import finish
from .shapes import Destination, Matrix

FEW_ROWS = 4


def _transposed(code: Code, rows: list[Value]) -> list[Value]:
    """Exchange the off-diagonal squares of side 1, 2, 4 and so on."""
    width, side = code.lanes, 1
    while side < width:
        upper = [lane + width - side if lane & side else lane for lane in range(width)]
        lower = [lane + side for lane in upper]
        rows = [code.shuffle(rows[i & ~side], rows[i | side], lower if i & side else upper) for i in range(width)]
        side *= 2
    return rows


def lane_totals(code: Code, vectors: list[Value]) -> Value:
    """One vector that holds the sum of each of `block_lanes` vectors. It is a transpose that adds as it goes."""
    width, remaining = code.lanes, dict(enumerate(vectors))
    sides = [1 << power for power in range(width.bit_length() - 1)]
    for side in sides[1:] + sides[:1]:  # single lanes are the dearest to exchange, so they come when few are left
        kept = [lane + width if lane & side else lane for lane in range(width)]
        orders = kept, [lane ^ side for lane in kept]
        remaining = {
            i: code.add(*(code.shuffle(remaining[i], remaining[i | side], order) for order in orders))
            for i in remaining
            if not i & side
        }
    return remaining[0]


def _emit_transpose(
    code: Code, source: Matrix, rows: Value, columns: Value, write: Callable[[list, list, Value], None]
) -> None:
    """Calls `write(vectors, positions, mask)`, for a whole block and for an edge.

    At an edge, positions past the end repeat the last one. They come first and get overwritten.
    """
    width = code.lanes
    whole = code.builder.and_(code.holds(rows, ">=", width), code.holds(columns, ">=", width))
    with code.builder.if_else(whole, likely=True) as (inside, edge):
        with inside:
            vectors = [code.load_raw(code.at(source.data, i, source.stride)) for i in range(width)]
            write(_transposed(code, vectors), list(range(width)), None)
        with edge:
            last_row, last_column, mask = code.plus(rows, -1), code.plus(columns, -1), code.mask(columns)
            starts = [code.at(source.data, code.least(i, last_row), source.stride) for i in range(width)]
            vectors = _transposed(code, [code.load_raw(start, mask) for start in starts])
            positions = [code.least(i, last_column) for i in reversed(range(width))]
            code.storing_first(rows, lambda written: write(vectors[::-1], positions, written))


@primitive()
def transpose_block(code: Code, _: JobReader, source: Matrix, rows: Value, columns: Value, target: Matrix) -> None:
    """Transpose up to `block_lanes` rows and columns."""
    code = code.blocks()

    def write(vectors: list[Value], positions: list[Value], mask: Value) -> None:
        for vector, position in zip(vectors, positions, strict=True):
            code.store_raw(code.at(target.data, position, target.stride), vector, mask)

    _emit_transpose(code, source, rows, columns, write)


@primitive()
def interleave_block(code: Code, _: JobReader, source: Matrix, rows: Value, target: Value) -> None:
    """Transpose `block_lanes` columns of a few rows, such as colours, into a dense target. It needs no masks."""
    code = code.blocks()

    def emit(count: int) -> None:
        a, b, c, d = (code.load_raw(code.at(source.data, min(i, count - 1), source.stride)) for i in range(FEW_ROWS))
        upper, lower = code.shuffle(a, b, range(2 * code.lanes)), code.shuffle(c, d, range(2 * code.lanes))
        order = [row * code.lanes + column for column in range(code.lanes) for row in range(count)]
        whole = Code(code.builder, code.element, len(order), fixed=True)
        whole.store_raw(target, code.shuffle(upper, lower, order))

    code.switch(rows, range(1, FEW_ROWS + 1), emit)


@primitive()
def finish_block(
    code: Code, job: JobReader, source: Matrix, pixels: Value, channels: Value, destination: Destination
) -> None:
    """Transpose pixels into planes, through the part of the epilogue that is in registers."""
    code = code.blocks()

    def write(vectors: list[Value], positions: list[Value], mask: Value) -> None:
        sums = [code.variable(code.convert(vector, *code.element)) for vector in vectors]

        def add_bias() -> None:
            for total, position in zip(sums, positions, strict=True):
                code.update(total, code.add, code.splat_of(code.at(job.bias, code.plus(destination.channel, position))))

        places = [code.times(position, destination.stride) for position in positions]
        finish(code, job, sums, add_bias, destination, places, mask)

    _emit_transpose(code, source, pixels, channels, write)
