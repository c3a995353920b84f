"""Vector averages over large or uneven windows: adaptive and global pooling.

Short runs are summed in the work type, and their sums in float64.
"""

from collections.abc import Callable

from ...._codegen.code import Code, Value
from ...._codegen.jit import kernel
from ...._codegen.job import JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Element, Vector
from ...._codegen.vectors import lanes, load, splat, store, total, vector_for, zero
from ...._codegen.wide import as_wide, load_wide, narrow, store_wide, widen
from ...._microkernels.conversion import Block, convert
from ...._microkernels.runs import add_run
from ...._microkernels.shapes import Matrix
from ...._microkernels.summation import FLOAT64_BLOCK, add_compensated, bank, withdraw
from ...._microkernels.window import STAGE_ELEMENTS, Box, offset_of
from ...._operations.dtypes import FLOAT64
from ...._operations.geometry import Span, ceil_div
from ...._runtime.watch import is_interrupted
from ..general.regions import Pool, Region, count_pieces, divisor_of, each_pixel, is_abandoned, piece_of

RUN = 8  # vectors
_LEAD = 8 * RUN  # vectors to prefetch ahead


def _tree_sum(code: Code, first: Value, stride: Value, length: int, mask: Value, lead: Value) -> Value:
    """It prefetches the run that lies `lead` further on, unless that is 0."""
    addresses = [code.at(first, i, stride) for i in range(length)]
    with code.builder.if_then(code.holds(lead, "!=", 0)):
        for address in addresses:
            code.prefetch(code.at(address, lead))
    terms = [code.load(address, mask) for address in addresses]
    while len(terms) > 1:
        terms = [*terms[2:], code.add(*terms[:2])]
    return terms[0]


@primitive(vector_for)
def _sum_of_run(code: Code, first: Value, vectors: Value, lead: Value) -> Value:
    total = code.variable(code.vector(None))

    def emit(length: int) -> None:
        code.builder.store(_tree_sum(code, first, code.lanes, length, None, lead), total)

    code.switch(vectors, range(1, RUN + 1), emit)
    return code.builder.load(total)


@primitive()
def _add_runs(code: Code, _: JobReader, cells: Matrix, bundles: Value, count: Value, sums: Value, lead: Value) -> None:
    """To `count` float64 sums, and to the rest of their last vector."""
    wide = Code(code.builder, Element.of(FLOAT64), code.lanes)

    def emit(length: int) -> None:
        with code.loop(code.vectors_for(count)) as vector:
            place = code.times(vector, code.lanes)

            def add(mask: Value) -> None:
                run = _tree_sum(code, code.at(cells.data, place), cells.stride, length, mask, lead)
                address = code.at(sums, place)
                wide.store(address, wide.add(wide.load(address), code.convert(run, code.element.work, FLOAT64)))

            code.on_first(code.builder.sub(count, place), add)

    code.switch(bundles, range(1, RUN + 1), emit)


@kernel
def _sum_rows(job: Pool, cells: Matrix, rows: int, count: int) -> Vector:
    if cells.stride == count:  # the rows join up
        rows, count = 1, rows * count
    sums, lead = widen(zero(job)), job.prefetches * _LEAD * lanes(job)
    vectors, rest = divmod(count, lanes(job))
    for i in range(rows):
        line = cells.data + i * cells.stride
        # The partial vector joins the first run, so that a short row is widened only once.
        run, first = load(line + vectors * lanes(job), rest) if rest else zero(job), 0
        while first < vectors:
            if first:
                sums, run = sums + widen(run), zero(job)
            run = run + _sum_of_run(line + first * lanes(job), min(RUN, vectors - first), lead)
            first += RUN
        sums = sums + widen(run)
    return sums


