"""The weight gradient of layers too narrow for a matrix product. A few taps' sums stay in registers for a band."""

from ..._codegen.code import Code, Value
from ..._codegen.jit import kernel, routine
from ..._codegen.job import JobReader
from ..._codegen.primitive import primitive
from ..._codegen.types import Pointer, Table
from ..._codegen.vectors import lanes, load, total
from ..._microkernels.gather import gather_pixels, gather_planes
from ..._microkernels.runs import fill_run, transpose
from ..._microkernels.shapes import Grid, Matrix
from ..._microkernels.window import Box, Strip, Window, band_at, box_under
from ..._operations.geometry import Span, ceil_div, piece_of
from ..._runtime.watch import is_interrupted
from .parts import Order, carry, share_of

TAPS = 9  # in registers. The tables repeat their last tap up to a multiple of this.


class TapSums(Window):
    """`y` is `[part, O, I, tap]`, and `sums` is `[tap, chunk]`."""

    gradient: Window
    order: Order
    taps: int
    tap_offsets: Table
    chunk: int  # the channels of an item, or else a vector of pixels
    inputs: Grid  # the strips, with the steps between neighbouring outputs
    gradients: Grid
    input_row: int
    plane_step: int
    sums: Pointer
    carries: Pointer


class PlaneSums(TapSums):
    """The input's strip is `[plane, phase, row, column]`, so that under a stride a vector's pixels are adjacent too."""

    phases: int
    group_in: int
    group_out: int


@primitive()
def _sum_products(
    code: Code, job: JobReader, lane: Value, first_tap: Value, rows: Value, vectors: Value, rest: Value
) -> None:
    """Each row has so many whole vectors, and then `rest` lanes."""
    builder, zero = code.builder, code.vector(None)
    totals = [code.variable(zero) for _ in range(TAPS)]
    inputs, gradients, offsets = job.inputs, job.gradients, code.at(job.tap_offsets, first_tap)
    taps = [code.at(inputs.data, code.plus(code.read(offsets, i), lane)) for i in range(TAPS)]

    def add(row: Value, column: Value, mask: Value = None) -> None:
        def read(grid: Grid, start: Value) -> Value:
            vector = code.load(code.at(start, code.plus(code.times(row, grid.row), code.times(column, grid.column))))
            return vector if mask is None else builder.select(mask, vector, zero)

        factor = read(gradients, code.at(gradients.data, lane))
        for tap, running in zip(taps, totals, strict=True):
            builder.store(code.fma(read(inputs, tap), factor, builder.load(running)), running)

    with code.loop(rows) as row:
        with builder.if_then(code.holds(vectors, ">", 0)), code.loop(vectors) as column:
            add(row, column)
        with builder.if_then(code.holds(rest, ">", 0)):
            add(row, vectors, code.mask(rest))
    for i, running in enumerate(totals):
        place = code.at(code.at(job.sums, lane), code.plus(first_tap, i), job.chunk)
        code.store(place, code.add(code.load(place), builder.load(running)))


@routine
def _sum_band(job: TapSums, lane: int, rows: int, vectors: int, rest: int) -> None:
    for tap in range(0, job.taps, TAPS):
        _sum_products(job, lane, tap, rows, vectors, rest)


@kernel
def _start_part(job: TapSums, part: int) -> Span:
    fill_run(job.sums, 0, ceil_div(job.taps, TAPS) * TAPS * job.chunk)
    return share_of(Span(0, job.order.bands), part, job.order.parts)


def depthwise_gradient(job: TapSums, item: int, previous: int) -> None:
    """An item is one part for a chunk of channels, which fill the lanes."""
    part, index = divmod(item, ceil_div(job.channels, job.chunk))
    channels, sums = piece_of(job.channels, index, job.chunk), Matrix(job.sums, job.chunk)
    bands = _start_part(job, part)
    for i in range(bands.count):
        if is_interrupted(job.watch):
            return
        band = band_at(job, bands.first + i)
        for plane in range(job.depth.kernel):
            strip = Strip(job.inputs.data + plane * job.plane_step, job.input_row, job.chunk)
            gather_pixels(job, box_under(job, band, plane), 1, 1, channels, strip)
        gather_pixels(job.gradient, band, 1, 1, channels, Strip(job.gradients.data, job.gradients.row, job.chunk))
        for lane in range(0, channels.count, lanes(job)):
            _sum_band(job, lane, band.rows, band.columns, 0)
        carry(job.carries, sums, job.taps, channels.count, i + 1, bands.count)
    filters = Matrix(job.y + (part * job.channels + channels.first) * job.taps, job.taps)
    transpose(job, sums, job.taps, channels.count, filters)


@kernel
def _gather_phases(job: PlaneSums, band: Box, channel: int) -> None:
    for plane in range(job.depth.kernel):
        image, depth, top, left, rows, columns = box_under(job, band, plane)
        for phase in range(job.phases):
            box = Box(image, depth, top, left + phase, rows, ceil_div(columns - phase, job.width.stride))
            strip = Strip(job.inputs.data + (plane * job.phases + phase) * job.plane_step, job.input_row, 0)
            gather_planes(job, box, 1, job.width.stride, Span(channel, 1), strip)


def planes_gradient(job: PlaneSums, item: int, previous: int) -> None:
    """An item is one part for one input and one output channel. Pixels fill the lanes."""
    rest, channel = divmod(item, job.group_in)
    part, output = divmod(rest, job.out_channels)
    bands = _start_part(job, part)
    for i in range(bands.count):
        if is_interrupted(job.watch):
            return
        band = band_at(job, bands.first + i)
        _gather_phases(job, band, output // job.group_out * job.group_in + channel)
        gather_planes(job.gradient, band, 1, 1, Span(output, 1), Strip(job.gradients.data, job.gradients.row, 0))
        _sum_band(job, 0, band.rows, band.columns // lanes(job), band.columns % lanes(job))
        carry(job.carries, Matrix(job.sums, job.chunk), job.taps, job.chunk, i + 1, bands.count)
    for tap in range(job.taps):
        job.y[item * job.taps + tap] = total(load(job.sums + tap * job.chunk))
