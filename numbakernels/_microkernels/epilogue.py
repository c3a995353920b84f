"""What every kernel does to its finished sums: `activation(sum + bias + residual)`.

Bias, residual and a clamp are applied in registers, on the way to memory. Any other activation is a
chain of vector operations, interpreted over each block while it is still in the cache, so a
new chain compiles nothing.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._codegen import elementary
from .._codegen.code import Code, Value
from .._codegen.jit import kernel, leaf
from .._codegen.job import Job, JobReader
from .._codegen.primitive import primitive
from .._codegen.types import Leaf, Pointer, Scalar, Table, llvm_scalar
from .shapes import Matrix


class Epilogue(Job):
    planar: int  # whether channels come first, so that a vector has one bias rather than one for each lane
    bias: Pointer  # null if there is none
    residual: Pointer
    clamps: int
    low: Scalar
    high: Scalar
    chain: Table  # pairs of an operation's number and its float64 parameter
    chain_length: int
    run_chain: Leaf


class Destination(NamedTuple):
    """Where rows of finished sums go, `stride` apart. Their residual lies likewise."""

    data: Pointer
    residual: Pointer
    stride: int
    channel: int  # of the first sum, for the bias


@kernel
def moved(destination: Destination, elements: int, channels: int) -> Destination:
    data, residual, stride, channel = destination
    return Destination(data + elements, residual + elements, stride, channel + channels)


def finish(
    code: Code,
    job: JobReader,
    sums: Sequence[Value],
    add_bias: Callable[[], None],
    destination: Destination,
    places: Sequence[Value],
    mask: Value = None,
) -> None:
    """Emit the part in registers, for variables that go to these places of the destination."""
    builder = code.builder
    with builder.if_then(code.present(job.bias)):
        add_bias()
    with builder.if_then(code.present(job.residual)):
        for total, place in zip(sums, places, strict=True):
            code.update(total, code.add, code.load(code.at(destination.residual, place), mask))
    with builder.if_then(code.holds(job.clamps, "!=", 0)):
        low, high = code.splat(job.low), code.splat(job.high)
        for total in sums:
            builder.store(code.clamp(builder.load(total), low, high), total)
    for total, place in zip(sums, places, strict=True):
        code.store(code.at(destination.data, place), builder.load(total), mask)


@primitive()
def finish_run(code: Code, job: JobReader, sums: Value, count: Value, destination: Destination) -> None:
    """The part in registers for one row of `count` sums in memory, which may be the destination itself."""
    builder = code.builder

    def emit(place: Value, mask: Value) -> None:
        total = code.variable(code.load(code.at(sums, place), mask))

        def add_bias() -> None:
            bias = code.at(job.bias, destination.channel)
            with builder.if_else(code.holds(job.planar, "!=", 0)) as (by_row, by_lane):
                with by_row:
                    code.update(total, code.add, code.splat_of(bias))
                with by_lane:
                    code.update(total, code.add, code.load(code.at(bias, place), mask))

        finish(code, job, [total], add_bias, destination, [place], mask)

    with code.loop(code.vectors_for(count)) as vector:
        place = code.times(vector, code.lanes)
        code.on_first(builder.sub(count, place), lambda mask: emit(place, mask))


def _where_negative(code: Code, x: Value, then: Value, otherwise: Value) -> Value:
    return code.builder.select(code.compare(x, "<", code.constant(0)), then, otherwise)


def _times_sigmoid(code: Code, factor: Value, x: Value) -> Value:
    """Where the exponential overflows, the quotient is 0, as it should be."""
    return code.divide(factor, code.add(elementary.exp(code, code.builder.fneg(x)), code.constant(1)))


def _gelu(code: Code, x: Value, _: Value) -> Value:
    distance = code.multiply(elementary.magnitude(code, x), code.constant(math.sqrt(0.5)))
    tail = code.multiply(elementary.erfc_of_positive(code, distance), code.constant(0.5))
    return code.multiply(x, _where_negative(code, x, tail, code.subtract(code.constant(1), tail)))


def _hardsigmoid(code: Code, x: Value, _: Value = None) -> Value:
    ramp = code.clamp(code.add(x, code.constant(3)), code.constant(0), code.constant(6))
    return code.multiply(ramp, code.constant(1 / 6))


# Each takes a vector and the parameter.
_OPERATIONS: dict[str, Callable[[Code, Value, Value], Value]] = {
    "sigmoid": lambda code, x, _: _times_sigmoid(code, code.constant(1), x),
    "tanh": lambda code, x, _: elementary.tanh(code, x),
    "silu": lambda code, x, _: _times_sigmoid(code, x, x),
    "gelu": _gelu,
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda code, x, _: code.multiply(x, _hardsigmoid(code, x)),
    "leaky_relu": lambda code, x, slope: _where_negative(code, x, code.multiply(x, slope), x),
}


def chain_table(chain: Sequence[tuple[str, float]]) -> np.ndarray:
    pairs = [(list(_OPERATIONS).index(name), np.float64(parameter).view(np.int64)) for name, parameter in chain]
    return np.array(pairs, np.int64).reshape(-1, 2)


@primitive()
def apply_link(code: Code, _: JobReader, pair: Value, block: Matrix, rows: Value, columns: Value) -> None:
    builder, operations = code.builder, list(_OPERATIONS.values())
    given = builder.bitcast(code.read(pair, 1), llvm_scalar(np.dtype(float)))
    parameter = code.splat(given if given.type == code.scalar else builder.fptrunc(given, code.scalar))

    last = builder.sub(columns, code.least(columns, code.lanes))

    def emit(number: int) -> None:
        """A row's last vector reaches back over the one before, so each is loaded before that one is stored."""
        with code.loop(rows) as row:
            line, upcoming = code.at(block.data, row, block.stride), code.variable(code.vector(None))

            def load(address: Value) -> None:
                code.on_first(columns, lambda mask: builder.store(code.load(address, mask), upcoming))

            load(line)
            with code.loop(code.vectors_for(columns)) as vector:
                place, x = code.least(code.times(vector, code.lanes), last), builder.load(upcoming)
                load(code.at(line, code.least(code.plus(place, code.lanes), last)))
                y = operations[number](code, x, parameter)
                code.on_first(columns, lambda mask: code.store(code.at(line, place), y, mask))

    code.switch(code.read(pair), range(len(operations)), emit)


@leaf
def run_chain(job: Epilogue, block: Matrix, rows: int, columns: int) -> None:
    if block.stride == columns:
        rows, columns = 1, rows * columns
    for i in range(job.chain_length):
        apply_link(job, job.chain + 2 * i, block, rows, columns)


@kernel
def activate_block(job: Epilogue, block: Matrix, rows: int, columns: int) -> None:
    """The rest of the epilogue, in place, for what the part in registers has just written."""
    if job.chain_length:
        run_chain(job, block, rows, columns)
