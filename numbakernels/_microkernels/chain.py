"""Interprets a chain, which is a list of element-wise functions called *links*, over a block of values.

The block is taken in pieces that stay in the L1 cache from one link to the next.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._codegen import elementary
from .._codegen.code import Code, Value
from .._codegen.jit import kernel, leaf, routine
from .._codegen.job import Job, JobReader
from .._codegen.primitive import primitive
from .._codegen.types import Pointer, Table, llvm_scalar
from .._codegen.vectors import lanes, load, splat, store, vector_for
from .._operations.chain import LINK, NUMBER, VARIABLE, Chain, Source
from .._operations.geometry import ceil_div
from .._runtime.view import Buffer, View
from .shapes import Grid, Matrix
from .window import Window

PIECE_ELEMENTS = 1024
# A row of the table: the function's number, the register for its result, and the kind and value of each source.
_FUNCTION, _REGISTER, _LEFT, _RIGHT, _ROW = 0, 1, 2, 4, 6
RIGHT_VALUE = _RIGHT + 1
OPERAND_SLOTS = 3  # in a job's `operands`, for each: its address, and its steps along rows and columns
_STAGES = 2  # one for each source of a link


def _where_negative(code: Code, x: Value, then: Value, otherwise: Value) -> Value:
    return code.builder.select(code.compare(x, "<", code.constant(0)), then, otherwise)


def _gelu(code: Code, x: Value) -> Value:
    distance = code.multiply(elementary.magnitude(code, x), code.constant(math.sqrt(0.5)))
    tail = code.multiply(elementary.erfc_of_positive(code, distance), code.constant(0.5))
    return code.multiply(x, _where_negative(code, x, tail, code.subtract(code.constant(1), tail)))


def _hardsigmoid(code: Code, x: Value) -> Value:
    ramp = code.clamp(code.add(x, code.constant(3)), code.constant(0), code.constant(6))
    return code.multiply(ramp, code.constant(1 / 6))


def _saturate(code: Code, x: Value, lowest: Value) -> Value:
    """Clamps to the range of a byte that starts at `lowest`. NaN gives the lowest value."""
    raised = code.builder.select(code.compare(x, ">", lowest), x, lowest)
    return code.clamp(raised, lowest, code.add(lowest, code.constant(255)))


def _comparing(relation: str) -> Callable[[Code, Value, Value], Value]:
    """The result is 1 where the relation holds, and 0 elsewhere."""
    return lambda code, a, b: code.builder.select(code.compare(a, relation, b), code.constant(1), code.constant(0))


def _keeping(relation: str) -> Callable[[Code, Value, Value], Value]:
    """Keeps `x` where the mask has this relation to 0. The rest becomes -0.0, which changes no sum."""
    return lambda code, x, mask: code.builder.select(
        code.compare(mask, relation, code.constant(0)), x, code.constant(-0.0)
    )


_UNARY: dict[str, Callable[[Code, Value], Value]] = {
    "copy": lambda _, x: x,
    "abs": elementary.magnitude,
    "sqrt": lambda code, x: code.call_lanewise("sqrt", x),
    "exp": elementary.exp_of_any,
    "log": elementary.log_of_any,
    "erf": elementary.erf,
    "tanh": elementary.tanh,
    "sigmoid": lambda code, x: elementary.times_sigmoid(code, code.constant(1), x),
    "silu": lambda code, x: elementary.times_sigmoid(code, x, x),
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
    "quantize": lambda code, x, scale: code.call_lanewise("rint", code.divide(x, scale)),
    "dequantize": Code.multiply,
    "zero_point": Code.add,
    "saturate": _saturate,
    "less": _comparing("<"),
    "less_equal": _comparing("<="),
    "equal": _comparing("=="),
    "where": _keeping("!="),
    "elsewhere": _keeping("=="),
}
_NAMES = [*_UNARY, *_BINARY]


def _registers(chain: Chain) -> list[int]:
    """The scratch register for each link's result. It may reuse one that this link is the last to read."""
    last_reader = {source.value: i for i, link in enumerate(chain) for source in link.sources if source.kind == LINK}
    registers: list[int] = []
    for i in range(len(chain)):
        taken = {register for link, register in enumerate(registers) if last_reader.get(link, 0) > i}
        registers.append(min(set(range(len(taken) + 1)) - taken))
    return registers


def register_elements(chain: Chain) -> int:
    return PIECE_ELEMENTS * (_STAGES + max(_registers(chain)) + 1) if chain else 0


def variables_of(chain: Chain) -> View | None:
    has_variables = any(source.kind == VARIABLE for link in chain for source in link.sources)
    return View(Buffer("numbers", 0), np.dtype(float), (), ()) if has_variables else None


def chain_table(chain: Chain) -> np.ndarray:
    registers = _registers(chain)

    def located(source: Source) -> Source:
        return Source(LINK, registers[source.value]) if source.kind == LINK else source

    rows = [
        (_NAMES.index(link.function), register, *located(link.left), *located(link.right))
        for link, register in zip(chain, registers, strict=True)
    ]
    return np.array(rows, np.int64).reshape(-1, _ROW)


class _Size(NamedTuple):
    rows: int
    vectors: int


