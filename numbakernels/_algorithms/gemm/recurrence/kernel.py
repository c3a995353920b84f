"""Steps some rows of the batch through time, in one direction.

Each state and each gate's sums are a *block* in scratch: one row for each sequence, padded to whole vectors.
"""

from typing import NamedTuple

from ...._codegen.code import Code, Value
from ...._codegen.jit import kernel, routine
from ...._codegen.job import Job
from ...._codegen.primitive import primitive
from ...._codegen.types import Pointer, Table
from ...._codegen.vectors import lanes, load, present, splat, store, zero
from ...._microkernels.matrix import Multipliers, Product, multiply, nowhere
from ...._microkernels.runs import copy_run, fill_run
from ...._microkernels.shapes import Indexed, Matrix, PrefetchList
from ...._operations.geometry import Span, ceil_div, piece_of
from ...._operations.recurrence import GRU, LSTM
from ...._runtime.watch import is_interrupted
from .functions import Functions, apply_function


class Rows(NamedTuple):
    """An array of three axes, with its strides. It reads as zeros if it is absent."""

    data: Pointer
    outer: int
    row: int
    unit: int


class Recurring(Job):
    product: Product  # it has a group for each gate of each direction
    kind: int
    gates: int
    states: int
    directions: int
    reverses: int
    input_forget: int
    linear_before_reset: int
    functions: Functions
    function_count: int  # of one direction
    steps: int
    batch: int
    units: int
    x: Rows
    cell_weights: Rows
    cell_weight_count: int
    lengths: Table
    initial_hidden: Rows
    initial_cell: Rows
    y: Pointer
    rows: int  # in an item
    pitch: int  # of the rows in a block
    hidden: Pointer
    cell: Pointer  # a GRU has no such state, and uses the block as a spare
    sums: Pointer  # a block for each gate
    repeated: Pointer  # a block for each of the cell's weights, which repeats it in every row


class _Step(NamedTuple):
    direction: int
    rows: int
    size: int  # of a block
    is_odd: int


@routine
def _read(job: Recurring, source: Rows, outer: int, row: int, first: int, target: Pointer) -> None:
    if present(source.data):
        store(target + (job.pitch - lanes(job)), zero(job))
        start = outer * source.outer + row * source.row + first * source.unit
        copy_run(target, source.data + start, source.unit, job.units)
    else:
        fill_run(target, 0, job.pitch)


@routine
def _write(job: Recurring, source: Pointer, place: int, row: int, direction: int, is_live: int) -> None:
    """Writes a row of a state to the result, or zeros unless its sequence `is_live`."""
    target = job.y + ((place * job.batch + row) * job.directions + direction) * job.units
    for i in range(0, job.units, lanes(job)):
        store(target + i, load(source + i) if is_live else zero(job), job.units - i)


@primitive()
def _multiply_row(code: Code, state: Value, k: Value, panel: Matrix, columns: Value, partial: Value) -> None:
    """As `multiply` for one row and one block of K, with the same bits.

    One row waits on nothing but its loads of the weights, so the tile's tables and prefetches would hold it up.
    """

    def emit(vectors: int) -> None:
        sums = [code.variable(code.vector(None)) for _ in range(vectors)]
        with code.loop(k) as i:
            factor, line = code.splat_of(code.at(state, i)), code.at(panel.data, i, panel.stride)
            for j, total in enumerate(sums):
                weight = code.load(code.at(line, j * code.lanes))
                code.builder.store(code.fma(weight, factor, code.builder.load(total)), total)
        for j, total in enumerate(sums):
            place = code.at(partial, j * code.lanes)
            code.store(place, code.add(code.builder.load(total), code.load(place)))

    code.switch(code.vectors_for(columns), range(1, len(Multipliers._fields) + 1), emit)


@routine
def _add_recalled(job: Recurring, step: _Step, state: Pointer, gates: Span, sums: Pointer) -> None:
    """Adds the products of the state with these gates' weights to their blocks, which start at `sums`.

    Odd steps take the panels in reverse, so a step starts on those that the one before it has left in the caches.
    """
    product, panels = job.product, job.product.panels
    left, count = Indexed(state, product.starts, step.rows, product.offsets, job.units), gates.count * panels.number
    first = (step.direction * job.gates + gates.first) * panels.number
    for turn in range(count):
        index = count - 1 - turn if step.is_odd else turn
        gate, number = divmod(index, panels.number)
        columns = piece_of(job.units, number, panels.width)
        panel = Matrix(product.weights + (first + index) * job.units * panels.width, panels.width)
        partial = Matrix(sums + (gate * step.size + columns.first), job.pitch)
        if step.rows > 1 or present(product.carries):
            multiply(product, left, panel, columns.count, partial, 1, nowhere(product), PrefetchList(0, 0))
            continue
        for k in range(0, job.units, product.k_block):
            block = Matrix(panel.data + k * panel.stride, panel.stride)
            _multiply_row(state + k, min(product.k_block, job.units - k), block, columns.count, partial.data)


