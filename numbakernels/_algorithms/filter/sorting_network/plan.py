"""Plans the sorting network. Lanes run along a tile's rows, and windows in adjacent rows share one network."""

import itertools
import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.dtypes import work_type
from ...._operations.filters import RankFilter
from ...._operations.geometry import ceil_div, round_up
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import representative
from ... import cost
from ...offer import Offer
from ..tiling import Tiling, tile_variants
from .comparators import LEAST_WINDOWS, Network, median_network, selection_network
from .kernel import SLOT_VECTORS, Selection, select_by_network

_MOST_CELLS = 1024  # a larger network takes a second to build
_KNOWN_SIDES = 3, 5


def declines(operation: RankFilter, options: Options) -> str | None:
    area = operation.footprint.area
    return f"needs a window of at most {_MOST_CELLS} cells, got {area}" if area > _MOST_CELLS else None


class _Rows:
    """How the network goes over a tile."""

    def __init__(self, operation: RankFilter, tiling: Tiling) -> None:
        self.span, self.width = tiling.span(tiling.sides), SLOT_VECTORS * tiling.element.lanes
        across = max(range(len(tiling.axes) - 1), key=lambda i: (tiling.axes[i].halo, i))
        axis, self.step, self.length = tiling.axes[across], tiling.steps[across], tiling.span(tiling.sides, across + 1)
        self.axis = max(axis.number, 0)
        self.windows = min(max(LEAST_WINDOWS, 1 << (axis.halo // 2).bit_length()), representative(axis.out))
        if not axis.halo or representative(self.length) < self.width // 2:  # nothing to share, or too few lanes for it
            self.windows, self.step, self.length = 1, self.width, self.width
        area = operation.footprint.area
        new_cells = area / self.windows + area / (axis.halo + 1) * (self.windows > 1) * 1.5
        self.comparators = 0.2 * new_cells * math.log2(area) ** 2  # for each window, about
        self.comparators *= 2 if operation.ranks else 1

    @property
    def reach(self) -> int:
        """The elements that are written, which exceed the results because slots and groups of windows are whole."""
        return round_up(self.span, self.windows * self.step) - self.step + round_up(self.length, self.width)


def _cycles(operation: RankFilter, tiling: Tiling) -> float:
    rows = _Rows(operation, tiling)
    slots = round_up(ceil_div(rows.span, rows.step), rows.windows) * ceil_div(rows.length, rows.width)
    per_comparator = 6 if operation.footprint.area < 100 else 8  # beyond the nearest cache
    arithmetic = cost.operations(slots * SLOT_VECTORS * rows.comparators * per_comparator)
    return tiling.cycles(arithmetic, 1, 2 * operation.work.itemsize)


def _tiling(operation: RankFilter) -> tuple[Tiling, float]:
    whole = Tiling.whole(operation.x, operation.y, [operation.footprint], operation.work)
    return whole.cheapest(partial(_cycles, operation))


def choose(operation: RankFilter, options: Options) -> list[Offer]:
    tiling, cycles = _tiling(operation)
    return [tiling.offer(select_by_network, cycles)]


def _known_side(network: Network, omits_nan: bool) -> int:
    """The side of the square whose median has this very network, or 0 if none that is compiled has."""
    for side in _KNOWN_SIDES:
        if len(network.cells) != side * (side + LEAST_WINDOWS - 1):
            continue
        known = median_network(side, omits_nan)
        if np.array_equal(network.comparators, known.comparators) and np.array_equal(network.results, known.results):
            return side
    return 0


def bind(builder: Builder, operation: RankFilter, offer: Offer) -> None:
    tiling, cycles = _tiling(operation)
    rows = _Rows(operation, tiling)
    footprint, omits_nan, least_counts = operation.footprint, bool(operation.ranks), None
    if operation.ranks:
        least_counts = np.searchsorted(np.frombuffer(operation.ranks, np.int64), range(operation.rank + 1)).clip(1)
    network = selection_network(footprint, operation.rank, rows.axis, rows.windows, omits_nan)
    job = Selection(
        **vars(tiling.job(operation.fill, tiling.size + rows.reach - rows.span)),
        results=Scratch(rows.reach),
        slots=Scratch(network.slots * rows.width),
        cells=tiling.offsets(network.cells),
        cell_count=len(network.cells),
        comparators=network.comparators * rows.width,
        comparator_count=len(network.comparators),
        result_slots=network.results * rows.width,
        windows=rows.windows,
        step=rows.step,
        length=rows.length,
        span=rows.span,
        window_cells=tiling.offsets(footprint.positions()) if omits_nan else None,
        area=footprint.area,
        least_counts=least_counts,
        ranks=len(network.results) // rows.windows,
        omits_nan=omits_nan,
        known_side=_known_side(network, omits_nan),
    )
    builder.task(select_by_network, job, tiling.items, cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    for side, omits_nan in itertools.product((0, *_KNOWN_SIDES), {False, dtype.kind == "f"}):
        yield from tile_variants(
            select_by_network, Element.of(work_type(dtype)), dtype, omits_nan=omits_nan, known_side=side
        )
