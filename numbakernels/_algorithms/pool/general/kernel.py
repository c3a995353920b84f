"""Pooling one window at a time: every dtype, option and placement of the window."""

import math
from collections.abc import Callable

import numpy as np

from ...._codegen.jit import kernel
from ...._codegen.types import Scalar
from ...._codegen.vectors import present
from ...._codegen.wide import rounded_quotient, wide
from ...._microkernels.shapes import Matrix
from ...._microkernels.summation import add_compensated
from ...._microkernels.window import offset_of
from ...._operations.geometry import Span
from ..regions import Piece, Pool, Region, count_pieces, divisor_of, each_pixel, is_abandoned, piece_at


@kernel
def _inside(region: Region) -> int:
    return region.planes.inside * region.rows.inside * region.columns.inside


@kernel
def _value(piece: Piece, row: int, column: int) -> Scalar:
    return piece.cells.data[row * piece.cells.row + column * piece.cells.column]


@kernel
def _extreme(job: Pool, region: Region, channel: int) -> Scalar:
    best, where = job.fill, -1
    for number in range(count_pieces(region)):
        if is_abandoned(job, number):
            break
        piece = piece_at(job, region, channel, number)
        for i in range(piece.rows):
            for j in range(piece.columns):
                value = _value(piece, i, j)
                index = piece.first_index + i * region.rows.step * job.width.size + j * region.columns.step
                if value != value:
                    if not job.omit_nan:
                        best, where = value, index
                    elif where < 0:
                        best = value
                elif where < 0 or (value > best if job.largest else value < best):
                    best, where = value, index
    if present(job.indices):
        job.indices[offset_of(job.index_strides, region.output, channel)] = where
    return best


@kernel
def _magnitudes(job: Pool, region: Region, channel: int, power: float, scale: float) -> tuple[float, float, int]:
    """The sum of the terms in units of `scale`, the largest magnitude, and the count of NaN."""
    total, lost, peak, missing = 0.0, 0.0, 0.0, 0
    for number in range(count_pieces(region)):
        if is_abandoned(job, number):
            break
        piece, block = piece_at(job, region, channel, number), 0.0
        for i in range(piece.rows):
            for j in range(piece.columns):
                value = np.float64(_value(piece, i, j))
                if value != value:
                    missing += 1
                    continue
                peak, size = max(peak, abs(value)), abs(value) if scale == 1 else abs(value) / scale
                block += value if power == 0 else size if power == 1 else size * size if power == 2 else size**power
        total, lost = add_compensated(total, lost, block)
    return total + lost, peak, missing


@kernel
def _power_sum(job: Pool, region: Region, channel: int) -> float:
    power = 1.0 if math.isinf(job.power) else job.power
    total, peak, missing = _magnitudes(job, region, channel, power, 1.0)
    scale = 1.0
    if power > 0 and not 1e-280 < total < 1e280 and 0 < peak < math.inf:  # the powers left the range
        scale = peak
        total = _magnitudes(job, region, channel, power, peak)[0]
    if missing and (not job.omit_nan or missing == _inside(region)):
        return math.nan
    if math.isinf(job.power):
        return peak
    if job.averages:
        total /= divisor_of(job, region.planes, region.rows, region.columns) - (0 if job.divisor else missing)
    return scale * (total if power == 0 or power == 1 else math.sqrt(total) if power == 2 else total ** (1 / power))


@kernel
def _exact_mean(job: Pool, region: Region, channel: int) -> Scalar:
    counted = region.planes.counted * region.rows.counted * region.columns.counted
    total = wide(job.zero_point) * wide(counted - _inside(region))
    for number in range(count_pieces(region)):
        if is_abandoned(job, number):
            break
        piece = piece_at(job, region, channel, number)
        for i in range(piece.rows):
            for j in range(piece.columns):
                total = total + wide(_value(piece, i, j))
    return rounded_quotient(job, total, job.divisor if job.divisor else counted)


def _channel_by_channel(reduce: Callable[[Pool, Region, int], Scalar]) -> Callable[[Pool, Region, Span, Matrix], None]:
    @kernel
    def reduce_each(job: Pool, region: Region, channels: Span, results: Matrix) -> None:
        for i in range(channels.count):
            results.data[i * results.stride] = reduce(job, region, channels.first + i)

    return reduce_each


_extremes, _power_sums, _exact_means = map(_channel_by_channel, (_extreme, _power_sum, _exact_mean))


def pool_extremes(job: Pool, item: int, previous: int) -> None:
    each_pixel(job, item, _extremes)


def pool_power_sums(job: Pool, item: int, previous: int) -> None:
    each_pixel(job, item, _power_sums)


def pool_exact_means(job: Pool, item: int, previous: int) -> None:
    each_pixel(job, item, _exact_means)
