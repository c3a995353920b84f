"""Correlates rows with a long 1-D kernel. Taps that lie one vector apart read the same data, so they share loads."""

from ...._codegen.code import Code, Value, index
from ...._codegen.job import JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Pointer
from ...._codegen.vectors import lanes
from ...._microkernels.tiles import Tiles, gather_tile, scatter_tile
from ...._runtime.watch import is_interrupted

BLOCK_VECTORS, SHARING_TAPS = 8, 4
BLOCK_TAPS = 256  # Each block of taps is summed apart, which bounds the rounding error. It holds whole groups of taps.


class Line(Tiles):
    weights: Pointer
    taps: int
    results: Pointer
    span: int  # of the tile's results


def _add_taps(code: Code, sums: list[Value], cells: Value, weights: Value, count: int) -> None:
    factors = [code.splat_of(code.at(weights, tap * code.lanes)) for tap in range(count)]
    for i in range(len(sums) + count - 1):
        vector = code.load(code.at(cells, i * code.lanes))
        for tap in range(max(0, i + 1 - len(sums)), min(count, i + 1)):
            code.builder.store(code.fma(vector, factors[tap], code.builder.load(sums[i - tap])), sums[i - tap])


@primitive()
def _add_block(code: Code, job: JobReader, position: Value, first: Value, taps: Value) -> None:
    """Adds the products of `taps` taps, starting at `first`, to one block of results."""
    builder, sums = code.builder, [code.variable(code.vector(None)) for _ in range(BLOCK_VECTORS)]
    cells, weights, done = code.at(job.strip, code.plus(position, first)), code.at(job.weights, first), index(0)
    for count in SHARING_TAPS, SHARING_TAPS // 2:
        groups = builder.udiv(builder.sub(taps, done), index(count * code.lanes))
        with builder.if_then(code.holds(groups, ">", 0)), code.loop(groups) as group, code.loop(code.lanes) as phase:
            tap = code.plus(code.plus(done, phase), code.times(group, count * code.lanes))
            _add_taps(code, sums, code.at(cells, tap), code.at(weights, tap), count)
        done = code.plus(done, code.times(groups, count * code.lanes))
    with builder.if_then(code.holds(done, "<", taps)), code.loop(taps, done) as tap:
        _add_taps(code, sums, code.at(cells, tap), code.at(weights, tap), 1)
    targets = [code.at(job.results, code.plus(position, i * code.lanes)) for i in range(BLOCK_VECTORS)]
    with builder.if_then(code.holds(first, ">", 0)):
        for total, target in zip(sums, targets, strict=True):
            code.update(total, code.add, code.load(target))
    for total, target in zip(sums, targets, strict=True):
        code.store(target, builder.load(total))


def correlate_line(job: Line, item: int, previous: int) -> None:
    gather_tile(job, item)
    for first in range(0, job.taps, BLOCK_TAPS):
        if first and is_interrupted(job.watch):
            return
        for position in range(0, job.span, BLOCK_VECTORS * lanes(job)):
            _add_block(job, position, first, min(BLOCK_TAPS, job.taps - first))
    scatter_tile(job, item, job.results)
