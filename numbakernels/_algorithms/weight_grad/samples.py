"""Samples the products behind a weight gradient, so that `guard.py` can tell whether an exposure matters.

The samples follow from the shapes alone, and not from how the work is cut, so the bits do not depend on the threads.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._codegen.jit import kernel, routine
from ..._codegen.types import Pointer, Scalar
from ..._microkernels.gather import gather_pixels
from ..._microkernels.window import Box, Strip, band_at
from ..._operations.geometry import Span
from .product import GradientProduct, Share, cells_under, input_channels

PIXELS = 16  # at which all channels are sampled
PRODUCTS = 32  # non-zero ones, from any two channels of the group
_MOST_DRAWS = 512  # to find those
# A filter's exposure is harmless up to this many times its median sampled product, for each tile. At the usual rounding
# of 3e-7 of the exposure, and 16 non-zero products in a tile, that is an error of 1e-4 of the sum of their sizes.
_MOST_PER_TILE = 4096
# In a group, an exposure is harmless up to this many times the ordinary product, times the root of the number of tiles.
_MOST_OVER_GROUP = 32768  # trained ResNets reach 20,000
_UNKNOWN = -1


class Samples(NamedTuple):
    inputs: Pointer  # `[pixel, channel]`, for the item's channels
    gradients: Pointer  # `[pixel, column]`, for one panel
    products: Pointer
    harmless: Pointer  # one number, which an item finds when it first needs it: what is harmless in the whole group


class SampledProduct(GradientProduct):
    samples: Samples


@kernel
def _drawn(draw: int, prime: int, count: int) -> int:
    """A number below `count`. The multiples of a prime's root spread evenly, and apart from those of other primes."""
    multiple = (draw + 1) * math.sqrt(prime)
    return int((multiple - int(multiple)) * count)


@kernel
def _drawn_output(job: SampledProduct, share: Share, draw: int) -> Box:
    tile = band_at(job, share.bands.first + _drawn(draw, 2, share.bands.count))
    top, left = tile.top + _drawn(draw, 3, tile.rows), tile.left + _drawn(draw, 5, tile.columns)
    return Box(tile.image, tile.plane, top, left, 1, 1)


@routine
def _gather_input(job: SampledProduct, share: Share, draw: int, channels: Span, target: Pointer) -> None:
    cell = cells_under(job, _drawn_output(job, share, draw), _drawn(draw, 7, job.taps))
    gather_pixels(job, cell, 1, 1, channels, Strip(target, 0, channels.count))


@routine
def _gather_gradient(job: SampledProduct, share: Share, draw: int, outputs: Span, target: Pointer) -> None:
    gather_pixels(job.gradient, _drawn_output(job, share, draw), 1, 1, outputs, Strip(target, 0, outputs.count))


@kernel
def sample_inputs(job: SampledProduct, share: Share) -> None:
    """An item starts with this."""
    job.samples.harmless[0] = _UNKNOWN
    for draw in range(PIXELS):
        _gather_input(job, share, draw, input_channels(job, share), job.samples.inputs + draw * job.item_channels)


@kernel
def sample_gradients(job: SampledProduct, share: Share, outputs: Span) -> None:
    for draw in range(PIXELS):
        _gather_gradient(job, share, draw, outputs, job.samples.gradients + draw * job.panels.width)


@kernel
def _sample_group(job: SampledProduct, share: Share) -> int:
    """Samples the sizes of the non-zero products of any two channels, and returns how many it found."""
    products, found, draw = job.samples.products, 0, 0
    while found < PRODUCTS and draw < _MOST_DRAWS:
        channel = share.group * job.group_channels + _drawn(draw, 11, job.group_channels)
        column = share.group * job.panels.channels + _drawn(draw, 13, job.panels.channels)
        _gather_gradient(job, share, draw, Span(column, 1), products + found)
        gradient = products[found]
        if gradient != 0:
            _gather_input(job, share, draw, Span(channel, 1), products + found)
            products[found] = abs(products[found] * gradient)
        if products[found] > 0:
            found += 1
        draw += 1
    return found


@routine
def _find_harmless_exposure(job: SampledProduct, share: Share) -> None:
    """The ordinary product is a low one, with a sixteenth of the sample below it, so that outliers do not sway it."""
    products, found, ordinary = job.samples.products, _sample_group(job, share), 0.0
    for i in range(found):
        below = 0
        for j in range(found):
            below += products[j] < products[i]
        if below <= found // 16:
            ordinary = max(ordinary, np.float64(products[i]))
    job.samples.harmless[0] = _MOST_OVER_GROUP * ordinary * math.sqrt(share.bands.count)


@kernel
def harmless_in_group(job: SampledProduct, share: Share) -> Scalar:
    """The exposure that is harmless beside the ordinary products of any two channels."""
    if job.samples.harmless[0] == _UNKNOWN:
        _find_harmless_exposure(job, share)
    return job.samples.harmless[0]


@kernel
def is_harmless(job: SampledProduct, share: Share, exposure: Scalar, channel: int, column: int) -> bool:
    """Whether a filter's exposure is small beside its own products, or beside its group's if it has hardly any."""
    inputs, gradients = job.samples.inputs + channel, job.samples.gradients + column
    least, found, swamped = exposure / (_MOST_PER_TILE * share.bands.count), 0, 0
    for i in range(PIXELS):
        product = abs(np.float64(inputs[i * job.item_channels]) * gradients[i * job.panels.width])
        found, swamped = found + (product > 0), swamped + ((product > 0) & (product < least))
    if swamped > found // 2:
        return False
    return found >= 2 or exposure <= harmless_in_group(job, share)
