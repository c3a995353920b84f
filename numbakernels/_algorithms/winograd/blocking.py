"""Chooses how many Winograd tiles form a *block*, which is multiplied at once, and how the workers share the work."""

import enum
import math
from typing import NamedTuple

from ..._codegen.cpu import vector_path
from ..._microkernels.matrix import BLOCKS_PER_CARRY, Panels
from ..._operations.convolution import Convolution
from ..._operations.geometry import Span, ceil_div, round_up
from ..._runtime.sizes import representative, smaller
from .. import cost
from ..gemm.packing.plan import packing_cycles
from ..machine import caches, rates
from .rules import SLAB, Pair, k_block, points_of, summed_channels

_UNHIDDEN_TRAFFIC = 0.3  # the weights are one long stream, so prefetching hides most of it
_SPILL_TRIPS = 2  # a block that does not fit the L2 cache is written out and read back
_STAGED_SPILLS = 0.3  # the share of a block that spills when its stages are tasks of their own
_ITEM_CYCLES = 400
_ROUND_TILES = 4096  # for each worker, which makes the wait at a round's end negligible


def slab_of(conv: Convolution) -> int:
    return min(round_up(SLAB, conv.element.lanes), round_up(conv.group_in, conv.element.lanes))


def run_of(conv: Convolution, tile: Pair, chunk: int) -> int:
    """The number of tiles that are gathered together, so that their strip fits the L1 cache."""
    rows, columns = points_of(conv, tile)
    width = caches().l1 // (rows * chunk * conv.work.itemsize)
    return max(1, (min(width, 64) - columns) // tile[1] + 1)


def run_and_chunk(conv: Convolution, tile: Pair) -> Pair:
    """The tiles and the channels that are gathered together. Planes are transposed a vector of channels at a time."""
    chunk = conv.element.lanes if conv.geometry.planar else slab_of(conv)
    return run_of(conv, tile, chunk), chunk


def _transform_cycles(conv: Convolution, tile: Pair, panels: Panels, block: int) -> tuple[float, float]:
    """The cycles of the input's transform and of the output's, for one tile of one group."""
    geometry, element, (rows, columns) = conv.geometry, conv.element, points_of(conv, tile)
    inputs = geometry.depth.kernel * ceil_div(conv.group_in, element.lanes)
    outputs = panels.number * (panels.width // element.lanes)
    per_vector = rates().transform * (rows * columns * (5 + (rows > 1) * rows / 4 + (columns > 1) * columns / 4))
    if geometry.planar:
        across = min(ceil_div(geometry.width.out, tile[1]), run_and_chunk(conv, tile)[0], block)
        gathering = cost.transposes(rows * inputs, element.lanes, (across - 1) * tile[1] + columns, element) / across
        scattering = cost.transposes(tile[0] * outputs, element.lanes, across * tile[1], element) / across
    else:
        has_spare_lanes = bool(conv.group_in % element.lanes)
        gathered = tile[0] * tile[1] * (1 + has_spare_lanes)  # borders, or every tile
        gathering = rates().copy * inputs * gathered / 2 + 4 * gathered
        scattering = rates().copy * outputs * tile[0] * tile[1]
        gathering += rates().masked_store * (geometry.depth.kernel * rows * tile[1] * has_spare_lanes)
        scattering += rates().masked_store * (tile[0] * tile[1] * bool(conv.group_out % element.lanes))
    guarding = rates().transform * rows * columns * (inputs + 4 * geometry.depth.kernel) + rates().call
    writing = outputs * 0.7 * per_vector + scattering + rates().call * panels.number
    return inputs * per_vector + gathering + guarding + rates().call, writing


class Schedule(enum.Enum):
    """The ways to arrange the work in tasks. They all give the same bits."""

    FUSED = "one task, on weights that are transformed beforehand"
    STAGED = "on those too, a task for each transform and one for the products"
    LATE = "one task, which transforms the weights as it needs them"


class Blocking(NamedTuple):
    """A layer's block size and schedule, with their costs. A *unit* is one group of channels of one block."""

    conv: Convolution
    tile: Pair
    panels: Panels
    tiles: int
    block: int
    schedule: Schedule = Schedule.FUSED

    @property
    def points(self) -> int:
        return math.prod(points_of(self.conv, self.tile))

    @property
    def units(self) -> int:
        return ceil_div(self.tiles, self.block) * self.conv.groups

    @property
    def k_block(self) -> int:
        return k_block(self.conv, self.tile)

    @property
    def weight_bytes(self) -> int:
        conv, panels = self.conv, self.panels
        return conv.groups * panels.number * self.points * summed_channels(conv) * panels.width * conv.work.itemsize

    @property
    def staged_bytes(self) -> int:
        channels = summed_channels(self.conv) + self.panels.number * self.panels.width
        return self.units * self.points * self.block * channels * self.conv.work.itemsize

    def rounds(self, workers: int) -> list[Span]:
        """Splits the tiles into rounds of nearly equal numbers of whole blocks. The first round is the longest."""
        count = ceil_div(representative(self.tiles), workers * _ROUND_TILES)
        if count <= 1:
            return [Span(0, self.tiles)]
        most = self.block * ceil_div(ceil_div(self.tiles, self.block), count)
        return [Span(i * most, smaller(most, self.tiles - i * most)) for i in range(count) if i * most < self.tiles]

    def _weight_cycles(self) -> float:
        """The cycles of transforming the weights once."""
        conv = self.conv
        stored_rows = 0 if self.schedule is Schedule.LATE else self.points * summed_channels(conv)
        vectors = self.weight_bytes / conv.work.itemsize / conv.element.lanes
        return 0 if conv.prepacked else packing_cycles(conv, self.panels, stored_rows) + 4 * rates().transform * vectors

    def _weight_traffic(self, blocks: int, held: int) -> float:
        """Each block reads all the weights. Workers do so side by side, so only one of them waits for memory."""
        leading, footprint = ceil_div(blocks, cost.MODEL_WORKERS), self.weight_bytes + held
        if footprint <= caches().l2:
            return 0
        following = cost.streaming((blocks - leading) * self.weight_bytes, min(footprint, caches().shared))
        return cost.streaming(leading * self.weight_bytes, footprint) + following

    def _product_cycles(self) -> float:
        conv, panels, block, k = self.conv, self.panels, self.block, summed_channels(self.conv)
        products, blocks = self.tiles / block * conv.groups * panels.number, ceil_div(self.tiles, block)
        block_ends = 2 * ceil_div(k, self.k_block)  # the guard's samples count as such
        arithmetic = products * self.points * cost.product(block, panels.width // conv.element.lanes, k, block_ends)
        held = self.points * block * (k + panels.width) * conv.work.itemsize
        spilled, footprint = max(0, 1 - 0.7 * caches().l2 / held), held
        if self.schedule is Schedule.STAGED:
            spilled, footprint = _STAGED_SPILLS, self.staged_bytes + self.weight_bytes
        spills = _SPILL_TRIPS * spilled * cost.streaming(products * held * (1 + 1 / panels.number), footprint)
        if self.schedule is Schedule.LATE:
            return 1.1 * arithmetic + spills + blocks * self._weight_cycles()  # its sums are resumed from the L2 cache
        return cost.overlapped(arithmetic, self._weight_traffic(blocks, held), _UNHIDDEN_TRAFFIC) + spills

    def step_cycles(self) -> tuple[float, float, float]:
        """The cycles of transforming the inputs, of multiplying, and of transforming back."""
        inputs, outputs = _transform_cycles(self.conv, self.tile, self.panels, self.block)
        return self.tiles * self.conv.groups * inputs, self._product_cycles(), self.tiles * self.conv.groups * outputs

    def _packing_cycles(self) -> float:
        """The workers transform the weights, and then fetch them from each other's caches."""
        return self._weight_cycles() + cost.streaming(2 * self.weight_bytes, self.weight_bytes)

    def makespan(self, workers: int) -> float:
        inputs, multiplying, outputs = self.step_cycles()
        packs_first = self.schedule is not Schedule.LATE and not self.conv.prepacked
        packing = self._packing_cycles() / workers + rates().task if packs_first else 0
        if self.schedule is not Schedule.STAGED:
            units = cost.Units(self.units, self.panels.number, self.tiles * self.conv.groups / self.block)
            return packing + units.makespan(inputs, multiplying + outputs, workers)
        items = self.units * self.panels.number * self.points
        products = cost.makespan(multiplying + _ITEM_CYCLES * items, items, workers)
        return packing + (inputs + outputs) / workers + products + rates().task


def _schedules(conv: Convolution, tile: Pair, workers: int) -> list[Schedule]:
    schedules = [Schedule.FUSED]
    if workers > 2:
        schedules.append(Schedule.STAGED)
    # A late product takes one block of K at a time from the caller's weights, and has no carry.
    is_shallow = conv.geometry.depth.kernel == 1 and conv.group_in <= BLOCKS_PER_CARRY * k_block(conv, tile)
    if is_shallow and not conv.prepacked:
        schedules.append(Schedule.LATE)
    return schedules


def best_blocking(conv: Convolution, tile: Pair, panels: Panels, workers: int) -> Blocking:
    whole, step = Blocking(conv, tile, panels, conv.geometry.bands(*tile), 1), vector_path().tile_rows
    tiles, per_tile = max(whole.tiles, 1), whole.points * (summed_channels(conv) + panels.width) * conv.work.itemsize
    affordable = max(1, cost.SCRATCH_LIMIT_BYTES // 2 // per_tile)
    counts = {ceil_div(tiles, step * n) for n in (2, 3, 4, 5, 9, 11)}
    counts |= cost.counts_that_divide(counts, conv.groups * panels.number, workers)
    wanted = {round_up(ceil_div(tiles, count), multiple) for count in counts for multiple in (1, step)}
    sizes = sorted({min(size, tiles, affordable) for size in wanted})
    offers = [whole._replace(block=size, schedule=each) for each in _schedules(conv, tile, workers) for size in sizes]
    limit = cost.SCRATCH_LIMIT_BYTES
    fitting = [offer for offer in offers if offer.schedule is not Schedule.STAGED or offer.staged_bytes <= limit]
    return min(fitting, key=lambda blocking: blocking.makespan(workers))
