"""Runs a sorting network over a tile. The network is a table, so a new shape of window needs no compiling.

Its values lie in *slots* of several vectors, which share the cost of reading the table. The medians of 3x3 and 5x5 are
so common that their networks are also compiled whole, and then the values stay in registers.

To omit NaN, the network finds the lower ranks too, and each lane takes the one that suits its count of valid cells.
"""

import functools
import math

from numba import types

from ...._codegen.code import I1, Code, Value
from ...._codegen.job import JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Constant, Pointer, Table
from ...._codegen.vectors import lanes
from ...._microkernels.tiles import Tiles, gather_tile, scatter_tile
from ...._runtime.watch import is_interrupted
from .comparators import LEAST_WINDOWS, Network, median_network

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
    window_cells: Table  # these four serve to omit NaN
    area: int
    least_counts: Table  # for each rank, the fewest valid cells that call for it or a higher one
    ranks: int
    omits_nan: Constant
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


def _valid(code: Code, value: Value) -> Value:
    """1 in the lanes that are not NaN, and else 0."""
    return code.builder.select(code.compare(value, "ord", value), code.constant(1), code.constant(0))


def _if_enough(code: Code, count: Value, least: Value, higher: Value, lower: Value) -> Value:
    return code.builder.select(code.compare(count, ">=", least), higher, lower)


@primitive()
def _store_result(code: Code, job: JobReader, window: Value, position: Value) -> None:
    """Writes the results of one of the network's windows, which starts at this position of the strip."""
    slots, target = code.at(job.result_slots, window, job.ranks), code.at(job.results, position)
    lowest = _load_slot(code, code.at(job.slots, code.read(slots)))
    if not job.omits_nan:
        return _store_slot(code, target, lowest)
    counts, results = [code.variable(code.vector(None)) for _ in lowest], list(map(code.variable, lowest))
    with code.loop(job.area) as cell:
        values = _load_slot(code, code.at(code.at(job.strip, position), code.read(job.window_cells, cell)))
        for count, value in zip(counts, values, strict=True):
            code.update(count, code.add, _valid(code, value))
    with code.loop(job.ranks) as rank:
        least, values = (
            code.splat_integer(code.read(job.least_counts, rank)),
            _load_slot(code, code.at(job.slots, code.read(slots, rank))),
        )
        for result, count, value in zip(results, counts, values, strict=True):
            code.builder.store(
                _if_enough(code, code.builder.load(count), least, value, code.builder.load(result)), result
            )
    _store_slot(code, target, list(map(code.builder.load, results)))


def _sorted_slots(code: Code, network: Network, values: list[Value]) -> list[Value]:
    """The network's results. None of the values may be NaN."""
    slots = dict(enumerate(values, 1))
    for a, b, smaller, larger in network.comparators.tolist():
        slots[smaller], slots[larger] = code.in_order(slots[a], slots[b], may_be_nan=False)
    return [slots[slot] for slot in network.results.tolist()]


def _medians_of_valid(
    code: Code, network: Network, side: int, values: list[Value], least_counts: list[Value]
) -> list[Value]:
    """The values come row by row. Infinity stands in for NaN, since it sorts last too."""
    rows = [
        functools.reduce(code.add, [_valid(code, each) for each in values[i : i + side]])
        for i in range(0, len(values), side)
    ]
    infinity, results = code.constant(math.inf), []
    numbers = [code.builder.select(code.compare(each, "ord", each), each, infinity) for each in values]
    ranked = iter(_sorted_slots(code, network, numbers))
    for window in range(len(rows) - side + 1):
        count, result = functools.reduce(code.add, rows[window : window + side]), code.constant(math.nan)
        for least in least_counts:
            result = _if_enough(code, count, least, next(ranked), result)
        results.append(result)
    return results


@primitive(types.boolean)
def _select_in_registers(code: Code, job: JobReader, first: Value, count: Value) -> Value:
    """Runs the known network on `count` adjacent positions, and returns whether their results stand.

    They do not if it met a NaN that is not omitted, which would take every comparator more instructions to sort.
    """
    if not job.known_side:
        return I1(False)
    builder, network = code.builder, median_network(job.known_side, bool(job.omits_nan))
    cells = [code.read(job.cells, i) for i in range(len(network.cells))]
    ranks = range(len(network.results) // LEAST_WINDOWS if job.omits_nan else 0)
    least_counts = [code.splat_integer(code.read(job.least_counts, rank)) for rank in ranks]
    met_nan = code.variable(I1(False))
    with code.loop(code.vectors_for(count)) as vector:
        position = code.plus(first, code.times(vector, code.lanes))
        values = [code.load(code.at(code.at(job.strip, position), cell)) for cell in cells]
        if code.floating and not job.omits_nan:
            pairs = [code.compare(a, "uno", b) for a, b in zip(values[::2], values[1::2], strict=True)]
            code.update(met_nan, builder.or_, code.any(functools.reduce(builder.or_, pairs)))
        if job.omits_nan:
            results = _medians_of_valid(code, network, job.known_side, values, least_counts)
        else:
            results = _sorted_slots(code, network, values)
        for window, result in enumerate(results):
            code.store(code.at(code.at(job.results, position), window, job.step), result)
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
                _store_result(job, i, position + i * job.step)
    scatter_tile(job, item, job.results)
