"""Interprets a chain over a block, in pieces that stay in the nearest cache from link to link."""

import math
from collections.abc import Callable

import numpy as np

from .._codegen import elementary
from .._codegen.code import I64, Code, Value
from .._codegen.jit import kernel, leaf
from .._codegen.job import Job, JobReader
from .._codegen.primitive import primitive
from .._codegen.types import Leaf, Pointer, Table, llvm_scalar
from .._operations.chain import LINK, NUMBER, Chain, Source
from .._operations.geometry import ceil_div
from .shapes import Grid, Matrix

PIECE_ELEMENTS = 512
# A row of the table: the function's number, the register for its result, and the kind and value of each source.
_FUNCTION, _REGISTER, _LEFT, _RIGHT, _ROW = 0, 1, 2, 4, 6
RIGHT_VALUE = _RIGHT + 1
NUMBER_CELLS = 16  # they come before the registers, and keep those aligned


class Chained(Job):
    chain: Table
    chain_length: int
    registers: Pointer  # the two numbers of a link, and then a piece for each result that is still needed
    operands: Table  # of each but the first: its address, and its steps along rows and columns
    run_chain: Leaf


def _where_negative(code: Code, x: Value, then: Value, otherwise: Value) -> Value:
    return code.builder.select(code.compare(x, "<", code.constant(0)), then, otherwise)


def _times_sigmoid(code: Code, factor: Value, x: Value) -> Value:
    """Where the exponential overflows, the quotient is 0, as it should be."""
    return code.divide(factor, code.add(elementary.exp(code, code.builder.fneg(x)), code.constant(1)))


def _gelu(code: Code, x: Value) -> Value:
    distance = code.multiply(elementary.magnitude(code, x), code.constant(math.sqrt(0.5)))
    tail = code.multiply(elementary.erfc_of_positive(code, distance), code.constant(0.5))
    return code.multiply(x, _where_negative(code, x, tail, code.subtract(code.constant(1), tail)))


def _hardsigmoid(code: Code, x: Value) -> Value:
    ramp = code.clamp(code.add(x, code.constant(3)), code.constant(0), code.constant(6))
    return code.multiply(ramp, code.constant(1 / 6))


_UNARY: dict[str, Callable[[Code, Value], Value]] = {
    "copy": lambda _, x: x,
    "abs": elementary.magnitude,
    "sqrt": lambda code, x: code.call_lanewise("sqrt", x),
    "exp": elementary.exp_of_any,
    "log": elementary.log_of_any,
    "erf": elementary.erf,
    "tanh": elementary.tanh,
    "sigmoid": lambda code, x: _times_sigmoid(code, code.constant(1), x),
    "silu": lambda code, x: _times_sigmoid(code, x, x),
    "gelu": _gelu,
    "hardsigmoid": _hardsigmoid,
    "hardswish": lambda code, x: code.multiply(x, _hardsigmoid(code, x)),
}
_BINARY: dict[str, Callable[[Code, Value, Value], Value]] = {
    "add": Code.add,
    "subtract": Code.subtract,
    "multiply": Code.multiply,
    "divide": Code.divide,
    "power": elementary.power,
    "maximum": lambda code, a, b: code.extreme(a, ">", b),
    "minimum": lambda code, a, b: code.extreme(a, "<", b),
    "leaky_relu": lambda code, x, slope: _where_negative(code, x, code.multiply(x, slope), x),
}
_NAMES = [*_UNARY, *_BINARY]


def _registers(chain: Chain) -> list[int]:
    """For each link's result. It may take the place of one that this link is the last to read."""
    last_reader = {source.value: i for i, link in enumerate(chain) for source in link.sources if source.kind == LINK}
    registers: list[int] = []
    for i in range(len(chain)):
        taken = {register for link, register in enumerate(registers) if last_reader.get(link, 0) > i}
        registers.append(min(set(range(len(taken) + 1)) - taken))
    return registers


def register_elements(chain: Chain) -> int:
    return NUMBER_CELLS + PIECE_ELEMENTS * (max(_registers(chain)[:-1], default=-1) + 1) if chain else 0


def chain_table(chain: Chain) -> np.ndarray:
    registers = _registers(chain)

    def located(source: Source) -> Source:
        return Source(LINK, registers[source.value]) if source.kind == LINK else source

    rows = [
        (_NAMES.index(link.function), register, *located(link.left), *located(link.right))
        for link, register in zip(chain, registers, strict=True)
    ]
    return np.array(rows, np.int64).reshape(-1, _ROW)


