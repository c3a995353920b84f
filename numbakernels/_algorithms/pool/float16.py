"""Pools of float16 with channels last convert in registers, since a trip through a strip would outlast the pooling."""

import numpy as np

from ..._codegen.cpu import has_half_conversions
from ..._codegen.types import Element
from ..._operations.dtypes import FLOAT16, FLOAT32
from ..._operations.pooling import Pooling
from ..window import is_native

HALF_FLOATS = Element(FLOAT16, FLOAT32)


def has_kernels_for_halves(dtype: np.dtype) -> bool:
    return dtype == FLOAT16 and has_half_conversions()


def element_of(pool: Pooling) -> Element:
    """`HALF_FLOATS` only where no load needs a mask, which few CPUs have for 16 bits."""
    fills_lanes = not pool.geometry.planar and pool.geometry.channels >= HALF_FLOATS.lanes
    is_dense = all(is_native(view, FLOAT16, planar=False) for view in (pool.x, pool.y))
    return HALF_FLOATS if has_kernels_for_halves(pool.x.dtype) and fills_lanes and is_dense else Element.of(pool.work)
