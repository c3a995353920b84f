"""Perreault and Hébert's method ("Median filtering in constant time", 2007), on cumulative histograms.

Each column has the histogram of its cells in the window's rows, and a window's is a running sum of those. A bin counts
the cells up to its value, so the result is the number of bins that do not exceed the rank, and nothing is searched.
"""

from ...._codegen.code import Code, Value
from ...._codegen.job import JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Pointer
from ...._codegen.vectors import lanes, store, zero
from ...._microkernels.tiles import Tiles, gather_tile, scatter_tile

BINS = 256


class Histograms(Tiles):
    results: Pointer  # each at its window's last cell
    reach: int  # from the first cell to that
    histograms: Pointer  # of the columns, after `width` empty ones
    values: Pointer  # of the bins
    rank: int
    height: int  # of the window
    width: int
    columns: int  # of the strip
    pitch: int
    step: int  # between the window's rows
    size: int  # of the strip


@primitive()
def _advance(code: Code, job: JobReader, row: Value, is_full: Value) -> None:
    """Adds a row to the columns' histograms, removes the oldest if they are full, and writes a row of results."""
    builder, places = code.builder, range(0, BINS, code.lanes)
    # Counts start below 0, so that the sign tells whether they exceed the rank.
    counts = [code.variable(code.splat_integer(builder.not_(job.rank))) for _ in places]
    has_leaver = code.holds(is_full, "!=", 0)
    back = builder.select(has_leaver, builder.neg(code.times(job.height, job.step)), row.type(0))
    with code.loop(job.columns) as column:
        position, low_bins = code.plus(row, code.times(column, job.channels)), code.vector(None)
        entering = code.splat_of(code.at(job.strip, position))
        leaver = code.read(job.strip, code.plus(position, back))
        leaving = code.splat(builder.select(has_leaver, leaver, code.scalar(BINS)))
        behind = code.at(job.histograms, column, BINS)
        own = code.at(behind, job.width, BINS)
        for count, place in zip(counts, places, strict=True):
            values, histogram = code.load(code.at(job.values, place)), code.load(code.at(own, place))
            added, removed = (
                builder.sext(code.compare(values, ">=", cell), code.vector) for cell in (entering, leaving)
            )
            histogram = code.add(code.subtract(histogram, added), removed)
            code.store(code.at(own, place), histogram)
            code.update(count, code.add, code.subtract(histogram, code.load(code.at(behind, place))))
            low_bins = code.subtract(low_bins, builder.ashr(builder.load(count), code.constant(15)))
        builder.store(builder.add(code.read(job.values), code.total(low_bins)), code.at(job.results, position))


def select_by_histogram(job: Histograms, item: int, previous: int) -> None:
    gather_tile(job, item)
    for line in range(0, job.step, job.pitch):
        for channel in range(job.channels):
            for i in range(0, (job.width + job.columns) * BINS, lanes(job)):
                store(job.histograms + i, zero(job))
            for row in range(line + channel, job.size, job.step):
                _advance(job, row, row >= job.height * job.step)
    scatter_tile(job, item, job.results + job.reach)