@routine
def _add_product(job: Job, target: Pointer, a: Pointer, b: Pointer, count: int) -> None:
    for i in range(0, count, lanes(job)):
        store(target + i, load(target + i) + load(a + i) * load(b + i))


@kernel
def _activate(job: Recurring, step: _Step, number: int, source: Pointer, target: Pointer) -> None:
    apply_function(job, job.functions, step.direction * job.function_count + number, source, target, step.size)


@kernel
def _gru(job: Recurring, step: _Step) -> None:
    update, reset, proposal, spare = job.sums, job.sums + step.size, job.sums + 2 * step.size, job.cell
    _add_recalled(job, step, job.hidden, Span(0, 2), update)
    _activate(job, step, 0, update, update)
    _activate(job, step, 0, reset, reset)
    for i in range(0, step.size, lanes(job)):
        store(spare + i, load(job.repeated + i) if job.linear_before_reset else load(reset + i) * load(job.hidden + i))
    if job.linear_before_reset:
        _add_recalled(job, step, job.hidden, Span(2, 1), spare)
        _add_product(job, proposal, reset, spare, step.size)
    else:
        _add_recalled(job, step, spare, Span(2, 1), proposal)
    _activate(job, step, 1, proposal, proposal)
    for i in range(0, step.size, lanes(job)):
        kept = load(update + i)
        store(job.hidden + i, (splat(job, 1) - kept) * load(proposal + i) + kept * load(job.hidden + i))


@kernel
def _lstm(job: Recurring, step: _Step) -> None:
    size = step.size
    admit, output, forget, proposal = job.sums, job.sums + size, job.sums + 2 * size, job.sums + 3 * size
    _add_recalled(job, step, job.hidden, Span(0, 4), admit)
    if job.cell_weight_count:
        _add_product(job, admit, job.repeated, job.cell, size)
        _add_product(job, forget, job.repeated + 2 * size, job.cell, size)
    _activate(job, step, 0, admit, admit)
    _activate(job, step, 0, forget, forget)
    _activate(job, step, 1, proposal, proposal)
    for i in range(0, size, lanes(job)):
        kept = splat(job, 1) - load(admit + i) if job.input_forget else load(forget + i)
        store(job.cell + i, kept * load(job.cell + i) + load(admit + i) * load(proposal + i))
    if job.cell_weight_count:
        _add_product(job, output, job.repeated + size, job.cell, size)
    _activate(job, step, 0, output, output)
    _activate(job, step, 2, job.cell, job.hidden)
    for i in range(0, size, lanes(job)):
        store(job.hidden + i, load(output + i) * load(job.hidden + i))


@kernel
def _advance(job: Recurring, step: _Step) -> None:
    if job.kind == LSTM:
        _lstm(job, step)
    elif job.kind == GRU:
        _gru(job, step)
    else:
        _add_recalled(job, step, job.hidden, Span(0, 1), job.sums)
        _activate(job, step, 0, job.sums, job.hidden)


@kernel
def _length(job: Recurring, row: int) -> int:
    return job.lengths[row] if present(job.lengths) else job.steps


@kernel
def _time(job: Recurring, direction: int, row: int, number: int) -> int:
    """A sequence that has ended steps on through its padding, so that all the rows of a block are treated alike."""
    length = _length(job, row)
    return length - 1 - number if direction + job.reverses and number < length else number


@kernel
def _start(job: Recurring, direction: int, rows: Span) -> int:
    """Fills the blocks, zeroes the results that no step reaches, and returns the longest length."""
    longest = 0
    for i in range(rows.count):
        row, place = rows.first + i, i * job.pitch
        _read(job, job.initial_hidden, direction, row, 0, job.hidden + place)
        _read(job, job.initial_cell, direction, row, 0, job.cell + place)
        for n in range(job.cell_weight_count):
            _read(job, job.cell_weights, direction, n, 0, job.repeated + (n * rows.count * job.pitch + place))
        length = _length(job, row)
        for unreached in range(job.states + length if length else 0, job.states + job.steps):
            _write(job, job.hidden, unreached, row, direction, 0)
        longest = max(longest, length)
    return longest


def recurrence(job: Recurring, item: int, previous: int) -> None:
    direction, part = divmod(item, ceil_div(job.batch, job.rows))
    rows = piece_of(job.batch, part, job.rows)
    size = rows.count * job.pitch
    for number in range(_start(job, direction, rows)):
        if is_interrupted(job.product.watch):
            return
        for i in range(rows.count):
            time = _time(job, direction, rows.first + i, number)
            for gate in range(job.gates):
                first = (direction * job.gates + gate) * job.units
                _read(job, job.x, time, rows.first + i, first, job.sums + (gate * size + i * job.pitch))
        _advance(job, _Step(direction, rows.count, size, number % 2))
        for i in range(rows.count):
            row, place = rows.first + i, i * job.pitch
            if number < _length(job, row):
                _write(job, job.hidden + place, job.states + _time(job, direction, row, number), row, direction, 1)
            for state in range(job.states if number + 1 == _length(job, row) else 0):
                _write(job, (job.cell if state else job.hidden) + place, state, row, direction, 1)
