"""The products of each input pixel with every tap are a pointwise layer, and col2im adds them up.

No weight meets padding, so this takes every call.
"""

import math
from collections.abc import Iterable
from functools import partial

import numpy as np

from ..._codegen.jit import Variant
from ..._operations.activation import Activation
from ..._operations.convolution import Convolution
from ..._operations.geometry import Axis, Geometry
from ..._operations.options import Options
from ..._operations.patches import Folding
from ..._operations.transposed import TransposedConvolution
from ..._runtime.program import Builder
from ..._runtime.view import View
from .. import cost
from ..algorithm import KernelPlan
from ..gemm.direct import plan as direct
from ..gemm.im2col import plan as im2col
from ..gemm.packing.plan import sum_elements
from ..tensor.col2im import plan as fold
from ..tensor.elementwise import plan as elementwise
from .weights import as_oihw

_ENOUGH_PIXELS = 128
_REORDERING_CYCLES = 0.6  # for each element of planes, which the product reads with channels last


def declines(transposed: TransposedConvolution, options: Options) -> str | None:
    return None


def _channels_last(builder: Builder | None, whole: Convolution) -> View:
    """The product takes a batch of pixels as one row only if channels come last. Small images need that."""
    image = math.prod(whole.x.shape[-3:])
    is_batch_of_small = image < _ENOUGH_PIXELS and image < whole.geometry.pixels
    if builder is None or not whole.geometry.planar or not is_batch_of_small:
        return whole.x
    reordered = builder.temporary(whole.x.shape, whole.work).with_channels_last()
    elementwise.copy(builder, whole.x, reordered)
    return reordered


def _steps(builder: Builder | None, transposed: TransposedConvolution, taps_first: bool) -> tuple[Convolution, Folding]:
    """A pixel's products lie in the weight's own order, or else with each tap's channels together."""
    whole, geometry, rank = transposed.whole, transposed.whole.geometry, transposed.whole.rank
    kernel_axes, taps, channels = range(3, 3 + rank), math.prod(whole.weight.shape[3:]), geometry.out_channels
    order = (0, *kernel_axes, 1, 2) if taps_first else (0, 1, *kernel_axes, 2)
    weight = as_oihw(builder, whole, whole.weight.transposed(order), 2 + rank)
    batch, pixels, lead = whole.y.shape[:-4], whole.x.shape[-3:], range(whole.y.ndim - 4)
    shape = *batch, *pixels, *((taps, channels) if taps_first else (channels, taps))
    products = builder.temporary(shape, whole.work) if builder else View.dense(whole.y.buffer, shape, whole.work)
    pointwise = whole._replace(
        geometry=Geometry.of(
            geometry.images, geometry.channels, channels * taps, False, tuple(Axis(n, n) for n in pixels)
        ),
        activation=Activation().for_result(whole.work),
        x=_channels_last(builder, whole),
        weight=weight.reshaped((*weight.shape, *[1] * rank)),
        bias=None,
        residual=None,
        y=products.reshaped((*batch, *pixels, channels * taps)).transposed((*lead, -1, -4, -3, -2)),
    )
    patches = products.transposed((*lead, *((-2, -1) if taps_first else (-1, -2)), -5, -4, -3))
    windows = Geometry.of(geometry.images, channels, channels, geometry.planar, transposed.adjoint)
    return pointwise, Folding(windows, patches, whole.y, whole.result, whole.bias, whole.residual, whole.activation)


def _plans_of(pointwise: Convolution, folding: Folding, options: Options) -> list[KernelPlan]:
    product = (im2col if direct.declines(pointwise, options) else direct).plans(pointwise, options)[0]
    return [product, *fold.plans(folding, options)]


def _build(transposed: TransposedConvolution, options: Options, taps_first: bool, builder: Builder) -> None:
    for plan in _plans_of(*_steps(builder, transposed, taps_first), options):
        plan.build(builder)


def plans(transposed: TransposedConvolution, options: Options) -> list[KernelPlan]:
    whole, offered = transposed.whole, []
    for taps_first in (False, True)[: 2 if whole.groups == 1 else 1]:
        pointwise, folding = _steps(None, transposed, taps_first)
        product, adding = _plans_of(pointwise, folding, options)
        size = folding.x.size * whole.work.itemsize
        cycles = product.cycles + adding.cycles + cost.streaming(size, size) + cost.fresh_pages(size)
        cycles += _REORDERING_CYCLES * whole.x.size * whole.geometry.planar
        cycles += cost.numpy_copy(whole.weight.size) if taps_first and not whole.prepacked else 0
        offered.append(KernelPlan(adding.kernel, cycles, partial(_build, transposed, options, taps_first)))
    return offered


def variants(dtype: np.dtype) -> Iterable[Variant]:
    """Those that reorder the input. The two steps list theirs."""
    return (variant for element in sum_elements(dtype) for variant in elementwise.variants(element.work))
