"""The model of Winograd's rounding error, by which the CPU and the GPU decide which tiles to sum again.

The transforms mix all the pixels of a tile, so an output's error follows the largest of them, also one outside its own
window. Users are promised an error that is a small share of the output's *scale*: the sum of the magnitudes of the
pixels in its window. A pixel's *magnitude* is the sum over its channels of `|x|` times that channel's largest weight.

The error has two parts. Transforming rounds by a multiple of the tile's largest pixel. Summing over the channels rounds
by a multiple of the running sums, which are large only where the channels' products agree in sign, as under a kernel
of ones. Channels are summed in blocks, and a tile's *peak* is the largest magnitude of any block's total, since blocks
may cancel each other. A running sum could also climb and fall back within a block. So each block takes its channels
in a scrambled order, which keeps the sum near a steady course. A tile is kept if its smallest window pays for both:

    smallest window - per_pixel * largest pixel - underflow - per_peak * peak  >=  0

All but the last term make up the tile's *allowance*. NaN or infinity anywhere in a tile fails the test too.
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


class ErrorModel(NamedTuple):
    """The factors of the test, as shares of the error bound."""

    per_pixel: float
    per_peak: float
    underflow: float  # it counts once, and once more for each unit of the channels' largest weights


@functools.cache
def _amplification(tile: int, taps: int) -> float:
    """Along one axis: how much the worst output magnifies independent roundings, if all pixels are equally large."""
    output, weight, pixels = (matrix.astype(float) for matrix in generate(tile, taps))
    return math.sqrt((np.square(output * abs(weight).sum(1)) @ np.square(pixels).sum(1)).max())


def summing_order(terms: int, block: int) -> np.ndarray:
    """Which term is taken at each step. The first of a block stays first, since prefetches start from it."""
    numbers = np.arange(terms)
    noise = np.sin(np.square(numbers))
    return np.lexsort((noise, numbers % block > 0, numbers // block))


def error_model(kernel: Pair, tile: Pair, dtype: np.dtype, terms: int, block: int) -> ErrorModel:
    """For sums of so many terms, which are taken in blocks.

    At worst, equal terms all round the same way, and so do equal blocks. The points' errors are independent.
    """
    info, blocks = np.finfo(dtype), ceil_div(terms, block)
    rounding = float(info.eps) / 2 / _BOUNDS[dtype.itemsize]
    points = math.prod(side + taps - 1 for side, taps in zip(tile, kernel, strict=True))
    per_pixel = _ROUNDINGS * math.prod(map(_amplification, tile, kernel))
    per_peak = (_ROUNDINGS + (block + blocks) / 3) * blocks * math.sqrt(points)
    return ErrorModel(rounding * per_pixel, rounding * per_peak, 128 * float(info.tiny))
