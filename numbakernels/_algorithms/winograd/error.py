"""The model of Winograd's rounding error, by which the CPU and the GPU decide which tiles to sum again.

The transforms mix all the pixels of a tile, so an output's error follows the largest of them, also one outside its own
window. Users are promised an error that is a small share of the output's *scale*: the sum of the magnitudes of the
pixels in its window. A pixel's *magnitude* is the sum over its channels of `|x|` times that channel's largest weight.

The error has two parts. Transforming rounds by a multiple of the tile's largest pixel. Summing over the channels rounds
by a multiple of the running sums, which are large only where products agree in sign or a few channels outweigh the
rest. The final sums need not show that, since a sum may climb and fall back. So on the CPU each point's product samples
its running sums once in each block of channels, every point at another step. The largest sample is the tile's *peak*,
and the tile is kept if its smallest window pays for both parts:

    smallest window - per_pixel * largest pixel - underflow - per_peak * peak  >=  0

All but the last term make up the tile's *allowance*. NaN or infinity anywhere in a tile fails the test too.

cuBLAS shows no running sums, so the GPU bounds them instead. It takes the channels in a scrambled order. A running sum
then strays from its course to the final one by about the root of the sum of the terms' squares, its *spread*. The
final sums serve as the peak, and the spread is taken off the allowance.
"""

import functools
import math
from typing import NamedTuple

import numpy as np

from ..._operations.geometry import ceil_div
from .matrices import generate
from .rules import Pair

_BOUNDS = {4: 1e-4, 8: 1e-12}  # by item size, as shares of the scale
_ROUNDINGS = 4  # that a value meets in the transforms, in effect
_ROUNDINGS_PER_SPREAD = 2.5  # at each step. The worst that a search found was 1.8.
_SHARE_AT_THE_END = 0.2  # of the samples fall on a block's end, so that its total is seen too
_POINTS_PER_SAMPLE = 4  # since only about one point in four weighs heavily in an output


class ErrorModel(NamedTuple):
    """The factors of the test, as shares of the error bound."""

    per_pixel: float
    per_peak: float
    per_spread: float
    underflow: float  # it counts once, and once more for each unit of the channels' largest weights


@functools.cache
def _amplification(tile: int, taps: int) -> float:
    """Along one axis: how much the worst output magnifies independent roundings, if all pixels are equally large."""
    output, weight, pixels = (matrix.astype(float) for matrix in generate(tile, taps))
    return math.sqrt((np.square(output * abs(weight).sum(1)) @ np.square(pixels).sum(1)).max())


def peak_steps(points: Pair, block: int) -> np.ndarray:
    """After how many steps of a block each point takes its sample.

    Irrational strides spread the steps of any row or column of points.
    """
    rows, columns = np.indices(points).reshape(2, -1)
    shares = (rows * (math.sqrt(5) - 1) / 2 + columns * math.sqrt(2) + 0.5) % 1
    return np.minimum(1 + (block * shares / (1 - _SHARE_AT_THE_END)).astype(np.int64), block)


def scrambled(channels: int) -> np.ndarray:
    """A fixed order with no pattern that data could share, as the sines of the squares have none."""
    return np.argsort(np.sin(np.square(np.arange(channels))))


def error_model(kernel: Pair, tile: Pair, dtype: np.dtype, terms: int, block: int | None) -> ErrorModel:
    """For so many terms. The CPU samples each `block` of them. The GPU has one scrambled run, and gives None."""
    info, steps = np.finfo(dtype), block or terms
    rounding, blocks = float(info.eps) / 2 / _BOUNDS[dtype.itemsize], ceil_div(terms, steps)
    points = math.prod(side + taps - 1 for side, taps in zip(tile, kernel, strict=True))
    unseen_steps = _POINTS_PER_SAMPLE * block / points if block else 0  # for which a sum can stay high between samples
    per_pixel = max(_ROUNDINGS, unseen_steps) * math.prod(map(_amplification, tile, kernel))
    # Equal terms round the same way at every step, by half of the worst case on average, and so do equal blocks.
    # The errors of different points are independent.
    per_peak = (_ROUNDINGS + (steps + blocks) / 2) * blocks * math.sqrt(points)
    per_spread = 0 if block else _ROUNDINGS_PER_SPREAD * terms
    return ErrorModel(rounding * per_pixel, rounding * per_peak, rounding * per_spread, 128 * float(info.tiny))
