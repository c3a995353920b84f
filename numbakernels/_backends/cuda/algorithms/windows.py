"""The GPU's plans for pools, im2col and col2im, which are one kernel each."""

from collections.abc import Callable
from typing import Any

from ...._algorithms.offer import Offer
from ...._operations.geometry import ceil_div, even_share, extent
from ...._operations.options import Options
from ...._operations.patches import Folding, Unfolding
from ...._operations.pooling import Pooling
from ...._runtime.program import Builder
from ..kernels import patches, pool
from ..steps import BLOCK, Launch
from .batch import MAX_ELEMENTS, Batch

_STACKED_WINDOWS, _MOST_CELLS = 4, 64  # of one thread
_TAPS_PER_MEMBER = 6
_FEW_WINDOWS = 256  # in an image


def _one_kernel(make: Callable[..., Any], threads: int, operation: Any, *settings: Any) -> list[Offer]:
    """The plan that launches the kernel from `make`, with `threads` for each image."""

    def build(builder: Builder, batch: Batch) -> None:
        kernel = make(operation.geometry._replace(images=1), batch.x.dtype, *settings)
        for piece in batch.pieces(threads=threads):
            builder.step(Launch(kernel, threads * piece.images, (piece.x, piece.y)))

    return [Offer(make, (operation.x.size + operation.y.size) * operation.x.dtype.itemsize, build)]


def _team(pooling: Pooling, windows: int) -> int:
    """How many threads share a window. Several do if it is large, and windows are few or lie far apart in memory."""
    geometry = pooling.geometry
    is_worthwhile = (geometry.planar and geometry.width.stride >= 4) or windows < _FEW_WINDOWS
    members = min(BLOCK, geometry.taps // _TAPS_PER_MEMBER, MAX_ELEMENTS // max(windows, 1))
    return 1 << (members.bit_length() - 1) if is_worthwhile and members >= 4 else 1


def pool_plans(pooling: Pooling, options: Options) -> list[Offer]:
    geometry = pooling.geometry
    columns, height = geometry.channels * geometry.width.out, geometry.height
    team, stacked = _team(pooling, columns * height.out), even_share(height.out, _STACKED_WINDOWS)
    if team == 1 and extent(height, stacked) * geometry.width.kernel <= _MOST_CELLS:
        threads = columns * ceil_div(height.out, stacked)
        return _one_kernel(pool.pool_by_columns, threads, pooling, pooling.reduction, stacked)
    return _one_kernel(pool.pool_by_teams, columns * height.out * team, pooling, pooling.reduction, team)


def unfold_plans(unfolding: Unfolding, options: Options) -> list[Offer]:
    geometry = unfolding.geometry
    threads = geometry.channels * geometry.height.out * geometry.width.out
    return _one_kernel(patches.unfold, threads, unfolding, unfolding.fill, unfolding.ones is not None)


def fold_plans(folding: Folding, options: Options) -> list[Offer]:
    geometry = folding.geometry
    return _one_kernel(patches.fold, geometry.channels * geometry.height.size * geometry.width.size, folding)
