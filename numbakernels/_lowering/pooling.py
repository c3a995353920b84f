"""Lowers pooling and unpooling."""

import math
from functools import partial

import numpy as np

from .._operations.dtypes import INT64
from .._operations.pooling import Pooling
from .._operations.unpooling import Unpooling
from .choice import Lowering
from .rewrites import joined_parts, read_densely, split_parts, words, written_densely


def lower_pool(lowering: Lowering, pool: Pooling) -> None:
    planar = pool.geometry.planar
    if pool.y.dtype.kind != "c":
        x = read_densely(lowering, pool.x, pool.work, planar)
        with written_densely(lowering, pool.y, pool.work, planar) as y:
            return lowering.add(pool._replace(x=x, y=y))
    x = split_parts(lowering, pool.x, pool.work, planar)
    if pool.reduction.omit_nan:
        lowering.numpy(_share_nan, x)
    with joined_parts(lowering, pool.y, planar) as y:
        lowering.add(pool._replace(x=x, y=y))


def _share_nan(parts: np.ndarray) -> None:
    """NaN in either part takes out the whole number."""
    real, imaginary = parts[..., 0::2, :, :, :], parts[..., 1::2, :, :, :]
    missing = np.isnan(real) | np.isnan(imaginary)
    real[missing] = imaginary[missing] = math.nan


def lower_unpool(lowering: Lowering, unpooling: Unpooling) -> None:
    plane, planar = unpooling.y.shape[-unpooling.rank :], unpooling.geometry.planar
    lowering.numpy(partial(_check_indices, plane), unpooling.indices)
    indices = read_densely(lowering, unpooling.indices, INT64, planar)
    for x, target in zip(words(lowering, unpooling.x), words(lowering, unpooling.y), strict=True):
        with written_densely(lowering, target, target.dtype, planar) as y:
            lowering.numpy(lambda y: y.fill(0), y)
            lowering.add(unpooling._replace(x=read_densely(lowering, x, y.dtype, planar), y=y, indices=indices))


def _check_indices(plane: tuple[int, ...], indices: np.ndarray) -> None:
    cells = math.prod(plane)
    for extreme in (int(indices.min(initial=0)), int(indices.max(initial=0))):
        if not -1 <= extreme < cells:
            raise ValueError(
                f"indices must lie from -1 to {cells - 1} for a plane of {plane}, got {extreme}. Check output_size."
            )
