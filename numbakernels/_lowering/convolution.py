"""Lowers convolutions, plain and transposed. The algorithms take a real one, with a dense bias of the work type."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .._algorithms.gemm.packing.plan import as_weights
from .._operations.convolution import Convolution
from .._operations.transposed import TransposedConvolution
from .._runtime.program import Builder
from .._runtime.view import View
from .choice import Lowering
from .rewrites import joined_parts, split_parts


def lower_convolution(lowering: Lowering, conv: Convolution) -> None:
    with _as_real(lowering, conv) as real:
        lowering.add(real)


def lower_transposed(lowering: Lowering, transposed: TransposedConvolution) -> None:
    with _as_real(lowering, transposed.whole) as real:
        lowering.add(transposed._replace(whole=real))


def _write_as_matrices(blocks: np.ndarray, weight: np.ndarray) -> None:
    """Each complex number becomes the 2x2 matrix that multiplies by it. Both have an axis of groups first."""
    blocks[:, 0::2, 0::2] = blocks[:, 1::2, 1::2] = weight.real
    blocks[:, 0::2, 1::2] = blocks[:, 1::2, 0::2] = weight.imag
    blocks[:, 0::2, 1::2] *= -1


def _real_weight(lowering: Lowering, conv: Convolution) -> View:
    *groups, outputs, inputs = conv.weight.shape[: -conv.rank]

    def write(maker: Builder, blocks: View) -> None:
        maker.numpy(
            _write_as_matrices, *(view if groups else view.reshaped((1, *view.shape)) for view in (blocks, conv.weight))
        )

    shape = *groups, 2 * outputs, 2 * inputs, *conv.weight.shape[-conv.rank :]
    return lowering.from_weights("complex", shape, conv.work, write)


@contextmanager
def _as_real(lowering: Lowering, conv: Convolution) -> Iterator[Convolution]:
    bias, dtype, planar = conv.bias, conv.result.dtype, conv.geometry.planar
    if dtype.kind != "c":
        yield conv._replace(bias=bias and as_weights(lowering, bias, conv.work))
        return
    if bias is not None:
        bias = as_weights(lowering, bias, dtype)
        bias = bias._replace(dtype=conv.work, shape=(2 * bias.size,), strides=(conv.work.itemsize,))
    x, weight = split_parts(lowering, conv.x, conv.work, planar), _real_weight(lowering, conv)
    residual = conv.residual and split_parts(lowering, conv.residual, conv.work, planar)
    with joined_parts(lowering, conv.y, planar) as y:
        yield conv._replace(x=x, weight=weight, bias=bias, residual=residual, y=y)
