"""Plans the rank filter on bit sets. The window slides along the axis on which the fewest cells enter it."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.dtypes import work_type
from ...._operations.filters import Footprint, RankFilter
from ...._operations.geometry import ceil_div
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...offer import Offer
from ..tiling import Tiling, tile_variants
from .kernel import DIGIT_BITS, Ordinals, select_by_ordinals

_INDEX_BYTES = 4


def _outline(footprint: Footprint) -> tuple[int, np.ndarray, np.ndarray]:
    """The axis to slide along, and the cells that leave and enter. Later axes are nearer in memory, and win a tie."""
    runs = {axis: footprint.runs(axis) for axis in footprint.spanned[::-1]}
    axis = min(runs, key=lambda axis: len(runs[axis][0]))
    return axis, *runs[axis]


def _lines(tiling: Tiling, axis: int) -> int:
    return tiling.span(tiling.sides, tiling.index_of(axis) + 1)


def _cycles(operation: RankFilter, axis: int, outline: int, tiling: Tiling) -> float:
    size, lines, span = operation.work.itemsize, _lines(tiling, axis), tiling.span(tiling.sides)
    sorting = ceil_div(8 * size, DIGIT_BITS) * (14 * tiling.size + (4 << DIGIT_BITS)) + 4 * tiling.size
    windows = span * lines / tiling.steps[tiling.index_of(axis)]
    searching = 70 + tiling.size / operation.footprint.area / 8  # the sparser the set, the further the cursor goes
    sliding = lines * (4 * operation.footprint.area + tiling.size / 64) + windows * (8 * outline + searching)
    return tiling.cycles(sorting + sliding, 1, 2 * (size + _INDEX_BYTES))


def _tiling(operation: RankFilter, axis: int, outline: int) -> tuple[Tiling, float]:
    whole = Tiling.whole(operation.x, operation.y, [operation.footprint], operation.work)
    return whole.cheapest(partial(_cycles, operation, axis, outline))


def choose(operation: RankFilter, options: Options) -> list[Offer]:
    axis, leaving, _ = _outline(operation.footprint)
    tiling, cycles = _tiling(operation, axis, len(leaving))
    return [tiling.offer(select_by_ordinals, cycles)]


def bind(builder: Builder, operation: RankFilter, offer: Offer) -> None:
    axis, leaving, entering = _outline(operation.footprint)
    tiling, cycles = _tiling(operation, axis, len(leaving))
    permutation = Scratch(ceil_div(tiling.size * _INDEX_BYTES, 8))
    job = Ordinals(
        **vars(tiling.job(operation.fill, tiling.size)),
        results=Scratch(tiling.size),
        size=tiling.size,
        key_bits=8 * operation.work.itemsize,
        first_order=permutation,
        second_order=permutation,
        counts=Scratch(1 << DIGIT_BITS),
        members=Scratch(ceil_div(tiling.size, 64)),
        rank=operation.rank,
        ranks=np.frombuffer(operation.ranks, np.int64) if operation.ranks else None,
        cells=tiling.offsets(operation.footprint.positions()),
        area=operation.footprint.area,
        entering=tiling.offsets(entering),
        leaving=tiling.offsets(leaving),
        outline=len(leaving),
        step=tiling.steps[tiling.index_of(axis)],
        lines=_lines(tiling, axis),
        span=tiling.span(tiling.sides),
    )
    builder.task(select_by_ordinals, job, tiling.items, cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    return tile_variants(select_by_ordinals, Element.of(work_type(dtype)), dtype)
