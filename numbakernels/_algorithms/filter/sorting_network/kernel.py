"""Runs a sorting network over a tile. The network is a table, so a new shape of window needs no compiling.

Its values lie in *slots* of several vectors, which share the cost of reading the table.
"""

from ...._codegen.code import Code, Value
from ...._codegen.primitive import primitive
from ...._codegen.types import Pointer, Table
from ...._codegen.vectors import lanes
from ...._microkernels.tiles import Tiles, gather_tile, scatter_tile
from ...._runtime.watch import is_interrupted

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


def select_by_network(job: Selection, item: int, previous: int) -> None:
    gather_tile(job, item)
    width = SLOT_VECTORS * lanes(job)
    for row in range(0, job.span, job.windows * job.step):
        if job.comparator_count > _LONG_NETWORK and is_interrupted(job.watch):
            return
        for position in range(row, row + job.length, width):
            for i in range(job.cell_count):
                _copy_slot(job.slots + (i + 1) * width, job.strip + (position + job.cells[i]))
            for i in range(job.comparator_count):
                _compare(job.slots, job.comparators + 4 * i)
            for i in range(job.windows):
                _copy_slot(job.results + (position + i * job.step), job.slots + job.result_slots[i])
    scatter_tile(job, item, job.results)
