"""Finds the weights of a gradient from Winograd that its rounding may have swamped, and sums them again plainly.

The transforms multiply every `x` of a tile by every value of its gradient, also those that meet in no window. Such
products cancel only up to rounding, so a fill value beside a masked gradient would swamp the weights. The rounding
follows the *exposure* of a filter: the root of the sum of squares, over the tiles, of the largest `|x|` times the
largest `|gradient|`. The matrix product takes that sum as one more point.

A weight is *suspect* if the exposure is far above it. That also happens by chance, and sparse data have many weights
that are truly 0. So a suspect stands if the exposure is harmless beside the filter's ordinary products. Those are
sampled, since one outlier can make nearly all the weights huge. Any other suspect is summed again, and if there are
many, im2col does the whole call again.

A *filter* is the taps that join one input channel to one output channel, in one plane of the kernel. The test takes a
*row* at a time: the filters of one input channel and plane, for a panel of output channels. If a whole row is small
beside its exposure, that too sends the call to im2col.
"""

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
    store,
    total,
    vector_for,
    zero,
)
from ..._microkernels.gather import gather_pixels, gather_planes
from ..._microkernels.shapes import Matrix
from ..._microkernels.window import Box, Strip, Window
from ..._operations.geometry import Span
from ..winograd.spreading import run_at, tiles_in
from .product import Share, cells_under
from .samples import SampledProduct, harmless_in_group, is_harmless

# In float32, rounding is usually 3e-7 of the exposure and at worst 7e-6. Normal data have an exposure of about one
# typical weight, so chance rarely reaches these limits.
_MOST_OVER_ONE = 4096  # a weight is suspect if the exposure is this many times as large
_MOST_OVER_SEVERAL = 128  # or this many times, if that holds for `_SEVERAL` weights of its filter
_SEVERAL = 3  # `_mark_suspects` relies on this value, as it keeps the three smallest weights
# Chance cannot make a whole row small. So a row fails if its largest exposure is this many times its largest weight,
# unless that exposure would still be harmless if it were this many times as large.
_ROW_FACTOR = 16
_MOST_SUMMED_AGAIN = 16  # in one row of a panel
RUN_TILES = 16  # that a plain sum gathers at a time


class Guard(NamedTuple):
    cells: Pointer  # of the input, under a run of tiles
    gradients: Pointer  # of the same run
    failed: Table  # for each item


class GuardedProduct(SampledProduct):
    guard: Guard


def _least_counted(dtype: np.dtype) -> float:
    return float(np.finfo(dtype).tiny) ** (1 / 3)


def scaled_square(code: Code, largest: Value) -> Value:
    """Tiny values are raised and all are scaled, so that no product of two squares underflows and hides an error."""
    least, nothing = _least_counted(code.element.work), code.vector(None)
    raised = code.extreme(largest, ">", code.constant(least))
    square = code.multiply(code.multiply(raised, code.constant(least**-0.5)), raised)
    return code.builder.select(code.compare(largest, "==", nothing), nothing, square)


@primitive(vector_for)
def _exposure(code: Code, square: Value) -> Value:
    return code.multiply(code.call_lanewise("sqrt", square), code.constant(_least_counted(code.element.work) ** 0.5))


@primitive(vector_for)
def _if_suspect(code: Code, exposure: Value, smallest: Value, third_smallest: Value) -> Value:
    """The exposure of the filters that have a suspect weight or whose exposure is not finite, and 0 for the others."""
    for_one = code.multiply(smallest, code.constant(_MOST_OVER_ONE))
    most = code.extreme(for_one, "<", code.multiply(third_smallest, code.constant(_MOST_OVER_SEVERAL)))
    return code.builder.select(code.compare(exposure, "<", most), code.vector(None), exposure)


@primitive(vector_for)
def _size_unless_zero(code: Code, square: Value) -> Value:
    """Undoes `scaled_square`, and gives infinity for 0."""
    scale = code.constant(_least_counted(code.element.work) ** 0.25)
    size = code.multiply(code.call_lanewise("sqrt", square), scale)
    return code.builder.select(code.compare(square, "==", code.vector(None)), code.constant(np.inf), size)


