"""Decides whether a weight gradient that Winograd gave can stand.

The transforms multiply every `x` of a tile by every value of its gradient, also those that meet in no window. Such
products cancel only up to rounding, so a fill value beside a masked gradient would swamp the weights. The rounding
follows the *exposure* of a filter: the root of the sum of squares, over the tiles, of the largest `|x|` times the
largest `|gradient|`. The matrix product takes that sum as one more point.

The result stands if the exposure is a small multiple of the weights' size, for each input channel and for each output
channel. One filter alone would not do, since its weights may be small by chance.
"""

import numpy as np

from ..._codegen.code import Code, Value
from ..._codegen.jit import kernel
from ..._codegen.job import Job
from ..._codegen.types import Pointer, Scalar, Table
from ..._codegen.vectors import lanes, larger, largest_lane, load, magnitude, store, total, zero

_MOST_EXPOSURE = 16  # over the largest weight. Random data have 0.5 to 3, the more the sparser they are.


class Exposures(Job):
    """Where narrow groups were merged, each of the caller's groups is a member of the merged one."""

    filters: (
        Pointer  # `[part, merged group, row, 2, column]`: the scaled square of the exposure, and the largest weight
    )
    parts: int
    groups: int  # the caller's
    members: int
    rows: int  # in each of the caller's groups: its input channels, in each plane of the kernel
    columns: int  # its output channels
    pitch: int
    limit: Scalar
    by_column: Pointer  # `[2, column]`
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
        largest, checksum = zero(row), zero(row)
        for tap in range(taps):
            weight = load(weights + (tap * width + j))
            largest, checksum = larger(magnitude(weight), largest), checksum + weight
        store(row + j, load(squares + j) + (checksum - checksum))
        store(row + (pitch + j), largest)


@kernel
def _is_exposed(job: Exposures, square: Scalar, weight: Scalar) -> bool:
    return square > job.limit * weight * (job.limit * weight)


def check_exposures(job: Exposures, item: int, previous: int) -> None:
    """An item is one of the caller's groups."""
    failed, checksum, squares, weights = False, zero(job), job.by_column, job.by_column + job.pitch
    for j in range(0, 2 * job.pitch, lanes(job)):
        store(job.by_column + j, zero(job))
    for row in range(job.rows):
        row_square, row_weight = zero(job), zero(job)
        for part in range(job.parts):
            number = (part * job.groups + item) * job.rows + row
            filters = job.filters + (2 * number * job.pitch + item % job.members * job.columns)
            for j in range(0, job.columns, lanes(job)):
                square, weight = load(filters + j, job.columns - j), load(filters + (job.pitch + j), job.columns - j)
                row_square, row_weight, checksum = (
                    larger(square, row_square),
                    larger(weight, row_weight),
                    checksum + square,
                )
                store(squares + j, larger(square, load(squares + j)))
                store(weights + j, larger(weight, load(weights + j)))
        failed = failed or _is_exposed(job, largest_lane(row_square), largest_lane(row_weight))
    for j in range(job.columns):
        failed = failed or _is_exposed(job, squares[j], weights[j])
    job.failed[item] = 1 if failed or total(checksum - checksum) != 0 else 0
