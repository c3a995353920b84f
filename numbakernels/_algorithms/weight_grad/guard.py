"""Tests whether a weight gradient from Winograd is accurate enough, or must be computed again by im2col.

The transforms multiply every `x` of a tile by every value of its gradient, also those that meet in no window. Such
products cancel only up to rounding, so a fill value beside a masked gradient would swamp the weights. The rounding
follows the *exposure* of a filter: the root of the sum of squares, over the tiles, of the largest `|x|` times the
largest `|gradient|`. The matrix product takes that sum as one more point.

The result stands if each input channel and each output channel passes two tests. One filter alone would not do, since
its weights may be small by chance.

- The exposure is a small multiple of the channel's largest weight.
- It is a moderate multiple of the smallest weight in at least one of the channel's filters. This catches a huge value
  at the border, which some taps see and others do not. A channel that is nearly dead has such taps too, but its
  errors are nothing beside other channels' weights. So it passes if it would with the weights of a quarter of them.

An outlier that rightly makes some of a channel's weights huge would let its other filters pass. So a filter whose
exposure is far above its own largest weight is *swamped*. Sparse data have such filters too, whose true weights are 0.
The result stands only if their exposure is a moderate multiple of the largest weight of most channels.
"""

from typing import Any, NamedTuple

import numpy as np

from ..._codegen.code import Code, Value
from ..._codegen.jit import kernel
from ..._codegen.job import Job
from ..._codegen.primitive import primitive
from ..._codegen.types import Pointer, Scalar, Table
from ..._codegen.vectors import lanes, larger_magnitude, largest_lane, load, magnitude, smaller, store, vector_for, zero
from ..._microkernels.runs import fill_run
from ..._microkernels.shapes import Matrix
from ..._operations.geometry import Span

_MOST_EXPOSURE = 16  # over the largest weight. Random data have 0.5 to 3, the more the sparser they are.
_LARGEST_OVER_SMALLEST = 16.0  # how much more it may be over the smallest weight
_SWAMPED_OVER_LARGEST = 64  # how much more it may be over the largest weight of a single filter
# Of a filter: its exposure's scaled square, the same if it is swamped, and two of its weights.
_SQUARE, _SWAMPED, _LARGEST, _SMALLEST, MEASURES = range(5)


class Maxima(NamedTuple):
    """For each channel, the largest of each measure among its filters. Items that share a channel keep a list each."""

    data: Pointer  # `[list, measure, channel]`
    lists: int
    channels: int
    group_channels: int  # in each of the caller's groups, which are not those of the product if it merged narrow ones


class Exposures(Job):
    by_row: Maxima  # a row is an input channel in one plane of the kernel
    by_column: Maxima  # a column is an output channel
    merged: Pointer  # `[measure, channel]`: the lists of one group together
    limit: Scalar
    failed: Table  # for each of the caller's groups


def _least_counted(dtype: np.dtype) -> float:
    return float(np.finfo(dtype).tiny) ** (1 / 3)


def exposure_limit(dtype: np.dtype) -> float:
    """The largest allowed ratio of exposure to weight, in the scale of `scaled_square`."""
    return _MOST_EXPOSURE / _least_counted(dtype) ** 0.5


def scaled_square(code: Code, largest: Value) -> Value:
    """Tiny values are raised and all are scaled, so that no product of two squares underflows and hides an error."""
    least, nothing = _least_counted(code.element.work), code.vector(None)
    raised = code.extreme(largest, ">", code.constant(least))
    square = code.multiply(code.multiply(raised, code.constant(least**-0.5)), raised)
    return code.builder.select(code.compare(largest, "==", nothing), nothing, square)


@primitive(vector_for)
def _if_swamped(code: Code, square: Value, largest: Value) -> Value:
    most = code.multiply(largest, code.constant(_SWAMPED_OVER_LARGEST * exposure_limit(code.element.work)))
    return code.builder.select(code.compare(code.call_lanewise("sqrt", square), ">", most), square, code.vector(None))


@kernel
def list_of(maxima: Maxima, number: int, channel: int) -> Matrix:
    """One list of the maxima from this channel on, with a row for each measure."""
    return Matrix(maxima.data + (number * MEASURES * maxima.channels + channel), maxima.channels)


