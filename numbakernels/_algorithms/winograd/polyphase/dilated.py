"""Runs a dilated layer as a dense one over a *mosaic*: its phases side by side, sharing their zero padding."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...._operations.activation import Activation
from ...._operations.convolution import Convolution
from ...._operations.geometry import CONSTANT, Axis, Geometry, ceil_div, even_share, extent
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import representative
from ...._runtime.view import Buffer, View
from ... import cost
from ...gemm.packing.plan import convolution_job
from ...machine import caches, rates
from ...offer import Offer
from .. import plan as winograd
from ..rules import tiles_for
from .kernel import Mosaic, Phases, from_mosaic, to_mosaic

_MOST_CHANNELS = 64  # in an item


def _phase_count(axis: Axis) -> int:
    return axis.dilation if axis.kernel > 1 else 1


def _gap(axis: Axis, mode: int) -> int:
    """The outputs between two phases, which are thrown away."""
    shared = min(axis.before, axis.after) // axis.dilation if mode == CONSTANT else 0
    return axis.kernel - 1 - min(max(shared, 0), axis.kernel - 1)


def _dense_axis(axis: Axis, mode: int) -> Axis:
    out = axis.out + (_phase_count(axis) - 1) * _gap(axis, mode)
    return Axis(out + axis.kernel - 1, out, axis.kernel)


def _dense_layer(conv: Convolution, allocate: Callable[[tuple[int, ...], np.dtype], View]) -> Convolution:
    """The equivalent dense layer over the mosaic. It keeps the activation, since that limits Winograd's tiles."""
    geometry, axes = conv.geometry, tuple(_dense_axis(axis, conv.geometry.mode) for axis in conv.geometry.axes)
    x = allocate((geometry.images, *(axis.size for axis in axes), geometry.channels), conv.work)
    y = allocate((geometry.images, *(axis.out for axis in axes), geometry.out_channels), conv.work)
    return conv._replace(
        geometry=Geometry.of(geometry.images, geometry.channels, geometry.out_channels, False, axes),
        algorithm="winograd" if conv.algorithm == "polyphase" else "auto",
        x=x.transposed((0, 4, 1, 2, 3)),
        y=y.transposed((0, 4, 1, 2, 3)),
        bias=None,
        residual=None,
    )


_unplaced = partial(View.dense, Buffer("temporary", -1))


def declines(conv: Convolution, options: Options) -> str | None:
    axes = conv.geometry.axes[-conv.rank :]
    dilations = tuple(axis.dilation for axis in axes)
    if max(map(_phase_count, axes)) == 1:
        return "needs a dilation or a stride"
    if any(_phase_count(axis) > axis.out for axis in axes):
        return f"needs at least as many outputs as the dilation {dilations}, got {tuple(axis.out for axis in axes)}"
    return winograd.declines(_dense_layer(conv, _unplaced), options)


def _copy_cycles(conv: Convolution, mosaic: View) -> float:
    size, channels = mosaic.size * conv.work.itemsize, mosaic.shape[1]
    pixels, copies = mosaic.size / channels, 1 + (rates().transpose / rates().copy if conv.geometry.planar else 1)
    copying = cost.runs(pixels, channels, conv.element, copies) + 30 * pixels
    handing_over = cost.fetching(2 * size)  # another worker reads what one has written, which is as slow as memory
    return copying + cost.streaming(2 * size, 2 * size) + handing_over + cost.fresh_pages(size)


def _add_copy(builder: Builder, conv: Convolution, kernel: Callable[..., None], axes: list[Axis], mosaic: View) -> None:
    geometry, channels, lanes = conv.geometry, mosaic.shape[1], conv.element.lanes
    pixels = geometry._replace(channels=channels, out_channels=channels, depth=axes[0], height=axes[1], width=axes[2])
    chunk = lanes * even_share(ceil_div(channels, lanes), _MOST_CHANNELS // lanes)
    item = conv.work.itemsize
    band = pixels.fitted_band(representative(pixels).run_band(caches().l1 // 2 // (chunk * item), lanes), lanes)
    planes, rows, columns = (
        Phases(count, axis.out // count + _gap(axis, geometry.mode), axis.out % count, stride // item)
        for axis, count, stride in zip(geometry.axes, map(_phase_count, geometry.axes), mosaic.strides[2:], strict=True)
    )
    job = Mosaic(
        **vars(convolution_job(conv._replace(geometry=pixels), band)),
        mosaic=mosaic,
        image_stride=mosaic.strides[0] // item,
        planes=planes,
        rows=rows,
        columns=columns,
        chunk=chunk,
        strip=Scratch(band[0] * band[1] * chunk, zeroed=channels % lanes > 0),
    )
    items = pixels.bands(*band) * ceil_div(channels, chunk)
    builder.task(kernel, job, items, _copy_cycles(*representative((conv, mosaic))))


def _without_epilogue(dense: Convolution) -> Convolution:
    """The epilogue is applied later, while the mosaic is copied to the result."""
    return dense._replace(activation=Activation().for_result(dense.work))


def choose(conv: Convolution, options: Options) -> list[Offer]:
    dense = _dense_layer(conv, _unplaced)
    copying = _copy_cycles(conv, dense.x) + _copy_cycles(conv, dense.y)
    offers = [winograd.offer_of(_without_epilogue(dense), tile) for tile in tiles_for(dense, options)]
    return [offer._replace(cycles=offer.cycles + copying) for offer in offers]


def bind(builder: Builder, conv: Convolution, offer: Offer) -> None:
    dense, axes = _without_epilogue(_dense_layer(conv, builder.temporary)), conv.geometry.axes
    padded = [Axis(axis.size, extent(axis, axis.out), before=axis.before, after=axis.after) for axis in axes]
    _add_copy(builder, conv, to_mosaic, padded, dense.x)
    winograd.bind(builder, dense, offer)
    _add_copy(builder, conv, from_mosaic, [Axis(axis.out, axis.out) for axis in axes], dense.y)
