"""Register tiles for windows that stay within a channel: depthwise convolution and pooling.

A tile holds the sums of up to 8 neighbouring windows. With channels in the lanes the
neighbours are pixels of a row, and with pixels in the lanes they are rows. `job.offsets` lists the
window's lines, which run in the direction of the neighbours.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from .._codegen.code import Code, Value, index
from .._codegen.cpu import LINE_BYTES
from .._codegen.job import JobReader
from .._codegen.primitive import primitive
from .._codegen.types import Pointer, Table, Work
from .._codegen.vectors import vector_for
from .._operations.dtypes import FLOAT32, INT32
from .._operations.geometry import Span
from .._operations.reductions import MAXIMUM, MEAN, MINIMUM, WEIGHTED
from .epilogue import finish
from .requantization import Steps
from .shapes import Destination, Matrix
from .summation import block_terms, rounded_away

NEIGHBOURS = 8  # independent sums enough to hide the latency of an FMA
_COUNTS, _COUNTS_IN_PAIRS = (8, 7, 4, 2, 1), (4, 3, 2, 1)


class Outputs(NamedTuple):
    """Where the neighbours go, and what is applied to them on the way."""

    data: Pointer  # these four are a Destination
    residual: Pointer
    stride: int
    channel: int
    final: int  # whether to apply the epilogue, or to leave that to a scatter
    divisors: Work  # for a mean: one per column
    factors: Work  # and one per row
    upcoming: Pointer  # input to prefetch, `job.area` vectors for each one written


class _Line(NamedTuple):
    """One line of a tile's windows."""

    shared: Callable[[int], Value]  # a cell by its position, where the window's size is known
    cell: Callable[[Value, int], Value]  # by tap and neighbour
    weight: Callable[[Value], Value]  # by tap
    taps: Value


@primitive(vector_for)
def fold(code: Code, job: JobReader, total: Value, value: Value, weight: Value = None) -> Value:
    """One step of the job's reduction."""
    if job.reduction == WEIGHTED:
        return code.fma(value, weight, total)
    return pooled(code, job, [total, value])


def pooled(code: Code, job: JobReader, values: list[Value]) -> Value:
    """The sum, maximum or minimum of the values, as the job's reduction says."""
    if job.reduction == MEAN:
        return functools.reduce(code.add, values)
    return code.extreme(values[0], ">" if job.reduction == MAXIMUM else "<", *values[1:])


def _fold_into(code: Code, job: JobReader, variable: Value, value: Value, weight: Value) -> None:
    code.builder.store(fold(code, job, code.builder.load(variable), value, weight), variable)


def _fold_line(code: Code, job: JobReader, sums: list[Value], line: _Line, after_tap: Callable[[], None]) -> None:
    weight = line.weight if job.reduction == WEIGHTED else lambda _: None
    if not job.known_taps:
        with code.loop(line.taps) as tap:
            factor = weight(tap)
            for i, total in enumerate(sums):
                _fold_into(code, job, total, line.cell(tap, i), factor)
            after_tap()
        return
    weights = [weight(tap) for tap in range(job.known_taps)]
    for position in range((len(sums) - 1) * job.known_stride + job.known_taps):
        value = line.shared(position)
        for i, total in enumerate(sums):
            if 0 <= (tap := position - i * job.known_stride) < job.known_taps:
                _fold_into(code, job, total, value, weights[tap])


@contextmanager
def _in_blocks(code: Code, sums: list[Value]) -> Iterator[Callable[[], None]]:
    """Gives what to emit after each term, which banks the sums whenever a block is full."""
    builder, terms = code.builder, code.variable(index(0))
    carries = [code.variable(code.vector(None)) for _ in sums]

    def count_term() -> None:
        code.update(terms, code.plus, 1)
        with builder.if_then(code.holds(builder.load(terms), "==", block_terms(code.element.work)), likely=False):
            builder.store(index(0), terms)
            for total, carry in zip(sums, carries, strict=True):
                running = builder.load(total)
                builder.store(rounded_away(code, builder.load(carry), running), total)
                code.update(carry, code.add, running)

    yield count_term
    for total, carry in zip(sums, carries, strict=True):
        code.update(total, code.add, builder.load(carry))


def _pool_separably(code: Code, job: JobReader, count: int, line_at: Callable[[Value, Value], _Line]) -> list[Value]:
    """Pools across the lines first and then along them, since neighbouring windows share the first results."""
    first = line_at(0, code.read(job.offsets))
    across = [code.variable(first.shared(i)) for i in range((count - 1) * job.known_stride + job.known_taps)]
    with code.builder.if_then(code.holds(job.lines, ">", 1), likely=True), code.loop(job.lines, 1) as number:
        line = line_at(number, code.read(job.offsets, number))
        for position, total in enumerate(across):
            _fold_into(code, job, total, line.shared(position), None)
    values = [code.builder.load(total) for total in across]
    return [code.variable(pooled(code, job, values[i * job.known_stride :][: job.known_taps])) for i in range(count)]


