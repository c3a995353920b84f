"""Finds the weights of a gradient from Winograd that its rounding may have swamped, and sums them again plainly.

The transforms multiply every `x` of a tile by every value of its gradient, also those that meet in no window. Such
products cancel only up to rounding, so a fill value beside a masked gradient would swamp the weights. The rounding
follows the *exposure* of a filter: the root of the sum of squares, over the tiles, of the largest `|x|` times the
largest `|gradient|`. The matrix product takes that sum as one more point.

A weight stands unless the exposure is far above both of these:

- The weight itself.
- What a sum of the layer's ordinary products comes to. Sparse data have many weights that are truly 0, and this lets
  them stand. It is judged from a sample of the products, since one outlier can make nearly all the weights huge.

In data of great range a few weights fail by chance, and each of those is summed again. If many fail, or a whole row
of filters is small beside its exposure, im2col does the call again.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._codegen.code import Code, Value
from ..._codegen.jit import kernel, routine
from ..._codegen.primitive import primitive
from ..._codegen.types import Pointer, Scalar, Table
from ..._codegen.vectors import (
    lanes,
    larger,
    larger_magnitude,
    largest_lane,
    load,
    magnitude,
    smaller,
    total,
    vector_for,
    zero,
)
from ..._microkernels.gather import gather_pixels, gather_planes
from ..._microkernels.shapes import Matrix
from ..._microkernels.window import Box, Strip, Window, band_at
from ..._operations.geometry import Span
from ..winograd.spreading import run_at, tiles_in
from .product import GradientProduct, Share, cells_under

# Rounding is up to about 1e-5 of the exposure in float32. In normal data the exposure is about one typical weight.
_MOST_OVER_WEIGHT = 8192
# Trained ResNets reach 20,000. In normal data this is an exposure of some 300 typical weights.
_MOST_OVER_ORDINARY = 32768
# Chance cannot make a whole row of a panel small. So a row fails at this multiple of its largest weight, unless its
# exposure is harmless with this factor to spare.
_ROW_FACTOR = 16
_MOST_SUMMED_AGAIN = 8  # in one row of a panel
SAMPLES, _MOST_DRAWS = 32, 512
RUN_TILES = 16  # that a plain sum gathers at a time
_UNKNOWN = -1


class Guard(NamedTuple):
    unit: Scalar  # turns the root of a sum of `scaled_square`s into an exposure
    cells: Pointer  # of the input, under a run of tiles
    gradients: Pointer  # of the same run
    samples: Pointer
    harmless: Pointer  # one number: the exposure up to which any weight stands. An item finds it when it first needs it
    failed: Table  # for each item


class GuardedProduct(GradientProduct):
    guard: Guard


def _least_counted(dtype: np.dtype) -> float:
    return float(np.finfo(dtype).tiny) ** (1 / 3)


def exposure_unit(dtype: np.dtype) -> float:
    return _least_counted(dtype) ** 0.5


def scaled_square(code: Code, largest: Value) -> Value:
    """Tiny values are raised and all are scaled, so that no product of two squares underflows and hides an error."""
    least, nothing = _least_counted(code.element.work), code.vector(None)
    raised = code.extreme(largest, ">", code.constant(least))
    square = code.multiply(code.multiply(raised, code.constant(least**-0.5)), raised)
    return code.builder.select(code.compare(largest, "==", nothing), nothing, square)


@primitive(vector_for)
def _exposure(code: Code, square: Value) -> Value:
    return code.multiply(code.call_lanewise("sqrt", square), code.constant(exposure_unit(code.element.work)))


@primitive(vector_for)
def _if_far_above(code: Code, exposure: Value, weight: Value) -> Value:
    is_above = code.compare(exposure, ">", code.multiply(weight, code.constant(_MOST_OVER_WEIGHT)))
    return code.builder.select(is_above, exposure, code.vector(None))


@kernel
def _gather_channel(job: Window, box: Box, channel: int, target: Pointer) -> None:
    if job.planar:
        gather_planes(job, box, 1, 1, Span(channel, 1), Strip(target, box.columns, 0))
    else:
        gather_pixels(job, box, 1, 1, Span(channel, 1), Strip(target, box.columns, 1))


@kernel
def _sum_over(job: GuardedProduct, outputs: Box, group: int, column: int, weight: int) -> float:
    """What some outputs add to one weight. `column` is the output channel, and `weight` counts through its filters."""
    (channel, tap), size = divmod(weight, job.taps), outputs.rows * outputs.columns
    cells, gradients = job.guard.cells, job.guard.gradients
    _gather_channel(job, cells_under(job, outputs, tap), group * job.group_channels + channel, cells)
    _gather_channel(job.gradient, outputs, column, gradients)
    sums = zero(job)
    for i in range(0, size, lanes(job)):
        sums = sums + load(cells + i, size - i) * load(gradients + i, size - i)
    return np.float64(total(sums))


@routine
def _sum_plainly(job: GuardedProduct, share: Share, column: int, weight: int, target: Pointer) -> None:
    done, result = 0, 0.0
    while done < share.bands.count:
        run = run_at(job, share.bands.first + done, min(RUN_TILES, share.bands.count - done))
        result += _sum_over(job, run, share.group, column, weight)
        done += tiles_in(job, run)
    target[0] = result


@kernel
def _drawn(draw: int, prime: int, count: int) -> int:
    """A number below `count`. The multiples of a prime's root spread evenly, and apart from those of other primes."""
    multiple = draw * math.sqrt(prime)
    return int((multiple - int(multiple)) * count)


