"""Lowers convolutions. The algorithms take a real one, with a dense bias of the work type."""

from collections.abc import Callable

import numpy as np

from .._algorithms.panels.plan import as_weights
from .._operations.convolution import Convolution
from .choice import Lowering
from .rewrites import joined_parts, split_parts


def lower_convolution(lowering: Lowering, conv: Convolution) -> None:
    with_real_images(lowering, conv, add_real)


def add_real(lowering: Lowering, conv: Convolution) -> None:
    if conv.result.dtype.kind == "c":
        outputs, inputs, *kernel = conv.weight.shape
        weight = lowering.from_weights(
            "complex",
            (2 * outputs, 2 * inputs, *kernel),
            conv.work,
            lambda maker, blocks: maker.numpy(_write_as_matrices, blocks, conv.weight),
        )
        conv = conv._replace(weight=weight)
    lowering.add(conv)


def _write_as_matrices(blocks: np.ndarray, weight: np.ndarray) -> None:
    """Each complex number becomes the 2x2 matrix that multiplies by it."""
    blocks[0::2, 0::2] = blocks[1::2, 1::2] = weight.real
    blocks[0::2, 1::2] = blocks[1::2, 0::2] = weight.imag
    blocks[0::2, 1::2] *= -1


def with_real_images(lowering: Lowering, conv: Convolution, add: Callable[[Lowering, Convolution], None]) -> None:
    """Calls `add` with real images and a dense bias. The weight is left as it is."""
    bias, dtype, planar = conv.bias, conv.result.dtype, conv.geometry.planar
    if dtype.kind != "c":
        return add(lowering, conv._replace(bias=bias and as_weights(lowering, bias, conv.work)))
    if bias is not None:
        bias = as_weights(lowering, bias, dtype)
        bias = bias._replace(dtype=conv.work, shape=(2 * bias.size,), strides=(conv.work.itemsize,))
    x = split_parts(lowering, conv.x, conv.work, planar)
    residual = conv.residual and split_parts(lowering, conv.residual, conv.work, planar)
    with joined_parts(lowering, conv.y, planar) as y:
        add(lowering, conv._replace(x=x, bias=bias, residual=residual, y=y))
