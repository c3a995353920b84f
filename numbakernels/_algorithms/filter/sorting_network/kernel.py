"""Runs a sorting network over a tile. The network is a table, so a new shape of window needs no compiling.

Its values lie in *slots* of several vectors, which share the cost of reading the table. The medians of 3x3 and 5x5 are
so common that their networks are also compiled whole, and then the values stay in registers.
"""

import functools

from numba import types

from ...._codegen.code import I1, Code, Value
from ...._codegen.job import JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Constant, Pointer, Table
from ...._codegen.vectors import lanes
from ...._microkernels.tiles import Tiles, gather_tile, scatter_tile
from ...._runtime.watch import is_interrupted
from .comparators import median_network

SLOT_VECTORS = 4
_LONG_NETWORK = 1000


class Selection(Tiles):
    """The tables hold offsets in elements."""

    results: Pointer
    slots: Pointer
    cells: Table
    cell_count: int
    comparators: Table
    comparator_count: int
    result_slots: Table
    windows: int  # that the network serves
    step: int  # between them
    length: int  # of a row of windows
    span: int  # of the tile's results
    known_side: Constant  # of a square whose median's network is compiled, or 0 if the table is read


def _load_slot(code: Code, slot: Value) -> list[Value]:
    return [code.load(code.at(slot, i * code.lanes)) for i in range(SLOT_VECTORS)]


def _store_slot(code: Code, slot: Value, vectors: list[Value]) -> None:
    for i, vector in enumerate(vectors):
        code.store(code.at(slot, i * code.lanes), vector)


@primitive()
def _copy_slot(code: Code, target: Value, source: Value) -> None:
    _store_slot(code, target, _load_slot(code, source))


@primitive()
def _compare(code: Code, slots: Value, comparator: Value) -> None:
    a, b, smaller, larger = (code.at(slots, code.read(comparator, i)) for i in range(4))
    pairs = list(map(code.in_order, _load_slot(code, a), _load_slot(code, b)))
    _store_slot(code, smaller, [pair[0] for pair in pairs])
    _store_slot(code, larger, [pair[1] for pair in pairs])


@primitive(types.boolean)
def _select_in_registers(code: Code, job: JobReader, first: Value, count: Value) -> Value:
    """Runs the known network on `count` adjacent positions, and returns whether their results stand.

    They do not if it met NaN, which would take several more instructions in every comparator to sort.
    """
    if not job.known_side:
        return I1(False)
    builder, network = code.builder, median_network(job.known_side)
    cells = [code.read(job.cells, i) for i in range(len(network.cells))]
    met_nan = code.variable(I1(False))
    with code.loop(code.vectors_for(count)) as vector:
        position = code.plus(first, code.times(vector, code.lanes))
        values = [code.load(code.at(code.at(job.strip, position), cell)) for cell in cells]
        if code.floating:
            pairs = [code.compare(a, "uno", b) for a, b in zip(values[::2], values[1::2], strict=True)]
            code.update(met_nan, builder.or_, code.any(functools.reduce(builder.or_, pairs)))
        slots = dict(enumerate(values, 1))
        for a, b, smaller, larger in network.comparators.tolist():
            slots[smaller], slots[larger] = code.in_order(slots[a], slots[b], may_be_nan=False)
        for window, slot in enumerate(network.results.tolist()):
            code.store(code.at(code.at(job.results, position), window, job.step), slots[slot])
    return builder.not_(builder.load(met_nan))


def select_by_network(job: Selection, item: int, previous: int) -> None:
    gather_tile(job, item)
    width = SLOT_VECTORS * lanes(job)
    for row in range(0, job.span, job.windows * job.step):
        if job.comparator_count > _LONG_NETWORK and is_interrupted(job.watch):
            return
        if _select_in_registers(job, row, job.length):
            continue
        for position in range(row, row + job.length, width):
            for i in range(job.cell_count):
                _copy_slot(job.slots + (i + 1) * width, job.strip + (position + job.cells[i]))
            for i in range(job.comparator_count):
                _compare(job.slots, job.comparators + 4 * i)
            for i in range(job.windows):
                _copy_slot(job.results + (position + i * job.step), job.slots + job.result_slots[i])
    scatter_tile(job, item, job.results)