@kernel
def lower_faintest(squares: Matrix, tiles: int, faintest: Pointer, is_first: bool) -> None:
    """Lowers a vector of `faintest` to the faintest of these tiles that is not all zeros."""
    least = _size_unless_zero(zero(faintest)) if is_first else load(faintest)
    for tile in range(tiles):
        least = smaller(_size_unless_zero(load(squares.data + tile * squares.stride)), least)
    store(faintest, least)


@kernel
def _gather_channel(job: Window, box: Box, channel: int, target: Pointer) -> None:
    if job.planar:
        gather_planes(job, box, 1, 1, Span(channel, 1), Strip(target, box.columns, 0))
    else:
        gather_pixels(job, box, 1, 1, Span(channel, 1), Strip(target, box.columns, 1))


@routine
def _sum_plainly(job: GuardedProduct, share: Share, column: int, weight: int, target: Pointer) -> None:
    """`column` is the weight's output channel, and `weight` counts through the taps of that channel's filters."""
    (channel, tap), cells, gradients = divmod(weight, job.taps), job.guard.cells, job.guard.gradients
    done, result = 0, 0.0
    while done < share.bands.count:
        run = run_at(job, share.bands.first + done, min(RUN_TILES, share.bands.count - done))
        _gather_channel(job, cells_under(job, run, tap), share.group * job.group_channels + channel, cells)
        _gather_channel(job.gradient, run, column, gradients)
        sums, size = zero(job), run.rows * run.columns
        for i in range(0, size, lanes(job)):
            sums = sums + load(cells + i, size - i) * load(gradients + i, size - i)
        result, done = result + total(sums), done + tiles_in(job, run)
    target[0] = result


@kernel
def _mark_suspects(
    job: GuardedProduct, columns: int, squares: Pointer, weights: Matrix
) -> tuple[Scalar, Scalar, Scalar]:
    """Replaces each filter's square by its exposure if it has a suspect weight, or else by 0.

    It returns the largest of those exposures, the largest of all exposures, and the largest weight.
    """
    worst = exposed = largest = zero(job)
    for j in range(0, columns, lanes(job)):
        smallest = second = third = exposure = _exposure(load(squares + j, columns - j))
        for tap in range(job.height.kernel * job.width.kernel):
            weight = magnitude(load(weights.data + (tap * weights.stride + j), columns - j))
            third, second = smaller(larger(second, weight), third), smaller(larger(smallest, weight), second)
            smallest, largest = smaller(weight, smallest), larger(weight, largest)
        exposed = larger(exposure, exposed)
        exposure = _if_suspect(exposure, smallest, third)
        store(squares + j, exposure, columns - j)
        worst = larger_magnitude(exposure, worst)
    return largest_lane(worst), largest_lane(exposed), largest_lane(largest)


@kernel
def mend_row(job: GuardedProduct, share: Share, row: int, outputs: Span, squares: Pointer, weights: Matrix) -> bool:
    """Mends one row of filters, or returns False if im2col must do the call again. `weights` is `[tap, column]`."""
    worst, exposed, largest = _mark_suspects(job, outputs.count, squares, weights)
    if exposed > _ROW_FACTOR * largest and _ROW_FACTOR * exposed > harmless_in_group(job, share):
        return False
    if not 0 < worst < np.inf:
        return worst == 0
    taps, mended, channel = job.height.kernel * job.width.kernel, 0, row // job.depth.kernel - share.channels.first
    for j in range(outputs.count):
        exposure, kernel_weights = squares[j], weights.data + j
        if exposure == 0 or is_harmless(job, share, exposure, channel, j):
            continue
        small = 0
        for tap in range(taps):
            small += exposure >= _MOST_OVER_SEVERAL * abs(kernel_weights[tap * weights.stride])
        for tap in range(taps):
            weight = kernel_weights + tap * weights.stride
            if exposure >= (_MOST_OVER_SEVERAL if small >= _SEVERAL else _MOST_OVER_ONE) * abs(weight[0]):
                if mended == _MOST_SUMMED_AGAIN:
                    return False
                _sum_plainly(job, share, outputs.first + j, row * taps + tap, weight)
                mended += 1
    return True
