"""A strided layer is a dense one over an image whose channels hold the phases, as after "space to depth".

Its kernel is the caller's, padded with zeros to a multiple of the stride.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from ...._operations.convolution import Convolution
from ...._operations.geometry import Axis, Geometry, ceil_div
from ...._operations.options import Options
from ...._operations.patches import Unfolding, by_taps
from ...._runtime.program import Builder, Result
from ...._runtime.view import Buffer, View
from ... import cost
from ...machine import rates
from ...offer import Offer
from ...tensor.im2col import plan as patches
from .. import plan as winograd
from ..rules import tiles_for

_MOST_CHANNELS = 1024  # with their phases. Mending gathers all of a tile's channels at once.
_TASKS_PER_COPY = 10  # the other workers wait for the copy, and then fetch it from each other's caches
Allocate = Callable[[tuple[int, ...], np.dtype], View]
_unplaced = partial(View.dense, Buffer("temporary", -1))


def _dense_axis(axis: Axis) -> Axis:
    taps = ceil_div(axis.kernel, axis.stride)
    return Axis(axis.out + taps - 1, axis.out, taps)


def _channels(conv: Convolution) -> int:
    return conv.geometry.channels * math.prod(axis.stride for axis in conv.geometry.axes)


def _weight_shape(conv: Convolution) -> tuple[int, ...]:
    taps = (_dense_axis(axis).kernel for axis in conv.geometry.axes[-conv.rank :])
    return conv.geometry.out_channels, _channels(conv), *taps


def _split(conv: Convolution, allocate: Allocate, weight: View) -> tuple[Unfolding, Convolution]:
    """The phases are the patches of a window as large as the stride."""
    own, channels = conv.geometry, _channels(conv)
    axes = tuple(map(_dense_axis, own.axes))
    batch, sizes = conv.x.shape[:-4], [axis.size for axis in axes]
    if own.planar:
        columns = allocate((*batch, channels, math.prod(sizes)), conv.work)
    else:
        columns = allocate((*batch, math.prod(sizes), channels), conv.work).transposed((*range(len(batch)), -1, -2))
    depth, height, width = (axis._replace(out=n, kernel=axis.stride) for axis, n in zip(own.axes, sizes, strict=True))
    windows = own._replace(out_channels=own.channels, depth=depth, height=height, width=width)
    fill, result = conv.work.type(conv.fill).tobytes(), Result(columns.shape, conv.work)
    dense = conv._replace(
        geometry=Geometry.of(own.images, channels, own.out_channels, own.planar, axes),
        algorithm="winograd" if conv.algorithm == "polyphase" else "auto",
        x=columns.reshaped((*batch, channels, *sizes)),
        weight=weight,
    )
    return Unfolding(windows, fill, conv.x, by_taps(columns, windows), None, result), dense


def _places(conv: Convolution) -> np.ndarray:
    """Where each of a filter's weights lies in the dense filter."""
    geometry = conv.geometry
    channel, *taps = np.indices((geometry.channels, *(axis.kernel for axis in geometry.axes))).reshape(4, -1)
    strides = [axis.stride for axis in geometry.axes]
    dense_taps, phases = np.divmod(taps, np.c_[strides])
    phase = np.ravel_multi_index(tuple(phases), strides)
    channel = channel * math.prod(strides) + phase if geometry.planar else phase * geometry.channels + channel
    sizes = _channels(conv), *(_dense_axis(axis).kernel for axis in geometry.axes)
    return np.ravel_multi_index((channel, *dense_taps), sizes)


def _sources(conv: Convolution) -> np.ndarray:
    """Which of a filter's weights each place of the dense filter holds. The zeros take one beyond the last."""
    places = _places(conv)
    sources = np.full(math.prod(_weight_shape(conv)[1:]), len(places))
    sources[places] = np.arange(len(places))
    return sources


def _spread_weights(sources: np.ndarray, dense: np.ndarray, weight: np.ndarray) -> None:
    """NumPy gathers several times as fast as it scatters."""
    filters = np.zeros((len(weight), weight[0].size + 1), dense.dtype)
    filters[:, :-1] = weight.reshape(len(weight), -1)
    filters.take(sources, 1, dense.reshape(len(dense), -1), "clip")  # the default mode would buffer the result


def declines(conv: Convolution, options: Options) -> str | None:
    dilations = tuple(axis.dilation for axis in conv.geometry.axes[-conv.rank :])
    if max(dilations) > 1:
        return f"needs dilation 1 under a stride, got {dilations}"
    if conv.groups > 1 or (conv.group_in == 1 and conv.algorithm != "polyphase"):
        return f"needs one group of several channels under a stride, got {conv.groups} of {conv.group_in}"
    if _channels(conv) > _MOST_CHANNELS:
        return f"needs at most {_MOST_CHANNELS} input channels in all the phases of the stride, got {_channels(conv)}"
    return winograd.declines(_split(conv, _unplaced, _unplaced(_weight_shape(conv), conv.work))[1], options)


def bind(builder: Builder, conv: Convolution, offer: Offer) -> None:
    sources = _sources(conv)

    def spread(maker: Builder, target: View) -> None:
        maker.numpy(partial(_spread_weights, sources), target, conv.weight)

    weight = builder.from_weights(("phases", conv.geometry.planar, conv.weight), _weight_shape(conv), conv.work, spread)
    unfolding, dense = _split(conv, builder.temporary, weight)
    patches.add_copy(builder, unfolding)
    winograd.add_steps(builder, dense, offer.setting, conv)


def choose(conv: Convolution, options: Options) -> list[Offer]:
    unfolding, dense = _split(conv, _unplaced, _unplaced(_weight_shape(conv), conv.work))
    size = dense.x.size * conv.work.itemsize
    copying = _TASKS_PER_COPY * rates().task + patches.copy_cycles(unfolding) + cost.streaming(4 * size, 2 * size)
    copying += cost.fresh_pages(size) + (0 if conv.prepacked else cost.numpy_copy(dense.weight.size))
    offers = [winograd.offer_of(dense, tile) for tile in tiles_for(dense, options)]
    return [offer._replace(cycles=offer.cycles + copying) for offer in offers]
