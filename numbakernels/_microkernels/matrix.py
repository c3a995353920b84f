"""The matrix product and its register tile, on which every dense convolution spends its time."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from numba import types

from .._codegen.code import I64, Code, Value
from .._codegen.cpu import LINE_BYTES, vector_path
from .._codegen.dot import dot
from .._codegen.jit import kernel, switched
from .._codegen.job import JobReader
from .._codegen.primitive import primitive
from .._codegen.types import Constant, Leaf, Pointer, Table
from .._codegen.vectors import address_of, lanes, line_elements, prefetch, present, tile_rows
from .._operations.geometry import Span, ceil_div
from .._runtime.watch import is_interrupted
from .epilogue import activate_block, finish, moved
from .shapes import Destination, Indexed, Matrix, PrefetchList, TilePrefetches
from .summation import bank, withdraw
from .window import Window

Sums = dict[tuple[int, int], Value]  # variables, by row and vector
PREFETCHES_PER_STEP = 2
BLOCKS_PER_CARRY = 32  # of K


def _most_rows(job: JobReader) -> int:
    return vector_path().rows_of_tile(job.known_vectors)


@primitive(types.int64)
def _most_rows_in_kernel(_: Code, job: JobReader) -> Value:
    return I64(_most_rows(job))


def _factor(code: Code, job: JobReader, place: Value) -> Value:
    if job.known_terms:  # a word may start at any byte
        return code.splat(code.builder.load(place, align=1))
    return code.repeated(place, job.known_depth or 1)


def _accumulate(
    code: Code,
    job: JobReader,
    sums: Sums,
    left: Indexed,
    panel: Matrix,
    steps: Span,
    prefetches: TilePrefetches,
    rows: int,
) -> None:
    builder, vectors = code.builder, len(sums) // _most_rows(job)
    advanced = code.bytes_on if job.known_terms else code.at
    add_products = functools.partial(dot, code, job.known_terms) if job.known_terms else code.fma
    lines = [advanced(left.data, code.read(left.starts, i)) for i in range(rows)]
    # Counting up to 0 frees a register, and x86 has none to spare. LLVM would undo it if it knew the start.
    first = code.opaque(builder.neg(steps.count))
    k = code.opaque(code.plus(*steps))  # or the tables' ends would be worked out long before, and spilled
    offsets = code.at(left.offsets, k)
    addresses = None if prefetches.addresses is None else code.at(prefetches.addresses, k)
    with code.loop(0, first) as from_end:
        step = builder.add(from_end, k)
        upcoming = code.at(prefetches.panel, step, prefetches.stride)
        for n in range(min(PREFETCHES_PER_STEP, -(-vectors * vector_path().vector_bytes // LINE_BYTES))):
            code.prefetch(code.at(upcoming, n * LINE_BYTES // code.element.stored.itemsize))
        if addresses is not None:
            code.prefetch(builder.inttoptr(code.read(addresses, from_end), upcoming.type))
        offset, line = code.read(offsets, from_end), code.at(panel.data, step, panel.stride)
        weights = [code.load(code.at(line, j * code.lanes)) for j in range(vectors)]
        for i in range(rows):
            factor = _factor(code, job, advanced(lines[i], offset))
            for j in range(vectors):
                builder.store(add_products(weights[j], factor, builder.load(sums[i, j])), sums[i, j])


def _places(code: Code, sums: Sums, rows: list[Value], stride: Value) -> list[Value]:
    """The offset of each sum in a matrix with this stride."""
    starts = [code.times(row, stride) for row in rows]
    return [code.plus(starts[i], j * code.lanes) for i, j in sums]


def _add_matrix(code: Code, sums: Sums, rows: list[Value], matrix: Matrix) -> None:
    for total, place in zip(sums.values(), _places(code, sums, rows, matrix.stride), strict=True):
        code.update(total, code.add, code.load(code.at(matrix.data, place)))


@contextmanager
def _sampling_peaks(code: Code, job: JobReader, sums: Sums, first_row: Value, k: Value) -> Iterator[Span]:
    """A loop over the `k` steps in up to two parts. Between them it records the running sums in the job's `peaks`."""
    builder = code.builder
    if not code.floating:
        yield Span(0, k)
        return
    has_peaks, pause = code.present(job.peaks), code.variable(k)
    with builder.if_then(has_peaks):
        builder.store(code.least(code.read(job.peak_step), k), pause)
    pause = builder.load(pause)
    with code.loop(builder.select(code.holds(pause, "<", k), I64(2), I64(1))) as part:
        is_first = code.holds(part, "==", 0)
        yield Span(builder.select(is_first, I64(0), pause), builder.select(is_first, pause, builder.sub(k, pause)))
        with builder.if_then(builder.and_(has_peaks, is_first)):
            for row in range(_most_rows(job)):
                place = code.at(job.peaks, code.plus(first_row, row), code.lanes)
                values = [builder.load(total) for (i, _), total in sums.items() if i == row]
                code.store(place, code.largest_magnitude([*values, code.load(place)]))