@primitive()
def _apply(
    code: Code, _: JobReader, function: Value, left: Grid, right: Grid, target: Matrix, size: _Size, ahead: Matrix
) -> None:
    def emit(number: int) -> None:
        name = _NAMES[number]
        compute, sources = (_UNARY[name], [left]) if name in _UNARY else (_BINARY[name], [left, right])
        with code.loop(size.rows) as row, code.loop(size.vectors) as vector:
            code.prefetch(code.at(code.at(ahead.data, row, ahead.stride), vector, code.lanes))
            values = [code.load(code.at(code.at(each.data, row, each.row), vector, each.column)) for each in sources]
            code.store(code.at(code.at(target.data, row, target.stride), vector, code.lanes), compute(code, *values))

    code.switch(function, range(len(_NAMES)), emit)


@routine
def apply_link(job: Job, function: int, left: Grid, right: Grid, target: Matrix, size: _Size, ahead: Matrix) -> None:
    """It prefetches as much of `ahead` as it computes.

    It is compiled apart, or LLVM would work out every function's addresses before each one.
    """
    _apply(job, function, left, right, target, size, ahead)


@primitive(vector_for)
def _number(code: Code, _: JobReader, bits: Value) -> Value:
    number = code.builder.bitcast(bits, llvm_scalar(np.dtype(float)))
    return code.splat(number if number.type == code.scalar else code.builder.fptrunc(number, code.scalar))


@primitive(lambda pointer: pointer)
def _pointer_like(code: Code, pointer: Value, address: Value) -> Value:
    return code.builder.inttoptr(address, pointer.type)


class _Piece(NamedTuple):
    """A part of the block. Its columns are whole vectors, or less than one."""

    top: int
    left: int
    rows: int
    columns: int


@kernel
def _register(job: Window, number: int, piece: _Piece) -> Matrix:
    return Matrix(job.registers + (_STAGES + number) * PIECE_ELEMENTS, max(piece.columns, lanes(job)))


@kernel
def _vectors_of(job: Window, source: Table, first: Matrix, piece: _Piece, stage: Pointer) -> Grid:
    """Numbers, repeated elements and partial vectors are made into whole ones in the stage."""
    kind, value = source[0], source[1]
    if kind == VARIABLE:
        kind, value = NUMBER, job.variables[value]
    if kind == NUMBER:
        store(stage, _number(job, value))
        return Grid(stage, 0, 0)
    if kind == LINK:
        register = _register(job, value, piece)
        return Grid(register.data, register.stride, lanes(job))
    data, row, column = first.data, first.stride, 1
    if value:
        entry = job.operands + OPERAND_SLOTS * (value - 1)
        data, row, column = _pointer_like(first.data, entry[0]), entry[1], entry[2]
    data = data + (piece.top * row + piece.left * column)
    if column and piece.columns >= lanes(job):
        return Grid(data, row, lanes(job))
    for i in range(piece.rows):
        store(stage + i * lanes(job), load(data + i * row, piece.columns) if column else splat(job, data[i * row]))
    return Grid(stage, lanes(job), 0)


@kernel
def _piece_to_prefetch(job: Window, link: int, first: Matrix, target: Matrix, piece: _Piece) -> Matrix:
    """What a link prefetches: the next piece of one of the arrays. Otherwise each array's first link would stall."""
    if link >= job.streams:
        return Matrix(job.registers, 0)
    array = target if link == 1 else first
    if link > 1:
        entry = job.operands + OPERAND_SLOTS * (link - 2)
        array = Matrix(_pointer_like(first.data, entry[0]), entry[1])
    is_lone_row = piece.columns == PIECE_ELEMENTS
    rows, columns = piece.top + (0 if is_lone_row else piece.rows), piece.left + (piece.columns if is_lone_row else 0)
    return Matrix(array.data + (rows * array.stride + columns), array.stride)


@kernel
def _interpret_piece(job: Window, first: Matrix, target: Matrix, piece: _Piece) -> None:
    result = own = Matrix(target.data + (piece.top * target.stride + piece.left), target.stride)
    is_partial, size = piece.columns < lanes(job), _Size(piece.rows, ceil_div(piece.columns, lanes(job)))
    for i in range(job.chain_length):
        link = job.chain + i * _ROW
        left = _vectors_of(job, link + _LEFT, first, piece, job.registers)
        right = _vectors_of(job, link + _RIGHT, first, piece, job.registers + PIECE_ELEMENTS)
        result = _register(job, link[_REGISTER], piece) if is_partial or i + 1 < job.chain_length else own
        apply_link(job, link[_FUNCTION], left, right, result, size, _piece_to_prefetch(job, i, first, target, piece))
    for i in range(piece.rows if is_partial else 0):
        store(own.data + i * own.stride, load(result.data + i * result.stride), piece.columns)


@kernel
def interpret(job: Window, first: Matrix, target: Matrix, rows: int, columns: int) -> None:
    """`first` is the first operand, and may be the target."""
    left = 0
    while left < columns:
        width = min(columns - left, PIECE_ELEMENTS)
        width -= width % lanes(job) if width > lanes(job) else 0
        height = PIECE_ELEMENTS // max(width, lanes(job))
        for top in range(0, rows, height):
            _interpret_piece(job, first, target, _Piece(top, left, min(height, rows - top), width))
        left += width


@leaf
def run_chain(job: Window, first: Matrix, target: Matrix, rows: int, columns: int) -> None:
    interpret(job, first, target, rows, columns)