@kernel
def _plane_means(job: Pool, region: Region, channels: Span, results: Matrix) -> None:
    divisor, pieces = divisor_of(job, region.planes, region.rows, region.columns), count_pieces(region)
    if pieces == 1 and not region.source.needs_converting:  # it lies alike in every channel
        cells, rows, count, _ = piece_of(job, region, channels.first, 0)
        for i in range(channels.count):
            plane = Matrix(cells.data + i * region.source.strides.channel, cells.row)
            results.data[i * results.stride] = total(_sum_rows(job, plane, rows, count)) / divisor
        return
    for i in range(channels.count):
        whole, lost = 0.0, 0.0
        for number in range(pieces):
            if is_abandoned(job, number):
                break
            cells, rows, count, _ = piece_of(job, region, channels.first + i, number)
            block = total(_sum_rows(job, Matrix(cells.data, cells.row), rows, count))
            whole, lost = add_compensated(whole, lost, block) if number else (block, 0.0)
        results.data[i * results.stride] = (whole + lost) / divisor


def average_planes(job: Pool, item: int, previous: int) -> None:
    each_pixel(job, item, _plane_means)


@kernel
def count_runs(job: Pool, region: Region) -> int:
    """Of up to `RUN` bundles in one row. A bundle is `job.abreast` adjacent pixels, which share vectors."""
    return region.planes.inside * region.rows.inside * ceil_div(region.columns.inside, RUN * job.abreast)


@kernel
def take_run(
    job: Pool, region: Region, channels: Span, number: int, take: Callable[[Pool, Matrix, int, Span], None]
) -> None:
    """Hands `take` a run's bundles, their number, and their place in `job.partial`.

    It gets as many of the channels at a time as the stage holds, and a last bundle that is short by itself.
    The stage holds all the channels if several pixels are abreast, so their places are adjacent.
    """
    planes, rows, columns, output, source, corner = region
    longest = RUN * job.abreast
    line, run = divmod(number, ceil_div(columns.inside, longest))
    plane, row = divmod(line, rows.inside)
    left = run * longest
    pixels = Box(0, plane * planes.step, row * rows.step, left, 1, min(longest, columns.inside - left))
    most = STAGE_ELEMENTS // longest if source.needs_converting else channels.count
    bundles, rest = divmod(pixels.columns, job.abreast)
    for first in range(0, channels.count, most):
        count = min(most, channels.count - first)
        offset = corner + offset_of(source.strides, pixels, channels.first + first)
        cells = Matrix(source.data + offset, source.strides.column)
        if source.needs_converting:
            block = Block(output.image, offset, pixels.columns, count, job.source.column, job.source.channel)
            cells = Matrix(job.stage, count)
            convert(job, job.x, job.reader, block, cells)
        step = job.abreast * cells.stride
        if bundles:
            take(job, Matrix(cells.data, step), bundles, Span(first, job.abreast * count))
        if rest:
            take(job, Matrix(cells.data + bundles * step, step), 1, Span(first, rest * count))


@kernel
def _add_bundles(job: Pool, cells: Matrix, bundles: int, places: Span) -> None:
    lead = job.prefetches * max(RUN * cells.stride, _LEAD * lanes(job))
    _add_runs(job, cells, bundles, places.count, as_wide(job.partial) + places.first, lead)


@kernel
def _sum_pixels(job: Pool, region: Region, channels: Span) -> None:
    width, runs = job.abreast * channels.count, count_runs(job, region)
    sums, carries = Matrix(as_wide(job.partial), 0), as_wide(job.carries)
    for i in range(0, width, lanes(job)):
        store_wide(job.partial, i, widen(zero(job)))
    for done in range(1, runs + 1):
        take_run(job, region, channels, done - 1, _add_bundles)
        if done % FLOAT64_BLOCK == 0:
            if is_interrupted(job.watch):
                return
            bank(carries, sums, 1, width, done == FLOAT64_BLOCK)
    if runs >= FLOAT64_BLOCK:
        withdraw(carries, sums, 1, width)
    for pixel in range(1, job.abreast):
        add_run(sums.data, sums.data + pixel * channels.count, channels.count)


@kernel
def _pixel_mean(job: Pool, region: Region, channels: Span, results: Matrix) -> None:
    _sum_pixels(job, region, channels)
    divisor = divisor_of(job, region.planes, region.rows, region.columns)
    for i in range(0, channels.count, lanes(job)):
        sums = load_wide(job.partial, i)
        store(results.data + i, narrow(job, sums / splat(sums, divisor)), channels.count - i)


def average_pixels(job: Pool, item: int, previous: int) -> None:
    each_pixel(job, item, _pixel_mean)
