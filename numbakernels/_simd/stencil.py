"""Register tiles for windows that stay within a channel: depthwise convolution and pooling."""

from typing import NamedTuple

from .code import I64, Code, Value
from .job import JobReader
from .primitive import primitive
from .shapes import Matrix, Span
from .types import Pointer, Table, Work

# A job's `reduction`.
WEIGHTED, MEAN, MAX, MIN = range(4)
RUN_VECTORS = 8  # independent sums enough to hide the latency of an FMA


class Outlet(NamedTuple):
    """Where pixels go, `stride` apart, and what is applied to them on the way. Null means absent."""

    data: Pointer
    stride: int
    bias: Pointer
    residual: Pointer
    divisors: Work  # one per pixel, for a mean
    activate: int


def _fold(code: Code, reduction: int, total: Value, value: Value, weight: Value = None) -> Value:
    if reduction == WEIGHTED:
        return code.fma(value, weight, total)
    if reduction == MEAN:
        return code.add(total, value)
    return code.extreme(total, ">" if reduction == MAX else "<", value)


def _fold_into(code: Code, job: JobReader, variable: Value, value: Value, weight: Value) -> None:
    code.builder.store(_fold(code, job.reduction, code.builder.load(variable), value, weight), variable)


def _start(code: Code, job: JobReader) -> Value:
    """For an extreme, the padding's value is the one that never wins."""
    return code.splat(job.fill) if job.reduction in (MAX, MIN) else code.vector(None)


@primitive()
def reduce_run(code: Code, job: JobReader, source: Pointer, weights: Pointer, target: Work) -> None:
    """Reduce the windows of RUN_VECTORS adjacent vectors, whose cells lie at `job.offsets`."""
    sums = [code.variable(_start(code, job)) for _ in range(RUN_VECTORS)]
    with code.loop(job.cells) as cell:
        start = code.at(source, code.read(job.offsets, cell))
        weight = code.splat(code.read(weights, cell)) if job.reduction == WEIGHTED else None
        for i, total in enumerate(sums):
            _fold_into(code, job, total, code.load(code.at(start, i, code.lanes)), weight)
    for i, total in enumerate(sums):
        address = code.builder.bitcast(code.at(target, i, code.lanes), code.vector.as_pointer())
        code.builder.store(code.builder.load(total), address, align=code.element.work.itemsize)


def _fold_line(code: Code, job: JobReader, sums: list[Value], pixels: Table, channel: Value, taps: Matrix) -> None:
    """Fold one row of the window into the sums of adjacent output pixels."""

    def pixel(column: Value) -> Value:
        start = code.builder.inttoptr(code.read(pixels, column), code.stored.element.as_pointer())
        return code.load(code.at(start, channel))

    def weight(tap: Value) -> Value:
        return code.load(code.at(taps.data, tap, taps.stride)) if job.reduction == WEIGHTED else None

    if job.known_width:  # neighbours share their loads
        weights = [weight(tap) for tap in range(job.known_width)]
        for column in range((len(sums) - 1) * job.known_stride + job.known_width):
            value = pixel(column)
            for i, total in enumerate(sums):
                if 0 <= (tap := column - i * job.known_stride) < job.known_width:
                    _fold_into(code, job, total, value, weights[tap])
        return
    with code.loop(job.width.kernel) as tap:
        first, factor = code.times(tap, job.width.dilation), weight(tap)
        for i, total in enumerate(sums):
            _fold_into(code, job, total, pixel(code.plus(first, code.times(i, job.width.stride))), factor)


def _deliver(code: Code, job: JobReader, sums: list[Value], outlet: Outlet, channel: Value) -> None:
    builder = code.builder
    places = [code.plus(channel, code.times(i, outlet.stride)) for i in range(len(sums))]
    if job.reduction == MEAN:
        for i, total in enumerate(sums):
            code.update(total, builder.fdiv, code.splat(code.read(outlet.divisors, i)))
    if job.reduction == WEIGHTED:
        with builder.if_then(code.holds(outlet.activate, "!=", 0)):
            with builder.if_then(code.present(job.bias)):
                bias = code.load(code.at(outlet.bias, channel))
                for total in sums:
                    code.update(total, code.add, bias)
            with builder.if_then(code.present(job.residual)):
                for total, place in zip(sums, places, strict=True):
                    code.update(total, code.add, code.load(code.at(outlet.residual, place)))
            low, high = code.splat(job.low), code.splat(job.high)
            for total in sums:
                builder.store(code.clamp(builder.load(total), low, high), total)
    for total, place in zip(sums, places, strict=True):
        code.store(code.at(outlet.data, place), builder.load(total))


@primitive()
def reduce_pixels(
    code: Code, job: JobReader, pixels: Table, count: Value, channels: Span, weights: Matrix, outlet: Outlet
) -> None:
    """Reduce the windows of 8, 4, 2 or 1 adjacent output pixels, for a span of channels.

    `pixels` holds the address of each input pixel, and the window's rows start at its `job.offsets`.
    The last vector reaches back over earlier channels, so that none needs a mask.
    """
    vectors = code.builder.udiv(code.plus(channels.count, code.lanes - 1), I64(code.lanes))
    last = code.plus(code.plus(channels.first, channels.count), -code.lanes)

    def emit(width: int) -> None:
        with code.loop(vectors) as vector:
            channel = code.least(code.plus(channels.first, code.times(vector, code.lanes)), last)
            sums = [code.variable(_start(code, job)) for _ in range(width)]
            with code.loop(code.times(job.depth.kernel, job.height.kernel)) as line:
                taps = code.at(code.at(weights.data, channel), code.times(line, job.width.kernel), weights.stride)
                row = code.at(pixels, code.read(job.offsets, line))
                _fold_line(code, job, sums, row, channel, Matrix(taps, weights.stride))
            _deliver(code, job, sums, outlet, channel)

    code.switch(count, (8, 4, 2, 1), emit)