@kernel
def _raise(place: Pointer, values: Any, count: int) -> None:
    store(place, larger_magnitude(values, load(place, count)), count)


@kernel
def note_filters(
    squares: Pointer, weights: Matrix, taps: int, columns: Span, by_row: Matrix, by_column: Matrix
) -> None:
    """Records the measures of some columns in one row of a panel. `weights` has a row for each tap."""
    row_square = row_swamped = row_largest = row_smallest = zero(squares)
    for j in range(columns.first, columns.first + columns.count, lanes(squares)):
        count = columns.first + columns.count - j
        square = load(squares + j, count)
        largest = smallest = magnitude(load(weights.data + j, count))
        for tap in range(1, taps):
            weight = magnitude(load(weights.data + (tap * weights.stride + j), count))
            largest, smallest = larger_magnitude(weight, largest), smaller(weight, smallest)
        _raise(by_column.data + (_SQUARE * by_column.stride + j), square, count)
        swamped = _if_swamped(square, largest)
        _raise(by_column.data + (_SWAMPED * by_column.stride + j), swamped, count)
        _raise(by_column.data + (_LARGEST * by_column.stride + j), largest, count)
        _raise(by_column.data + (_SMALLEST * by_column.stride + j), smallest, count)
        row_square, row_largest = larger_magnitude(square, row_square), larger_magnitude(largest, row_largest)
        row_swamped, row_smallest = larger_magnitude(swamped, row_swamped), larger_magnitude(smallest, row_smallest)
    by_row.data[_SQUARE * by_row.stride] = largest_lane(row_square)
    by_row.data[_SWAMPED * by_row.stride] = largest_lane(row_swamped)
    by_row.data[_LARGEST * by_row.stride] = largest_lane(row_largest)
    by_row.data[_SMALLEST * by_row.stride] = largest_lane(row_smallest)


@kernel
def _merge_lists(job: Exposures, maxima: Maxima, group: int) -> None:
    channels = maxima.group_channels
    fill_run(job.merged, 0, MEASURES * channels)
    for number in range(maxima.lists):
        measures = list_of(maxima, number, group * channels)
        for measure in range(MEASURES):
            for j in range(0, channels, lanes(job)):
                values = load(measures.data + (measure * measures.stride + j), channels - j)
                _raise(job.merged + (measure * channels + j), values, channels - j)


@kernel
def _is_exposed(job: Exposures, square: Scalar, weight: Scalar, factor: float) -> bool:
    """`factor` is a float64, so a float32 weight's square stays in range."""
    most = factor * weight * job.limit
    return square > most * most


@kernel
def _count_exposed(job: Exposures, square: Scalar, weights: Pointer, channels: int) -> int:
    """The number of channels beside whose weight this exposure would matter."""
    count = 0
    for channel in range(channels):
        count += _is_exposed(job, square, weights[channel], _LARGEST_OVER_SMALLEST)
    return count


@kernel
def _has_exposed_channel(job: Exposures, maxima: Maxima, group: int) -> bool:
    """An exposure or a weight that is not finite counts too."""
    _merge_lists(job, maxima, group)
    channels = maxima.group_channels
    squares, swamped = job.merged + _SQUARE * channels, job.merged + _SWAMPED * channels
    largest = job.merged + _LARGEST * channels
    smallest = job.merged + _SMALLEST * channels  # the largest of its filters' smallest weights
    most_swamped = swamped[0]
    for channel in range(channels):
        is_finite = squares[channel] < np.inf and largest[channel] < np.inf
        if not is_finite or _is_exposed(job, squares[channel], largest[channel], 1.0):
            return True
        is_suspect = _is_exposed(job, squares[channel], smallest[channel], _LARGEST_OVER_SMALLEST)
        if is_suspect and 4 * _count_exposed(job, squares[channel], smallest, channels) > 3 * channels:
            return True
        most_swamped = swamped[channel] if swamped[channel] > most_swamped else most_swamped
    return 2 * _count_exposed(job, most_swamped, largest, channels) >= channels


def check_exposures(job: Exposures, item: int, previous: int) -> None:
    """An item is one of the caller's groups."""
    is_exposed = _has_exposed_channel(job, job.by_row, item) or _has_exposed_channel(job, job.by_column, item)
    job.failed[item] = 1 if is_exposed else 0