@kernel
def _sample_products(job: GuardedProduct, share: Share) -> int:
    """Samples the sizes of the non-zero products in the item's part and group, and returns how many it found."""
    found, draw = 0, 0
    while found < SAMPLES and draw < _MOST_DRAWS:
        draw += 1
        tile = band_at(job, share.bands.first + _drawn(draw, 2, share.bands.count))
        top, left = tile.top + _drawn(draw, 3, tile.rows), tile.left + _drawn(draw, 5, tile.columns)
        column = share.group * job.panels.channels + _drawn(draw, 7, job.panels.channels)
        weight = _drawn(draw, 11, job.group_channels) * job.taps + _drawn(draw, 13, job.taps)
        product = abs(_sum_over(job, Box(tile.image, tile.plane, top, left, 1, 1), share.group, column, weight))
        job.guard.samples[found] = product
        found += product > 0
    return found


@routine
def _find_harmless_exposure(job: GuardedProduct, share: Share) -> None:
    """An ordinary product is one that has an eighth of the sample below it."""
    samples, found, ordinary = job.guard.samples, _sample_products(job, share), 0.0
    for i in range(found):
        below = 0
        for j in range(found):
            below += samples[j] < samples[i]
        if below <= found // 8:
            ordinary = max(ordinary, np.float64(samples[i]))
    job.guard.harmless[0] = _MOST_OVER_ORDINARY * ordinary * math.sqrt(share.bands.count)


@kernel
def _harmless_exposure(job: GuardedProduct, share: Share) -> Scalar:
    if job.guard.harmless[0] == _UNKNOWN:
        _find_harmless_exposure(job, share)
    return job.guard.harmless[0]


@kernel
def start_item(job: GuardedProduct, item: int) -> None:
    job.guard.harmless[0], job.guard.failed[item] = _UNKNOWN, 0


@kernel
def _measure_row(job: GuardedProduct, columns: int, squares: Pointer, weights: Matrix) -> tuple[Scalar, Scalar, Scalar]:
    """The largest weight, the largest exposure, and the largest exposure that is far above a weight of its filter."""
    largest = exposed = suspect = zero(job)
    for j in range(0, columns, lanes(job)):
        smallest = magnitude(load(weights.data + j, columns - j))
        for tap in range(job.height.kernel * job.width.kernel):
            weight = magnitude(load(weights.data + (tap * weights.stride + j), columns - j))
            smallest, largest = smaller(weight, smallest), larger(weight, largest)
        exposure = _exposure(load(squares + j, columns - j))
        exposed, suspect = larger_magnitude(exposure, exposed), larger(_if_far_above(exposure, smallest), suspect)
    return largest_lane(largest), largest_lane(exposed), largest_lane(suspect)


@kernel
def mend_row(job: GuardedProduct, share: Share, row: int, outputs: Span, squares: Pointer, weights: Matrix) -> bool:
    """Mends one row of a panel, or returns False if that would take too long. `weights` has a row for each tap."""
    largest, exposed, suspect = _measure_row(job, outputs.count, squares, weights)
    if not exposed < np.inf:
        return False
    if exposed > _ROW_FACTOR * largest and _ROW_FACTOR * exposed > _harmless_exposure(job, share):
        return False
    if suspect == 0 or suspect <= _harmless_exposure(job, share):
        return True
    taps, mended = job.height.kernel * job.width.kernel, 0
    for j in range(outputs.count):
        exposure = math.sqrt(squares[j]) * job.guard.unit
        for tap in range(taps):
            weight = weights.data + (tap * weights.stride + j)
            if exposure > _MOST_OVER_WEIGHT * abs(weight[0]) and exposure > job.guard.harmless[0]:
                if mended == _MOST_SUMMED_AGAIN:
                    return False
                _sum_plainly(job, share, outputs.first + j, row * taps + tap, weight)
                mended += 1
    return True
