"""A transposed convolution has no kernels of its own. These three rewrites turn it into plain ones.

By phases: a *phase* is the outputs whose positions leave one remainder when divided by the stride. Each phase is a
plain convolution with its share of the taps.

Reordered: in a plane a phase's outputs are not adjacent. So it can pay to work with channels last, between two copies.

By col2im: the products of each input pixel with every tap are a pointwise layer, and col2im adds them up. No weight
meets padding, so this takes every call.
"""

import itertools
import math
from collections.abc import Iterator
from functools import partial
from typing import Any

from ..._algorithms import cost
from ..._algorithms.gemm.packing.plan import as_weights
from ..._algorithms.machine import rates
from ..._codegen.cpu import vector_path
from ..._operations.activation import Activation
from ..._operations.convolution import Convolution
from ..._operations.elementwise import Elementwise
from ..._operations.geometry import Axis, Geometry
from ..._operations.options import Options
from ..._operations.patches import Folding
from ..._operations.transposed import TransposedConvolution, phases_of
from ..._runtime.program import Builder
from ..._runtime.view import View
from ..rows import Rewrite

_ALGORITHMS = "winograd", "polyphase", "direct", "depthwise", "im2col"
_ENOUGH_PIXELS = 128
_REORDERING_CYCLES = 0.6  # for each element of planes, which the product reads with channels last


def _as_oihw(builder: Builder, conv: Convolution, weight: View, outer_axes: int) -> View:
    """The weight with its first `outer_axes` axes merged into that of the outputs, by a copy if need be."""
    shape = math.prod(weight.shape[:outer_axes]), *weight.shape[outer_axes:]
    return (weight if weight.can_reshape(shape) else as_weights(builder, weight, conv.work)).reshaped(shape)


def _phases_fault(transposed: TransposedConvolution, options: Options) -> str | None:
    phases = [[phase.axis for phase in phases_of(axis)] for axis in transposed.adjoint]
    if any(sum(each.out for each in own) < axis.size for own, axis in zip(phases, transposed.adjoint, strict=True)):
        return "needs a tap to reach every phase of the stride"
    if not transposed.has_finite_weights and any(each.before > 0 or each.after > 0 for own in phases for each in own):
        return "needs weights that are known to be finite, since they meet padding"
    return None


def _by_phases(builder: Builder, transposed: TransposedConvolution) -> Iterator[Convolution]:
    whole, geometry = transposed.whole, transposed.whole.geometry
    weight = _as_oihw(builder, whole, whole.weight, 2)
    for phases in itertools.product(*map(phases_of, transposed.adjoint)):
        firsts, taps, axes = zip(*phases, strict=True)
        slices = [slice(first, None, axis.stride) for first, axis in zip(firsts, transposed.adjoint, strict=True)]
        yield whole._replace(
            geometry=Geometry.of(geometry.images, geometry.channels, geometry.out_channels, geometry.planar, axes),
            weight=weight.sliced(*(slice(each.start, None, each.step) for each in taps)),
            residual=whole.residual and whole.residual.sliced(*slices),
            y=whole.y.sliced(*slices),
        )


def _phases_cycles(transposed: TransposedConvolution, layers: list[Convolution]) -> float:
    """Each phase reads the input again, and in a plane its outputs are not adjacent."""
    x, stride = transposed.whole.x, transposed.adjoint[-1].stride
    size, per_output = x.size * x.dtype.itemsize, 0.7 if stride == 2 and vector_path().masks_are_free else 1.5
    strided_writing = per_output * transposed.y.size * (transposed.whole.geometry.planar and stride > 1)
    return len(layers) * rates().task + cost.streaming((len(layers) - 1) * size, size) + strided_writing


def _reordering_fault(transposed: TransposedConvolution, options: Options) -> str | None:
    whole, geometry = transposed.whole, transposed.whole.geometry
    is_plain = whole.residual is None and whole.x.dtype == whole.y.dtype == whole.work
    fills_lanes = min(geometry.channels, geometry.out_channels) >= whole.element.lanes
    can_gain = geometry.planar and transposed.adjoint[-1].stride > 1 and is_plain and fills_lanes
    return _phases_fault(transposed, options) or (None if can_gain else "needs a stride over planes of many channels")


