"""Lowers convolutions. The algorithms take a real one, with dense OIHW weights of the work type."""

import itertools
from collections.abc import Callable

import numpy as np

from .._operations.convolution import Convolution
from .._operations.geometry import Geometry
from .._operations.transposed import Phase, TransposedConvolution
from .choice import Lowering
from .rewrites import as_weights, copied, joined_parts, split_parts


def lower_convolution(lowering: Lowering, conv: Convolution) -> None:
    _with_real_images(lowering, conv, _add_real)


def _add_real(lowering: Lowering, conv: Convolution) -> None:
    if conv.result.dtype.kind == "c":
        outputs, inputs, *kernel = conv.weight.shape
        weight = lowering.from_weights(
            "complex",
            (2 * outputs, 2 * inputs, *kernel),
            conv.work,
            lambda maker, blocks: maker.numpy(_write_as_matrices, blocks, conv.weight),
        )
    else:
        weight = as_weights(lowering, "weight", conv.weight, conv.work)
    lowering.add(conv._replace(weight=weight))


def _write_as_matrices(blocks: np.ndarray, weight: np.ndarray) -> None:
    """Each complex number becomes the 2x2 matrix that multiplies by it."""
    blocks[0::2, 0::2] = blocks[1::2, 1::2] = weight.real
    blocks[0::2, 1::2] = blocks[1::2, 0::2] = weight.imag
    blocks[0::2, 1::2] *= -1


def _with_real_images(lowering: Lowering, conv: Convolution, add: Callable[[Lowering, Convolution], None]) -> None:
    """Calls `add` with real images and a dense bias. The weight is left as it is."""
    bias, dtype, planar = conv.bias, conv.result.dtype, conv.geometry.planar
    if dtype.kind != "c":
        return add(lowering, conv._replace(bias=bias and as_weights(lowering, "bias", bias, conv.work)))
    if bias is not None:
        bias = as_weights(lowering, "bias", bias, dtype)
        bias = bias._replace(dtype=conv.work, shape=(2 * bias.size,), strides=(conv.work.itemsize,))
    x = split_parts(lowering, conv.x, conv.work, planar)
    residual = conv.residual and split_parts(lowering, conv.residual, conv.work, planar)
    with joined_parts(lowering, conv.y, planar) as y:
        add(lowering, conv._replace(x=x, bias=bias, residual=residual, y=y))


def lower_transposed(lowering: Lowering, transposed: TransposedConvolution) -> None:
    _with_real_images(
        lowering, transposed.whole, lambda lowering, whole: _add_phases(lowering, whole, transposed.phases)
    )


def _add_phases(lowering: Lowering, whole: Convolution, phases: tuple[tuple[Phase, ...], ...]) -> None:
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
        weight = copied(lowering, whole.weight.sliced(*map(_as_slice, taps)), dtype)
        _add_real(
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
