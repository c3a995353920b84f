"""Decides whether a weight gradient that Winograd gave can stand.

The transforms multiply every `x` of a tile by every value of its gradient, also those that meet in no window. Such
products cancel only up to rounding, so a fill value beside a masked gradient would swamp the weights. The rounding
follows the *exposure* of a filter: the root of the sum of squares, over the tiles, of the largest `|x|` times the
largest `|gradient|`. The matrix product takes that sum as one more point.

The result stands if each input channel and each output channel passes two tests. One filter alone would not do, since
its weights may be small by chance.

- The exposure is a small multiple of the channel's largest weight.
- It is a moderate multiple of the smallest weight in at least one of the channel's filters. This catches a huge value
  at the border, which some taps see and others do not. A channel that is nearly dead has such taps too, but its
  errors are nothing beside other channels' weights, so it passes if it would with those.
"""

import numpy as np

from ..._codegen.code import Code, Value
from ..._codegen.jit import kernel
from ..._codegen.job import Job
from ..._codegen.types import Pointer, Scalar, Table
from ..._codegen.vectors import lanes, larger, largest_lane, load, magnitude, smaller, store, total, zero
from ..._microkernels.runs import fill_run

_MOST_EXPOSURE = 16  # over the largest weight. Random data have 0.5 to 3, the more the sparser they are.
_LARGEST_OVER_SMALLEST = 16  # how much more it may be over the smallest weight
_SQUARE, _LARGEST, _SMALLEST, MEASURES = range(4)  # of a filter: its exposure's scaled square, and two of its weights


class Exposures(Job):
    """Where narrow groups were merged, each of the caller's groups is a member of the merged one."""

    filters: Pointer  # `[part, merged group, row, measure, column]`
    parts: int
    groups: int  # the caller's
    members: int
    rows: int  # in each of the caller's groups: its input channels, in each plane of the kernel
    columns: int  # its output channels
    pitch: int
    limit: Scalar
    by_row: Pointer  # `[measure, row]`: the largest of each measure among the row's filters
    by_column: Pointer  # `[measure, column]`
    failed: Table  # for each of the caller's groups


def _least_counted(dtype: np.dtype) -> float:
    return float(np.finfo(dtype).tiny) ** (1 / 3)


def exposure_limit(dtype: np.dtype) -> float:
    """In the scale of `scaled_square`."""
    return _MOST_EXPOSURE / _least_counted(dtype) ** 0.5


def scaled_square(code: Code, largest: Value) -> Value:
    """Tiny values are raised and all are scaled, so that no product of two squares underflows and hides an error."""
    least, nothing = _least_counted(code.element.work), code.vector(None)
    raised = code.extreme(largest, ">", code.constant(least))
    square = code.multiply(code.multiply(raised, code.constant(least**-0.5)), raised)
    return code.builder.select(code.compare(largest, "==", nothing), nothing, square)


@kernel
def note_filters(
    squares: Pointer, weights: Pointer, taps: int, width: int, columns: int, row: Pointer, pitch: int
) -> None:
    """For one row of a panel, whose weights are `[tap, width]`. One that is not finite makes the exposure NaN."""
    for j in range(0, columns, lanes(row)):
        largest, smallest, checksum = zero(row), magnitude(load(weights + j)), zero(row)
        for tap in range(taps):
            weight = load(weights + (tap * width + j))
            largest, smallest = larger(magnitude(weight), largest), smaller(magnitude(weight), smallest)
            checksum = checksum + weight
        store(row + (_SQUARE * pitch + j), load(squares + j) + (checksum - checksum))
        store(row + (_LARGEST * pitch + j), largest)
        store(row + (_SMALLEST * pitch + j), smallest)


@kernel
def _note_row(job: Exposures, group: int, row: int, measure: int) -> bool:
    """Enters one measure of a row's filters in `by_row` and `by_column`. It tells whether all were finite."""
    by_column, best, checksum = job.by_column + measure * job.pitch, zero(job), zero(job)
    for part in range(job.parts):
        number = (part * job.groups + group) * job.rows + row
        filters = job.filters + ((number * MEASURES + measure) * job.pitch + group % job.members * job.columns)
        for j in range(0, job.columns, lanes(job)):
            values = load(filters + j, job.columns - j)
            best, checksum = larger(values, best), checksum + (values - values)
            store(by_column + j, larger(values, load(by_column + j)))
    job.by_row[measure * job.rows + row] = largest_lane(best)
    return total(checksum) == 0


@kernel
def _is_exposed(job: Exposures, square: Scalar, weight: float) -> bool:
    return square > job.limit * weight * (job.limit * weight)


@kernel
def _has_exposed_channel(job: Exposures, measures: Pointer, pitch: int, channels: int) -> bool:
    squares, largest, smallest = measures + _SQUARE * pitch, measures + _LARGEST * pitch, measures + _SMALLEST * pitch
    for channel in range(channels):
        if _is_exposed(job, squares[channel], 1.0 * largest[channel]):
            return True
        if _is_exposed(job, squares[channel], 1.0 * _LARGEST_OVER_SMALLEST * smallest[channel]):
            dwarfing = 0
            for other in range(channels):
                dwarfing += not _is_exposed(job, squares[channel], 1.0 * _LARGEST_OVER_SMALLEST * smallest[other])
            if 4 * dwarfing < channels:
                return True
    return False


def check_exposures(job: Exposures, item: int, previous: int) -> None:
    """An item is one of the caller's groups."""
    are_finite = True
    fill_run(job.by_column, 0, MEASURES * job.pitch)
    for row in range(job.rows):
        for measure in range(MEASURES):
            are_finite &= _note_row(job, item, row, measure)
    is_exposed = _has_exposed_channel(job, job.by_row, job.rows, job.rows)
    is_exposed = is_exposed or _has_exposed_channel(job, job.by_column, job.pitch, job.columns)
    job.failed[item] = 1 if is_exposed or not are_finite else 0