def _row_reader(code: Code, grid: Grid, row: Value, columns: Value) -> Callable[[Value], Value]:
    """Gives the vector at a column. A column step of 0 repeats one element, which is spread over a buffer first."""
    builder, line, spread = code.builder, code.at(grid.data, row, grid.row), code.buffer(1)
    with builder.if_then(repeats := code.holds(grid.column, "==", 0)):
        code.store(spread, code.splat_of(line))
    start, kept = builder.select(repeats, spread, line), builder.select(repeats, I64(0), I64(-1))

    def read(column: Value) -> Value:
        vector, address = code.variable(code.vector(None)), code.at(start, builder.and_(column, kept))
        code.on_first(columns, lambda mask: builder.store(code.load(address, mask), vector))
        return builder.load(vector)

    return read


@primitive()
def _apply(
    code: Code, _: JobReader, function: Value, left: Grid, right: Grid, target: Matrix, rows: Value, columns: Value
) -> None:
    """A row's last vector reaches back over the one before, so each is loaded before that one is stored."""
    builder = code.builder
    last = builder.sub(columns, code.least(columns, code.lanes))

    def emit(number: int) -> None:
        name = _NAMES[number]
        compute, sources = (_UNARY[name], [left]) if name in _UNARY else (_BINARY[name], [left, right])
        with code.loop(rows) as row:
            readers = [_row_reader(code, source, row, columns) for source in sources]
            upcoming, line = [code.variable(read(I64(0))) for read in readers], code.at(target.data, row, target.stride)
            column = code.variable(I64(0))
            with code.loop(code.vectors_for(columns)):
                place, values = builder.load(column), [builder.load(each) for each in upcoming]
                builder.store(following := code.least(code.plus(place, code.lanes), last), column)
                for variable, read in zip(upcoming, readers, strict=True):
                    builder.store(read(following), variable)
                y = compute(code, *values)
                code.on_first(columns, lambda mask: code.store(code.at(line, place), y, mask))

    code.switch(function, range(len(_NAMES)), emit)


@primitive()
def _write_number(code: Code, cell: Value, bits: Value) -> None:
    number = code.builder.bitcast(bits, llvm_scalar(np.dtype(float)))
    code.builder.store(number if number.type == code.scalar else code.builder.fptrunc(number, code.scalar), cell)


@primitive(lambda pointer: pointer)
def _pointer_like(code: Code, pointer: Value, address: Value) -> Value:
    return code.builder.inttoptr(address, pointer.type)


@kernel
def _register(job: Chained, number: int) -> Pointer:
    return job.registers + (NUMBER_CELLS + number * PIECE_ELEMENTS)


@kernel
def _locate(job: Chained, source: Table, cell: int, first: Matrix, top: int, left: int, width: int) -> Grid:
    """A source's part of the piece with this corner and width."""
    kind, value = source[0], source[1]
    if kind == NUMBER:
        _write_number(job.registers + cell, value)
        return Grid(job.registers + cell, 0, 0)
    if kind == LINK:
        return Grid(_register(job, value), width, 1)
    data, row, column = first.data, first.stride, 1
    if value:
        entry = job.operands + 3 * (value - 1)
        data, row, column = _pointer_like(first.data, entry[0]), entry[1], entry[2]
    return Grid(data + (top * row + left * column), row, column)


@kernel
def interpret(job: Chained, first: Matrix, target: Matrix, rows: int, columns: int) -> None:
    """`first` is the first operand, and may be the target."""
    width = min(columns, PIECE_ELEMENTS)
    height, across = PIECE_ELEMENTS // width, ceil_div(columns, width)
    for piece in range(ceil_div(rows, height) * across):
        top, left = piece // across * height, piece % across * width
        for i in range(job.chain_length):
            link, result = job.chain + i * _ROW, Matrix(target.data + (top * target.stride + left), target.stride)
            if i + 1 < job.chain_length:
                result = Matrix(_register(job, link[_REGISTER]), width)
            a = _locate(job, link + _LEFT, 0, first, top, left, width)
            b = _locate(job, link + _RIGHT, 1, first, top, left, width)
            _apply(job, link[_FUNCTION], a, b, result, min(height, rows - top), min(width, columns - left))


@leaf
def run_chain(job: Chained, first: Matrix, target: Matrix, rows: int, columns: int) -> None:
    interpret(job, first, target, rows, columns)
