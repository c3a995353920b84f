"""Samples the products behind a weight gradient, so that `guard.py` can tell whether an exposure matters.

The samples follow from the shapes alone, and not from how the work is cut, so the bits do not depend on the threads.
"""

import math
from typing import NamedTuple

import numpy as np

from ..._codegen.jit import kernel, routine
from ..._codegen.types import Pointer, Scalar
from ..._microkernels.draws import drawn
from ..._microkernels.gather import gather_pixels
from ..._microkernels.window import Box, Strip, band_at
from ..._operations.geometry import Span
from .product import GradientProduct, Share, cells_under, input_channels

PIXELS = 16  # at which all channels are sampled
PRODUCTS = 32  # non-zero ones, from any two channels of the group
_MOST_DRAWS = 512  # to find those
# A filter's exposure is harmless up to this many times its median sampled product, for each output. At the usual
# rounding of 3e-7 of the exposure, that is an error of 4e-5 of the sum of the products' sizes.
_MOST_PER_OUTPUT = 128
# In a group, an exposure is harmless up to this many times the ordinary product, times the root of the number of tiles.
_MOST_OVER_GROUP = 32768  # trained ResNets reach 20,000
_CHANCE = 4  # a channel's faintest sample or tile may be this many times below the group's, in the same unit
_UNKNOWN = -1
_HARMLESS, _ORDINARY_INPUT, _ORDINARY_GRADIENT = range(FINDINGS := 3)


class Samples(NamedTuple):
    inputs: Pointer  # `[pixel, channel]`, for the item's channels
    gradients: Pointer  # `[pixel, column]`, for one panel
    # A tile's size is its largest magnitude. These hold each channel's least size among the tiles that are not all
    # zeros, since a sample may miss a sparse channel.
    faintest_inputs: Pointer
    faintest_gradients: Pointer  # for the panel in hand
    sizes: Pointer  # `[finding, product]`: of the group's products, and of their two factors
    findings: Pointer  # about the whole group. An item works them out when it first needs them.


class SampledProduct(GradientProduct):
    samples: Samples


@kernel
def _drawn_output(job: SampledProduct, share: Share, draw: int) -> Box:
    tile = band_at(job, share.bands.first + drawn(draw, 2, share.bands.count))
    top, left = tile.top + drawn(draw, 3, tile.rows), tile.left + drawn(draw, 5, tile.columns)
    return Box(tile.image, tile.plane, top, left, 1, 1)


@routine
def _gather_input(job: SampledProduct, share: Share, draw: int, channels: Span, target: Pointer) -> None:
    cell = cells_under(job, _drawn_output(job, share, draw), drawn(draw, 7, job.taps))
    gather_pixels(job, cell, 1, 1, channels, Strip(target, 0, channels.count))


@routine
def _gather_gradient(job: SampledProduct, share: Share, draw: int, outputs: Span, target: Pointer) -> None:
    gather_pixels(job.gradient, _drawn_output(job, share, draw), 1, 1, outputs, Strip(target, 0, outputs.count))


@kernel
def sample_inputs(job: SampledProduct, share: Share) -> None:
    """An item starts with this."""
    job.samples.findings[_HARMLESS] = _UNKNOWN
    for draw in range(PIXELS):
        _gather_input(job, share, draw, input_channels(job, share), job.samples.inputs + draw * job.item_channels)


@kernel
def sample_gradients(job: SampledProduct, share: Share, outputs: Span) -> None:
    for draw in range(PIXELS):
        _gather_gradient(job, share, draw, outputs, job.samples.gradients + draw * job.panels.width)


@kernel
def _sample_group(job: SampledProduct, share: Share) -> int:
    """Samples the sizes of the non-zero products of any two channels, and returns how many it found."""
    products, found, draw = job.samples.sizes, 0, 0
    inputs, gradients = products + _ORDINARY_INPUT * PRODUCTS, products + _ORDINARY_GRADIENT * PRODUCTS
    while found < PRODUCTS and draw < _MOST_DRAWS:
        channel = share.group * job.group_channels + drawn(draw, 11, job.group_channels)
        column = share.group * job.panels.channels + drawn(draw, 13, job.panels.channels)
        _gather_gradient(job, share, draw, Span(column, 1), gradients + found)
        if gradients[found] != 0:
            _gather_input(job, share, draw, Span(channel, 1), inputs + found)
            inputs[found], gradients[found] = abs(inputs[found]), abs(gradients[found])
            products[found] = inputs[found] * gradients[found]
            found += products[found] > 0
        draw += 1
    return found


@kernel
def _ordinary(sizes: Pointer, count: int) -> float:
    """The ordinary size is a low one, with a sixteenth of the sample below it, so that outliers do not sway it."""
    ordinary = 0.0
    for i in range(count):
        below = 0
        for j in range(count):
            below += sizes[j] < sizes[i]
        if below <= count // 16:
            ordinary = max(ordinary, np.float64(sizes[i]))
    return ordinary


@routine
def _study_group(job: SampledProduct, share: Share) -> None:
    findings, found = job.samples.findings, _sample_group(job, share)
    for i in range(FINDINGS):
        findings[i] = _ordinary(job.samples.sizes + i * PRODUCTS, found)
    findings[_HARMLESS] *= _MOST_OVER_GROUP * math.sqrt(share.bands.count)


@kernel
def harmless_in_group(job: SampledProduct, share: Share) -> Scalar:
    """The exposure that is harmless beside the ordinary products of any two channels."""
    if job.samples.findings[_HARMLESS] == _UNKNOWN:
        _study_group(job, share)
    return job.samples.findings[_HARMLESS]


@kernel
def _unit(samples: Pointer, stride: int, faintest: Scalar, ordinary: Scalar) -> float:
    """A channel's unit as a share of its group's, which is 1 unless a sample or a tile shows it to be smaller."""
    smallest: float = np.float64(faintest)
    for i in range(PIXELS):
        size = abs(np.float64(samples[i * stride]))
        smallest = min(smallest, size if size > 0 else np.inf)
    return _CHANCE * smallest / ordinary if _CHANCE * smallest < ordinary else 1.0


@kernel
def is_harmless(job: SampledProduct, share: Share, exposure: Scalar, channel: int, column: int) -> bool:
    """Whether a filter's exposure is small beside its own products.

    If the sample has hardly any, the group's products stand in for them, in the units of the filter's two channels.
    """
    inputs, gradients, findings = job.samples.inputs + channel, job.samples.gradients + column, job.samples.findings
    outputs = share.bands.count * job.band_rows * job.band_columns
    least, found, swamped = exposure / (_MOST_PER_OUTPUT * outputs), 0, 0
    for i in range(PIXELS):
        product = abs(np.float64(inputs[i * job.item_channels]) * gradients[i * job.panels.width])
        found, swamped = found + (product > 0), swamped + ((product > 0) & (product < least))
    if swamped > found // 2:
        return False
    if found >= 2:
        return True
    harmless, faintest = harmless_in_group(job, share), job.samples.faintest_gradients[column]
    harmless *= _unit(inputs, job.item_channels, job.samples.faintest_inputs[channel], findings[_ORDINARY_INPUT])
    return exposure <= harmless * _unit(gradients, job.panels.width, faintest, findings[_ORDINARY_GRADIENT])
