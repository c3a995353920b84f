"""Plans the float sums of `block_reduce`, whose bits must not depend on the size of the image.

The pools' kernels add a window's cells in different orders, and the cheapest one depends on the image's size. A chunk
of a Dask array would then round differently from the whole. So here the block and the layout alone decide the order.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..._codegen.jit import Variant
from ..._operations.options import Options
from ..._operations.pooling import BlockSum
from ..._runtime.program import Builder
from ..offer import Offer
from ..stencil import across_channels_plan, along_rows_plan, in_place_plan
from .general import plan as general
from .large_windows import plan as large_windows
from .small_windows.reductions import MOST_FLOAT32_CELLS
from .stencil_plan import PoolStencil

_WIDEST_STENCIL = 15  # a wider row of a window fills a vector by itself


def _plans_of_one_order(pool: BlockSum) -> list[Any]:
    geometry = pool.geometry
    if geometry.taps > MOST_FLOAT32_CELLS or (geometry.planar and geometry.width.kernel > _WIDEST_STENCIL):
        return [large_windows]
    if not geometry.planar:
        return [PoolStencil(across_channels_plan)]
    # These two stencils agree within a plane, but not in how they join the planes of a volume.
    stencils = [along_rows_plan] if geometry.depth.kernel > 1 else [along_rows_plan, in_place_plan]
    return [PoolStencil(plan, joins_signals) for plan in stencils for joins_signals in (False, True)]


def choose(pool: BlockSum, options: Options) -> list[Offer]:
    plans = [plan for plan in _plans_of_one_order(pool) if not plan.declines(pool, options)] or [general]
    return [offer._replace(setting=plan) for plan in plans for offer in plan.choose(pool, options)]


def bind(builder: Builder, pool: BlockSum, offer: Offer) -> None:
    offer.setting.bind(builder, pool, offer)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    """It has none but the pools' own."""
    yield from ()