def _reordered(builder: Builder, transposed: TransposedConvolution) -> Iterator[Any]:
    whole = transposed.whole
    x, y = (builder.temporary(view.shape, view.dtype).with_channels_last() for view in (whole.x, whole.y))
    yield Elementwise.copy(whole.x, x)
    geometry = whole.geometry._replace(planar=False)
    yield from _by_phases(builder, transposed._replace(whole=whole._replace(geometry=geometry, x=x, y=y)))
    yield Elementwise.copy(y, whole.y)


def _reordering_cycles(transposed: TransposedConvolution, parts: list[Any]) -> float:
    whole = transposed.whole
    elements, image = whole.x.size + whole.y.size, whole.x.size * whole.work.itemsize
    transposing = elements / whole.element.lanes * max(rates().transpose - rates().copy, 0)
    rereading = cost.streaming((len(parts) - 3) * image, image)
    return transposing + rereading + cost.fresh_pages(elements * whole.work.itemsize) + len(parts) * rates().task


def _by_col2im(taps_first: bool, builder: Builder, transposed: TransposedConvolution) -> Iterator[Any]:
    """A pixel's products lie in the weight's own order, or else with each tap's channels together."""
    whole, geometry, rank, x = transposed.whole, transposed.whole.geometry, transposed.whole.rank, transposed.whole.x
    kernel_axes, taps, channels = range(3, 3 + rank), math.prod(whole.weight.shape[3:]), geometry.out_channels
    order = (0, *kernel_axes, 1, 2) if taps_first else (0, 1, *kernel_axes, 2)
    weight = _as_oihw(builder, whole, whole.weight.transposed(order), 2 + rank)
    batch, pixels, lead = whole.y.shape[:-4], x.shape[-3:], range(whole.y.ndim - 4)
    # The product takes a batch of pixels as one row only if channels come last. Small images need that.
    if geometry.planar and geometry.images > 1 and math.prod(pixels) < _ENOUGH_PIXELS:
        x = builder.temporary(x.shape, whole.work).with_channels_last()
        yield Elementwise.copy(whole.x, x)
    products = builder.temporary((*batch, *pixels, *((taps, channels) if taps_first else (channels, taps))), whole.work)
    axes = tuple(Axis(size, size) for size in pixels)
    yield whole._replace(
        geometry=Geometry.of(geometry.images, geometry.channels, channels * taps, False, axes),
        activation=Activation().for_result(whole.work),
        algorithm="auto",
        x=x,
        weight=weight.reshaped((*weight.shape, *[1] * rank)),
        bias=None,
        residual=None,
        y=products.reshaped((*batch, *pixels, channels * taps)).transposed((*lead, -1, -4, -3, -2)),
    )
    patches = products.transposed((*lead, *((-2, -1) if taps_first else (-1, -2)), -5, -4, -3))
    windows = Geometry.of(geometry.images, channels, channels, geometry.planar, transposed.adjoint)
    yield Folding(windows, patches, whole.y, whole.result, whole.bias, whole.residual, whole.activation)


def _col2im_cycles(taps_first: bool, transposed: TransposedConvolution, parts: list[Any]) -> float:
    whole, size = transposed.whole, parts[-1].x.size * transposed.whole.work.itemsize
    cycles = cost.streaming(size, size) + cost.fresh_pages(size)
    cycles += _REORDERING_CYCLES * whole.x.size * whole.geometry.planar
    return cycles + (cost.numpy_copy(whole.weight.size) if taps_first and not whole.prepacked else 0)


def _if_grouped(transposed: TransposedConvolution, options: Options) -> str | None:
    return "needs one group" if transposed.whole.groups > 1 else None


REORDERED = Rewrite(TransposedConvolution, _ALGORITHMS, _reordering_fault, _reordered, _reordering_cycles)
REWRITES = [
    Rewrite(TransposedConvolution, _ALGORITHMS, _phases_fault, _by_phases, _phases_cycles),
    REORDERED,
    Rewrite(
        TransposedConvolution, ("col2im",), lambda *_: None, partial(_by_col2im, False), partial(_col2im_cycles, False)
    ),
    Rewrite(TransposedConvolution, ("col2im",), _if_grouped, partial(_by_col2im, True), partial(_col2im_cycles, True)),
]
