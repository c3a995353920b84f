"""The cost model. A kernel's cost counts what it does, and these functions turn the counts into cycles of one core.

Kernels are ranked without the thread count, so that results do not depend on it. It only sizes the work items.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

from .._codegen.cpu import LINE_BYTES, vector_path
from .._codegen.types import Element
from .._operations.geometry import ceil_div, round_up
from .machine import caches, rates

SCRATCH_LIMIT_BYTES = 32 << 20
MODEL_WORKERS = 2  # for ranking the algorithms
# Costs count a product of int32 as one of floats. A kernel that avoids such products divides its cost by this.
INT32_SLOWNESS = 2
WAY_BYTES = 4096  # addresses so far apart fall in one set of the nearest cache
PAGE_BYTES = 4096  # the hardware's prefetchers stop at the end of one
_FRESH_BYTES_PER_CYCLE = 1.5  # from the operating system
_ITEMS_PER_WORKER = 8
_LEAST_ITEM_CYCLES, _MOST_ITEM_CYCLES = 4000, 10_000_000  # Ctrl-C waits for an item to end


def operations(count: float) -> float:
    return count * rates().operation


def streaming(size: float, footprint: float) -> float:
    """Reading `size` bytes from a working set of `footprint` bytes."""
    if footprint <= caches().l2 // 2:
        return 0
    # Hits fall faster than the share that fits, since a long stream evicts the lines that it will need next.
    missed = max(0, 1 - (caches().shared / footprint) ** 2)
    return size * ((1 - missed) * rates().shared_byte + missed * rates().memory_byte)


def fetching(size: float) -> float:
    """What reading `size` bytes costs more if they come from memory, and not from the shared cache."""
    return size * (rates().memory_byte - rates().shared_byte)


def pays_to_prefetch(footprint: float) -> bool:
    """For a kernel that does little but read, it takes arrays that strain the shared cache."""
    return footprint > caches().shared // 2


def cache_sets(pitch_bytes: int) -> int:
    """How many sets of the nearest cache hold addresses so far apart."""
    return WAY_BYTES // max(math.gcd(WAY_BYTES, pitch_bytes), LINE_BYTES)


def fresh_pages(size: float) -> float:
    """Temporaries beyond the scratch that a thread keeps come from the operating system in every call."""
    return size / _FRESH_BYTES_PER_CYCLE if size > SCRATCH_LIMIT_BYTES else 0


def overlapped(arithmetic: float, memory: float, unhidden: float = 0.4) -> float:
    """Prefetching hides most of the smaller of the two."""
    return max(arithmetic, memory) + unhidden * min(arithmetic, memory)


def makespan(cycles: float, items: int, workers: int) -> float:
    """Of work in equal items."""
    return cycles / max(items, 1) * ceil_div(items, workers)


class Units(NamedTuple):
    """Items in equal runs that share a preparation, such as the panels that multiply one gathered band."""

    number: int
    items: int  # in each
    fill: float  # how many whole ones the work amounts to

    def makespan(self, preparing: float, rest: float, workers: int) -> float:
        """Given the cycles of all of them. A worker prepares every unit that it has an item of."""
        if not self.number:
            return 0
        share = ceil_div(self.number * self.items, workers)
        is_aligned = share % self.items == 0 or self.items % share == 0
        prepared = ceil_div(share, self.items) + (not is_aligned) / 2
        return (preparing * prepared + rest * share / self.items) / (self.fill if share <= self.items else self.number)


def counts_that_divide(counts: Iterable[int], items_each: int, workers: int) -> set[int]:
    """Numbers of parts near the given ones, whose items share out evenly."""
    step = workers // math.gcd(workers, items_each)
    return {round_up(count, step) for count in counts} | {max(1, workers // items_each), ceil_div(workers, items_each)}


def share_of_item(cycles: float, workers: int) -> float:
    """For work that can be cut anywhere. Each worker gets several items, so that none is waited for long."""
    return 1 / max(min(_ITEMS_PER_WORKER * workers, cycles / _LEAST_ITEM_CYCLES), cycles / _MOST_ITEM_CYCLES, 1)


def product(rows: int, vectors: int, k: int, block_ends: int = 1) -> float:
    """One call of `multiply`, whose sums leave the registers so many times.

    A thin tile waits on its loads and on its few chains of sums.
    """
    tiles = ceil_div(rows, vector_path().rows_of_tile(vectors))
    height = rows / tiles
    step = max(height * vectors, 1.1 * (height + vectors) + 0.5, 5)
    return (
        tiles * (rates().product * (k * step + 2 * block_ends * height * vectors) + rates().tile * block_ends)
        + rates().call
    )


def runs(count: float, length: int, element: Element, copies: float = 1) -> float:
    """Copying `count` runs of `length` elements, where each vector takes as long as so many plain copies."""
    masking = rates().masked_store * (length % element.lanes > 0)
    return count * (rates().copy * copies * ceil_div(length, element.lanes) + rates().run / 4 + masking)


def strided_runs(count: float, length: int, step: int, element: Element) -> float:
    return runs(count, length, element, step) if step <= 2 else count * (1.5 * length + rates().run)


def transposes(count: float, rows: int, columns: int, element: Element) -> float:
    side = element.block
    return count * (rates().transpose * ceil_div(rows, side) * ceil_div(columns, side) * side + rates().run)


def numpy_copy(elements: int) -> float:
    """A step that reorders them, while the other workers wait."""
    return MODEL_WORKERS * (15_000 + 6 * elements)


def beyond_scratch(size: int) -> str | None:
    if size <= SCRATCH_LIMIT_BYTES:
        return None
    return f"needs a window that fits in {SCRATCH_LIMIT_BYTES >> 20} MiB of scratch, got {size >> 20} MiB"