def _reduce(code: Code, job: JobReader, count: int, line_at: Callable[[Value, Value], _Line]) -> list[Value]:
    """For an extreme, the padding's value is the one that never wins."""
    if job.known_taps and job.reduction != WEIGHTED:
        return _pool_separably(code, job, count, line_at)
    start = code.splat(job.fill) if job.reduction in (MAXIMUM, MINIMUM) else code.vector(None)
    sums = [code.variable(start) for _ in range(count)]
    with nullcontext(lambda: None) if job.is_short else _in_blocks(code, sums) as after_tap:
        with code.loop(job.lines) as line:
            _fold_line(code, job, sums, line_at(line, code.read(job.offsets, line)), after_tap)
    return sums


def _prefetch_in_order(code: Code, job: JobReader, outputs: Outputs, first: Value, elements: int) -> None:
    """`_prefetch` for a tile of adjacent pixels. Each of its vectors asks for the next run, at constant offsets."""
    lines = range(0, elements, LINE_BYTES // code.element.stored.itemsize)
    with code.builder.if_then(code.holds(job.area, ">", 0)):
        for line in lines:
            code.prefetch(code.at(code.at(code.at(outputs.data, job.result_lead), first), line))
        with code.loop(job.area) as part:
            for line in lines:
                code.prefetch(code.at(code.at(code.at(outputs.upcoming, first, job.area), part, elements), line))


def _prefetch(code: Code, job: JobReader, outputs: Outputs, places: list[Value]) -> None:
    """Windows hop between streams, which the hardware's own prefetcher follows badly."""
    with code.builder.if_then(code.holds(job.area, ">", 0)):
        for place in places:
            code.prefetch(code.at(code.at(outputs.data, place), job.result_lead))
        with code.loop(job.area) as part:
            for place in places:
                code.prefetch(code.at(code.at(outputs.upcoming, place, job.area), part, code.lanes))


def _deliver(
    code: Code,
    job: JobReader,
    sums: list[Value],
    outputs: Outputs,
    places: list[Value],
    bias: Callable[[], Value],
    mask: Value = None,
) -> None:
    def store() -> None:
        for total, place in zip(sums, places, strict=True):
            code.store(code.at(outputs.data, place), code.builder.load(total), mask)

    def add_bias() -> None:
        addend = bias()
        for total in sums:
            code.update(total, code.add, addend)

    if job.reduction != WEIGHTED:  # pools have no epilogue
        return store()
    with code.builder.if_else(code.holds(outputs.final, "!=", 0)) as (final, unfinished):
        with final:
            finish(code, job, sums, add_bias, Destination(*outputs[:4]), places, mask)
        with unfinished:
            store()


def _deliver_few_channels(
    code: Code, sums: list[Value], outputs: Outputs, places: list[Value], channels: Value
) -> None:
    """Stores pooled pixels of less than a vector. Masked stores can be slow, so each overlaps the next if it may."""
    is_dense = code.holds(outputs.stride, "==", channels)
    is_safe = code.builder.and_(is_dense, code.holds(code.times(channels, 2), ">=", code.lanes))

    def emit(masks: list[Value]) -> None:
        for total, place, mask in zip(sums, places, masks, strict=True):
            code.store(code.at(outputs.data, place), code.builder.load(total), mask)

    with code.builder.if_else(is_safe) as (spilling, masked):
        with spilling:
            emit([None] * (len(sums) - 1) + [code.mask(channels)])
        with masked:
            emit([code.mask(channels)] * len(sums))


def is_quantized(code: Code, job: JobReader) -> bool:
    return job.reduction == WEIGHTED and code.element.stored.itemsize == 1


def requantized(code: Code, job: JobReader, sums: list[Value], channel: Value, planar: bool) -> list[Value]:
    """The bytes of a quantised layer's result. Its sums are whole numbers, which floats hold exactly."""
    steps = Steps(code, job)
    load = steps.floats.splat_of if planar else steps.floats.load
    biases = code.builder.bitcast(job.bias, code.scalar.as_pointer())
    bias = code.convert(code.builder.bitcast(load(code.at(biases, channel)), steps.integers.vector), INT32, FLOAT32)
    scaling = steps.scaling(channel, load)
    return [steps.as_bytes(steps.of_sums(code.add(code.builder.load(total), bias), scaling)) for total in sums]


def store_bytes(code: Code, values: list[Value], data: Value, places: list[Value], mask: Value = None) -> None:
    for value, place in zip(values, places, strict=True):
        code.store_raw(code.at(data, place), value, mask)


@primitive()
def reduce_pixels(
    code: Code, job: JobReader, pixels: Table, count: Value, channels: Span, weights: Matrix, outputs: Outputs
) -> None:
    """`count` pixels of a row, for a span of channels. `pixels` holds the address of each input pixel.

    The last vector reaches back over earlier channels, so that none needs a mask unless they are too few for one.
    Weights are of the work type.
    """
    if job.in_pairs:
        code = Code(code.builder, code.element, 2 * code.lanes)
    elif 0 < job.masked_lanes < code.lanes:
        code = Code(code.builder, code.element, job.masked_lanes, fixed=True)
    width, mask = job.width, code.mask(channels.count) if job.masked_lanes else None
    last = channels.first if job.masked_lanes else code.plus(code.plus(channels.first, channels.count), -code.lanes)
    factors, work = code.builder.bitcast(weights.data, code.scalar.as_pointer()), code.at_work()

    def line_at(channel: Value, line: Value, offset: Value) -> _Line:
        taps = code.at(code.at(factors, channel), code.times(line, width.kernel), weights.stride)

        def pixel(position: Value) -> Value:
            start = code.read(code.at(pixels, offset), position)
            return code.load(code.at(code.builder.inttoptr(start, code.stored.element.as_pointer()), channel), mask)

        def cell(tap: Value, i: int) -> Value:
            return pixel(code.plus(code.times(tap, width.dilation), code.times(i, width.stride)))

        return _Line(pixel, cell, lambda tap: work.load(code.at(taps, tap, weights.stride)), width.kernel)

    def emit(neighbours: int) -> None:
        with code.loop(code.vectors_for(channels.count)) as vector:
            channel = code.least(code.plus(channels.first, code.times(vector, code.lanes)), last)
            _prefetch_in_order(code, job, outputs, code.times(channel, neighbours), neighbours * code.lanes)
            sums = _reduce(code, job, neighbours, lambda *line: line_at(channel, *line))
            places = [channel]
            while len(places) < neighbours:  # LLVM would work each one out before the loop, and spill it
                places.append(code.opaque(code.plus(places[-1], outputs.stride)))
            for i, total in enumerate(sums if job.reduction == MEAN else []):
                divisor = code.multiply(code.read(outputs.divisors, i), code.read(outputs.factors))
                code.update(total, code.divide, code.splat(divisor))
            if is_quantized(code, job):
                store_bytes(code, requantized(code, job, sums, channel, planar=False), outputs.data, places)
            elif job.reduction != WEIGHTED and job.masked_lanes:
                _deliver_few_channels(code, sums, outputs, places, channels.count)
            else:
                _deliver(code, job, sums, outputs, places, lambda: code.load(code.at(job.bias, channel), mask), mask)

    code.switch(count, _COUNTS_IN_PAIRS if job.in_pairs else _COUNTS, emit)


@primitive()
def reduce_rows(
    code: Code, job: JobReader, source: Matrix, count: Value, columns: Value, weights: Work, outputs: Outputs
) -> None:
    """`count` rows of a plane, whose windows start `source.stride` apart in a strip."""

    def line_at(column: Value, line: Value, offset: Value) -> _Line:
        start = code.at(code.at(source.data, column), offset)
        taps = code.at(weights, code.read(job.offsets, code.plus(job.lines, line)))

        def cell(tap: Value, i: int) -> Value:
            row = code.at(start, tap, code.times(job.height.dilation, job.strip_row))
            return code.load(code.at(row, i, source.stride))

        return _Line(
            lambda position: code.load(code.at(start, position, job.strip_row)),
            cell,
            lambda tap: code.splat(code.read(taps, code.times(tap, job.width.kernel))),
            job.height.kernel,
        )

    def bias() -> Value:
        return code.splat_of(code.at(job.bias, outputs.channel))

    def emit(neighbours: int) -> None:
        with code.loop(code.vectors_for(columns)) as vector:
            column = code.times(vector, code.lanes)
            places = [code.plus(column, code.times(i, outputs.stride)) for i in range(neighbours)]
            _prefetch(code, job, outputs, places)
            sums = _reduce(code, job, neighbours, lambda *line: line_at(column, *line))
            if job.reduction == MEAN:
                divisors = code.at_work().load(code.at(outputs.divisors, column))
                for i, total in enumerate(sums):
                    code.update(total, code.divide, code.multiply(divisors, code.splat(code.read(outputs.factors, i))))
            remaining = code.builder.sub(columns, column)
            if is_quantized(code, job):
                values = requantized(code, job, sums, outputs.channel, planar=True)
                code.on_first(remaining, functools.partial(store_bytes, code, values, outputs.data, places))
            else:
                code.on_first(remaining, lambda mask: _deliver(code, job, sums, outputs, places, bias, mask))

    code.switch(count, _COUNTS, emit)
