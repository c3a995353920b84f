"""Rewrites complex operations as real ones, for the kernels. Each complex channel becomes two real channels."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..._algorithms.gemm.packing.plan import as_weights
from ..._operations.convolution import Convolution
from ..._operations.dtypes import work_type
from ..._operations.options import Options
from ..._operations.patches import Folding
from ..._operations.pooling import Pooling
from ..._operations.transposed import TransposedConvolution
from ..._runtime.program import Builder
from ..._runtime.view import View
from ..rows import Rewrite


def unless_complex(operation: Any, options: Options) -> str | None:
    return None if operation.y.dtype.kind == "c" else "needs complex numbers"


def _doubled(builder: Builder, view: View, work: np.dtype, planar: bool) -> View:
    doubled = builder.temporary((*view.shape[:-4], 2 * view.shape[-4], *view.shape[-3:]), work)
    return doubled if planar else doubled.with_channels_last()


def _split(parts: np.ndarray, image: np.ndarray) -> None:
    parts[..., 0::2, :, :, :], parts[..., 1::2, :, :, :] = image.real, image.imag


def _join(image: np.ndarray, parts: np.ndarray) -> None:
    image.real, image.imag = parts[..., 0::2, :, :, :], parts[..., 1::2, :, :, :]


def _split_parts(builder: Builder, view: View, work: np.dtype, planar: bool) -> View:
    parts = _doubled(builder, view, work, planar)
    builder.numpy(_split, parts, view)
    return parts


@contextmanager
def _joined_parts(builder: Builder, view: View, planar: bool) -> Iterator[View]:
    """What is written to the real image within the block goes to the complex one."""
    parts = _doubled(builder, view, work_type(view.dtype), planar)
    yield parts
    builder.numpy(_join, view, parts)


def _write_as_matrices(blocks: np.ndarray, weight: np.ndarray) -> None:
    """Each complex number becomes the 2x2 matrix that multiplies by it. Both have an axis of groups first."""
    blocks[:, 0::2, 0::2] = blocks[:, 1::2, 1::2] = weight.real
    blocks[:, 0::2, 1::2] = blocks[:, 1::2, 0::2] = weight.imag
    blocks[:, 0::2, 1::2] *= -1


def _real_weight(builder: Builder, conv: Convolution) -> View:
    *groups, outputs, inputs = conv.weight.shape[: -conv.rank]

    def write(maker: Builder, blocks: View) -> None:
        grouped = (view if groups else view.reshaped((1, *view.shape)) for view in (blocks, conv.weight))
        maker.numpy(_write_as_matrices, *grouped)

    shape = *groups, 2 * outputs, 2 * inputs, *conv.weight.shape[-conv.rank :]
    return builder.from_weights("complex", shape, conv.work, write)


def _real_convolution(builder: Builder, conv: Convolution) -> Iterator[Convolution]:
    bias, planar = conv.bias, conv.geometry.planar
    if bias is not None:
        bias = as_weights(builder, bias, conv.y.dtype)
        bias = bias._replace(dtype=conv.work, shape=(2 * bias.size,), strides=(conv.work.itemsize,))
    x, weight = _split_parts(builder, conv.x, conv.work, planar), _real_weight(builder, conv)
    residual = conv.residual and _split_parts(builder, conv.residual, conv.work, planar)
    with _joined_parts(builder, conv.y, planar) as y:
        yield conv._replace(x=x, weight=weight, bias=bias, residual=residual, y=y)


def _real_transposed(builder: Builder, transposed: TransposedConvolution) -> Iterator[TransposedConvolution]:
    return (transposed._replace(whole=real) for real in _real_convolution(builder, transposed.whole))


def _share_nan(parts: np.ndarray) -> None:
    """NaN in either part takes out the whole number."""
    real, imaginary = parts[..., 0::2, :, :, :], parts[..., 1::2, :, :, :]
    missing = np.isnan(real) | np.isnan(imaginary)
    real[missing] = imaginary[missing] = math.nan


def _real_pool(builder: Builder, pool: Pooling) -> Iterator[Pooling]:
    x = _split_parts(builder, pool.x, pool.work, pool.geometry.planar)
    if pool.reduction.omit_nan:
        builder.numpy(_share_nan, x)
    with _joined_parts(builder, pool.y, pool.geometry.planar) as y:
        yield pool._replace(x=x, y=y)


def _real_foldings(builder: Builder, folding: Folding) -> Iterator[Folding]:
    """The real and the imaginary parts are folded separately."""
    work = work_type(folding.y.dtype)
    sources = folding.x.pieces(work.newbyteorder(folding.x.dtype.byteorder))
    return (folding._replace(x=x, y=y) for x, y in zip(sources, folding.y.pieces(work), strict=True))


REWRITES = [
    Rewrite(Convolution, (), unless_complex, _real_convolution),
    Rewrite(TransposedConvolution, (), unless_complex, _real_transposed),
    Rewrite(Pooling, (), unless_complex, _real_pool),
    Rewrite(Folding, (), unless_complex, _real_foldings),
]
