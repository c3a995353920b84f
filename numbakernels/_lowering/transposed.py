"""Lowers transposed convolutions: to a plain one for each phase of the stride, or to a product and col2im."""

import itertools
import math

import numpy as np

from .._operations.convolution import Convolution
from .._operations.dtypes import FLOAT32
from .._operations.geometry import Axis, Geometry
from .._operations.patches import Folding
from .._operations.transposed import Phase, TransposedConvolution, phases_of
from .._runtime.view import View
from .choice import Lowering
from .convolution import add_real, lower_convolution, with_real_images
from .patches import lower_fold


def lower_transposed(lowering: Lowering, transposed: TransposedConvolution) -> None:
    """Phases pad the input with zeros, which an infinite weight would turn into NaN."""
    if not transposed.has_finite_weights:
        return _add_product_and_fold(lowering, transposed.whole, transposed.adjoint)
    phases = [phases_of(axis) for axis in transposed.adjoint]
    with_real_images(lowering, transposed.whole, lambda lowering, whole: _add_phases(lowering, whole, phases))


def _products(lowering: Lowering, whole: Convolution, dtype: np.dtype) -> View:
    """Of each input pixel with every tap, as (*batch, tap, C, D, H, W). They are a pointwise convolution."""
    geometry, taps = whole.geometry, math.prod(whole.weight.shape[3:])
    batch, channels, pixels = whole.y.shape[:-4], whole.y.shape[-4], whole.x.shape[-3:]
    weight = lowering.dense(whole.weight.transposed((0, 1, *range(3, 3 + whole.rank), 2)), dtype)
    weight = weight.reshaped((channels * taps, weight.shape[-1], *[1] * whole.rank))
    products, axes = lowering.temporary((*batch, channels * taps, *pixels), dtype), tuple(Axis(n, n) for n in pixels)
    pointwise = Geometry.of(geometry.images, geometry.channels, geometry.out_channels * taps, geometry.planar, axes)
    lower_convolution(lowering, whole._replace(geometry=pointwise, weight=weight, bias=None, y=products))
    return products.reshaped((*batch, channels, taps, *pixels)).transposed((*range(len(batch)), -4, -5, -3, -2, -1))


def _add_product_and_fold(lowering: Lowering, whole: Convolution, adjoint: tuple[Axis, ...]) -> None:
    dtype, channels = np.promote_types(whole.result.dtype, FLOAT32), whole.y.shape[-4]
    geometry, sums = (
        Geometry.of(whole.geometry.images, channels, channels, True, adjoint),
        lowering.temporary(whole.y.shape, dtype),
    )
    lower_fold(lowering, Folding(geometry, _products(lowering, whole, dtype), sums, whole.result))
    lowering.numpy(_add_bias, whole.y, sums, *([whole.bias] if whole.bias else []))


def _add_bias(y: np.ndarray, sums: np.ndarray, bias: np.ndarray | None = None) -> None:
    y[...] = sums if bias is None else sums + bias[:, None, None, None]


def _add_phases(lowering: Lowering, whole: Convolution, phases: list[list[Phase]]) -> None:
    """Each phase writes its own outputs. Those that no tap reaches hold the bias alone."""
    geometry, bias = whole.geometry, whole.bias
    reached = [sum(len(phase.outputs) for phase in axis) for axis in phases]
    if tuple(reached) != whole.y.shape[-whole.rank :]:
        lowering.numpy(_fill_with_bias, whole.y, *([bias] if bias else []))
    if not all(reached):
        lowering.decide(whole)
    for phase in itertools.product(*phases):
        outputs, taps, axes = zip(*phase, strict=True)
        dtype = whole.result.dtype if whole.result.dtype.kind == "c" else whole.work
        weight = lowering.dense(whole.weight.sliced(*map(_as_slice, taps)), dtype)
        add_real(
            lowering,
            whole._replace(
                geometry=Geometry.of(geometry.images, geometry.channels, geometry.out_channels, geometry.planar, axes),
                weight=weight.reshaped((weight.shape[0] * weight.shape[1], *weight.shape[2:])),
                y=whole.y.sliced(*map(_as_slice, outputs)),
            ),
        )


def _as_slice(indices: range) -> slice:
    return slice(indices.start, None, indices.step)


def _fill_with_bias(y: np.ndarray, bias: np.ndarray | None = None) -> None:
    y[...] = 0 if bias is None else bias[:, None, None, None]
