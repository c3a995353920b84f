"""Lowers pooling and unpooling."""

import math
from functools import partial

import numpy as np

from .._operations.pooling import Pooling
from .._operations.unpooling import Unpooling
from .choice import Lowering
from .rewrites import joined_parts, split_parts, words


def lower_pool(lowering: Lowering, pool: Pooling) -> None:
    planar = pool.geometry.planar
    if pool.y.dtype.kind != "c":
        return lowering.add(pool)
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
    lowering.numpy(partial(_check_indices, unpooling.y.shape[-unpooling.rank :]), unpooling.indices)
    lowering.numpy(lambda y: y.fill(0), unpooling.y)
    for x, y in zip(words(lowering, unpooling.x), words(lowering, unpooling.y), strict=True):
        lowering.add(unpooling._replace(x=x, y=y))


def _check_indices(plane: tuple[int, ...], indices: np.ndarray) -> None:
    cells = math.prod(plane)
    for extreme in (int(indices.min(initial=0)), int(indices.max(initial=0))):
        if not -1 <= extreme < cells:
            raise ValueError(
                f"indices must lie from -1 to {cells - 1} for a plane of {plane}, got {extreme}. Check output_size."
            )