def prefetch_result(code: Code, job: JobReader, destination: Destination, rows: Value, vectors: int) -> None:
    """Prefetches the result's lines, so that they arrive during the arithmetic and do not hold up the stores."""
    columns = range(0, vectors * code.lanes, LINE_BYTES // code.element.stored.itemsize)
    residual = code.builder.select(code.present(job.residual), destination.residual, destination.data)
    with code.loop(rows) as row:
        for array in (destination.data, residual):
            for column in columns:
                code.prefetch(code.at(code.at(array, row, destination.stride), column))


def _finish(code: Code, job: JobReader, sums: Sums, rows: list[Value], destination: Destination) -> None:
    def add_bias() -> None:
        bias = code.at(job.bias, destination.channel)
        with code.builder.if_else(code.holds(job.planar, "!=", 0)) as (by_row, by_column):
            with by_row:
                addends = [code.splat_of(code.at(bias, row)) for row in rows]
                for (i, _), total in sums.items():
                    code.update(total, code.add, addends[i])
            with by_column:
                _add_matrix(code, sums, [0] * len(rows), Matrix(bias, 0))

    finish(code, job, list(sums.values()), add_bias, destination, _places(code, sums, rows, destination.stride))


def write_sums(
    code: Code, job: JobReader, sums: Sums, rows: list[Value], partial: Matrix, resume: Value, destination: Destination
) -> None:
    """Adds `partial` if `resume` is set. The sums go to `destination`, or to `partial` if that has a stride of 0."""
    builder = code.builder
    with builder.if_then(code.holds(resume, "!=", 0)):
        _add_matrix(code, sums, rows, partial)
    with builder.if_else(code.holds(destination.stride, "!=", 0)) as (finished, unfinished):
        with finished:
            _finish(code, job, sums, rows, destination)
        with unfinished:
            for total, place in zip(sums.values(), _places(code, sums, rows, partial.stride), strict=True):
                code.store(code.at(partial.data, place), builder.load(total))


@primitive()
def multiply_tile(
    code: Code,
    job: JobReader,
    left: Indexed,
    first_row: Value,
    panel: Matrix,
    vectors: Value,
    prefetches: TilePrefetches,
    partial: Matrix,
    resume: Value,
    destination: Destination,
) -> None:
    """Compute `left @ panel` for up to a register tile of rows and `vectors` whole vectors.

    The product starts from zero and is added to `partial` afterwards if `resume` is set: summing
    in blocks keeps the rounding error low. It goes to `destination`, or to `partial` if that has a stride of 0.

    Each shape has a loop of its own, but all heights share what follows it, which is most of the code. There a row
    that the tile lacks takes the place of its last one. Rows are written from the bottom up, so the real one stays.
    """
    height, builder = _most_rows(job), code.builder
    # Following the list costs a narrow tile a tenth of its time, so the usual heights have a loop with it and without.
    # Lower tiles are rare, and ignore it.
    follows_list = builder.and_(code.holds(prefetches.listed, "!=", 0), code.holds(left.rows, ">=", height - 1))

    def emit(width: int) -> None:
        with builder.if_then(code.holds(destination.stride, "!=", 0)):
            prefetch_result(code, job, destination, left.rows, width)
        sums = {(i, j): code.variable(code.vector(None)) for i in reversed(range(height)) for j in range(width)}
        with _sampling_peaks(code, job, sums, first_row, left.k) as steps:
            accumulate = functools.partial(_accumulate, code, job, sums, left, panel, steps)
            with builder.if_else(follows_list) as (listed, plain):
                with listed:
                    code.switch(left.rows, (height - 1, height), functools.partial(accumulate, prefetches))
                with plain:
                    unlisted = prefetches._replace(addresses=None)
                    code.switch(left.rows, range(1, height + 1), functools.partial(accumulate, unlisted))
        rows = [0, *(code.least(i, code.plus(left.rows, -1)) for i in range(1, height))]
        write_sums(code, job, sums, rows, partial, resume, destination)

    if job.known_vectors:
        emit(job.known_vectors)
    else:
        code.switch(vectors, range(1, vector_path().tile_vectors + 1), emit)


class Panels(NamedTuple):
    """The output channels of each group, in equal panels. Packed weights are `[group, panel, k, width]`."""

    groups: int
    channels: int  # per group
    number: int  # per group
    width: int


class Multipliers(NamedTuple):
    """The product's variants, by the vectors in a row of the tile. Those that a job does not need are null."""

    one: Leaf
    two: Leaf
    three: Leaf
    four: Leaf


class Product(Window):
    weights: Pointer
    panels: Panels
    k: int
    k_block: int
    carries: Pointer  # as large as any `partial`, if K is long enough to need them
    peaks: Pointer  # if present, a vector for each row, which is raised to the magnitudes of the row's running sums
    peak_step: Table  # one number: after how many steps of each block of K that happens
    starts: Table  # of the left operand
    offsets: Table
    left_lead: int  # if the left operand lies in the order of its use, how far ahead to prefetch it
    prefetches: Table
    bands: int
    scatters: int  # whether the sums are transposed into planes
    multiply_vectors: Multipliers


class KnownProduct(Product):
    known_vectors: Constant  # in a row of the tile; 0 stands for any number, which `nopython` needs
    known_depth: Constant  # adjacent elements of the left operand in each step, if more than one
    known_terms: Constant  # small integers in each element, if it packs some. Then the left tables count bytes.


@kernel
def panel_channels(panels: Panels, group: int, panel: int) -> Span:
    first = panel * panels.width
    return Span(group * panels.channels + first, min(panels.width, panels.channels - first))


@kernel
def product_steps(rows: int, k: int) -> int:
    """A lower bound on the steps of a product. Tiles of fewer rows take more, so they prefetch a little early."""
    return ceil_div(rows, tile_rows()) * k


@kernel
def schedule_prefetches(job: Product, count: int, steps: int) -> PrefetchList:
    """Prefetch the job's first `count` addresses in the last of so many steps, so that they are not evicted again.

    A block of harmless addresses follows, for the tile that reaches the end of them.
    """
    for i in range(count, count + job.k_block if count else 0):
        job.prefetches[i] = address_of(job.prefetches)
    return PrefetchList(min(0, count - steps), count)


@kernel
def later(prefetches: PrefetchList, steps: int) -> PrefetchList:
    return PrefetchList(prefetches.position + steps, prefetches.size)


@kernel
def nowhere(job: Product) -> Destination:
    return Destination(job.y, job.y, 0, 0)


@kernel
def _carry(job: Product, partial: Matrix, rows: int, columns: int, block: int, is_last: bool) -> None:
    """Called before a block of K, it makes the sum a compensated one (see `summation.py`)."""
    if block % BLOCKS_PER_CARRY == 0:
        bank(job.carries, partial, rows, columns, block == BLOCKS_PER_CARRY)
    if is_last:
        withdraw(job.carries, partial, rows, columns)


@switched
def multiply_vectors(
    job: KnownProduct,
    last_vector: int,  # of a row; it picks the variant
    left: Indexed,
    panel: Matrix,
    columns: int,
    partial: Matrix,
    resume: int,
    destination: Destination,
    prefetches: PrefetchList,
) -> None:
    """A block of the panel stays in the nearest cache while the tiles of rows pass over it.

    Between them they prefetch the next block. The tiles share the rows evenly, so none is thin.
    """
    vectors, tiles = last_vector + 1, ceil_div(left.rows, _most_rows_in_kernel(job))
    height, taller = divmod(left.rows, tiles)
    share = min(ceil_div(panel.stride, tiles), PREFETCHES_PER_STEP * line_elements(job))
    for number in range(ceil_div(left.k, job.k_block)):
        first = number * job.k_block
        k = min(job.k_block, left.k - first)
        if number >= BLOCKS_PER_CARRY and present(job.carries):
            if is_interrupted(job.watch):
                return
            _carry(job, partial, left.rows, vectors * lanes(job), number, first + k == left.k)
        block = Matrix(panel.data + first * panel.stride, panel.stride)
        stride = destination.stride if first + k == left.k else 0
        row = 0
        for tile in range(tiles):
            rows = height + 1 if tile < taller else height
            if job.left_lead:
                upcoming = left.data + (left.offsets[first] + left.starts[row] + job.left_lead)
                for i in range(0, rows * k, line_elements(job)):
                    prefetch(upcoming + i)
            position = prefetches.position + first * tiles + tile * k
            listed = 1 if 0 <= position < prefetches.size else 0
            here = moved(destination, row * stride, row if job.planar else 0)
            tile_left = Indexed(left.data, left.starts + row, rows, left.offsets + first, k)
            next_block = block.data + k * (panel.stride + tile * share)
            ahead = TilePrefetches(next_block, share, listed, job.prefetches + position)
            sums = Matrix(partial.data + row * partial.stride, partial.stride)
            target = Destination(here.data, here.residual, stride, here.channel)
            multiply_tile(job, tile_left, row, block, vectors, ahead, sums, first + resume, target)
            row += rows
    if destination.stride:
        activate_block(job, Matrix(destination.data, destination.stride), left.rows, columns)


@kernel
def multiply(
    job: Product,
    left: Indexed,
    panel: Matrix,
    columns: int,
    partial: Matrix,
    resume: int,
    destination: Destination,
    prefetches: PrefetchList,
) -> None:
    """`left @ panel`, plus `partial` if `resume` is set, into `destination` if there is one and else into `partial`."""
    multiply_vectors(job, (columns - 1) // lanes(job), left, panel, columns, partial, resume, destination, prefetches)
