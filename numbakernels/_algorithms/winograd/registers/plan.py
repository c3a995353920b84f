"""Plans Winograd on weights that are transformed in registers: when it applies, its blocks, and their costs."""

from collections.abc import Iterator

import numpy as np

from ...._codegen.cpu import vector_path
from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._microkernels.matrix import BLOCKS_PER_CARRY, Multipliers, Panels
from ...._operations.convolution import Convolution
from ...._operations.dtypes import work_type
from ...._operations.geometry import ceil_div, round_up
from ...._operations.options import Options
from ...._runtime.program import Builder
from ...._runtime.sizes import representative
from ...._runtime.view import View
from ... import cost
from ...gemm.packing.plan import packed_weights, packing_cycles
from ...machine import caches, rates
from ...offer import Offer
from .. import rules
from ..blocking import Blocking
from ..job import Winograd
from ..matrices import factored_weight
from ..plan import Packed, add_rounds
from ..rules import SLAB
from .kernel import (
    KERNEL_SIDE,
    POINT_SIDE,
    REGISTER_TILES,
    TAPS,
    TILE_SIDE,
    InRegisters,
    LargestWeights,
    find_largest_weights,
    winograd_in_registers,
)

_TILE = TILE_SIDE, TILE_SIDE
_INPUTS_SHARE_OF_L2 = 0.6  # the rest is for the weights that stream past
_OPERATIONS = 40  # in a step of the register tile: its multiply-adds, and the transform


class _Blocking(Blocking):
    """Its items are those of the fused schedule, but its weights are only packed beforehand."""

    @property
    def k_block(self) -> int:
        return SLAB

    @property
    def weight_bytes(self) -> int:
        return self.conv.groups * self.panels.number * self.panels.width * self.conv.k * self.conv.work.itemsize

    def _packing_cycles(self) -> float:
        return packing_cycles(self.conv, self.panels, self.conv.k)

    def _product_cycles(self) -> float:
        conv, blocks = self.conv, ceil_div(self.tiles, self.block)
        passes = ceil_div(self.tiles, REGISTER_TILES) * POINT_SIDE * conv.groups * self.panels.number
        pauses = (POINT_SIDE + 1) * ceil_div(conv.group_in, SLAB)
        arithmetic = passes * (rates().product * _OPERATIONS * conv.group_in + rates().tile * pauses)
        traffic = cost.streaming(blocks * self.weight_bytes, self.weight_bytes)
        # Other kernels' costs leave out the fetching of cold weights, since their longer arithmetic hides it.
        if conv.is_cold:
            return cost.overlapped(arithmetic, traffic + cost.fetching(self.weight_bytes))
        return cost.overlapped(arithmetic, traffic, unhidden=0.15)  # the kernel prefetches its one stream


def _has_the_registers() -> bool:
    return vector_path().tile_rows * vector_path().tile_vectors >= POINT_SIDE * REGISTER_TILES


def declines(conv: Convolution, options: Options) -> str | None:
    if fault := rules.declines(conv, options):
        return fault
    is_square = rules.kernel_of(conv) == (KERNEL_SIDE, KERNEL_SIDE) and conv.geometry.depth.kernel == 1
    is_deep = SLAB <= conv.group_in <= BLOCKS_PER_CARRY * SLAB  # the slabs' sums are added without a carry
    if is_square and is_deep and _TILE in rules.tiles_for(conv, options) and _has_the_registers():
        return None
    return "needs a deep 3x3 layer, a 4x4 tile and 32 vector registers"


def _best_blocking(conv: Convolution, workers: int) -> _Blocking:
    """Every panel reads the block's transformed inputs, so those must stay in the second cache."""
    lanes, tiles = conv.element.lanes, conv.geometry.bands(*_TILE)
    panels = Panels(conv.groups, conv.group_out, ceil_div(conv.group_out, lanes), lanes)
    affordable = int(_INPUTS_SHARE_OF_L2 * caches().l2) // (
        POINT_SIDE * POINT_SIDE * conv.group_in * conv.work.itemsize
    )
    most = max(REGISTER_TILES, min(affordable, round_up(tiles, REGISTER_TILES)))
    offers = [_Blocking(conv, _TILE, panels, tiles, size) for size in range(REGISTER_TILES, most + 1, REGISTER_TILES)]
    return min(offers, key=lambda blocking: blocking.makespan(workers))


def choose(conv: Convolution, options: Options) -> list[Offer]:
    cycles = cost.MODEL_WORKERS * _best_blocking(conv, cost.MODEL_WORKERS).makespan(cost.MODEL_WORKERS)
    return [Offer(winograd_in_registers, cycles, None, _TILE)]


def _largest_weights(builder: Builder, blocking: Blocking, weights: View) -> View:
    conv, panels = blocking.conv, blocking.conv.groups * blocking.panels.number

    def find(maker: Builder, largest: View) -> None:
        job = LargestWeights(element=conv.element, weights=weights, largest=largest, channels=conv.group_in)
        maker.task(find_largest_weights, job, panels, cost.operations(2 * TAPS * panels * conv.group_in))

    return builder.from_weights(("largest", weights), (panels, conv.group_in), conv.work, find)


def _add_task(builder: Builder, blocking: Blocking, usual: Winograd) -> None:
    scales = factored_weight(TILE_SIDE, KERNEL_SIDE)[0]
    job = InRegisters(
        **vars(usual),
        scales=np.outer(scales, scales).astype(blocking.conv.work).ravel(),
        sampling_order=usual.peak_steps.reshape(POINT_SIDE, POINT_SIDE).argsort().ravel(),
    )
    job.multiply_vectors = Multipliers(None, None, None, None)  # so that the usual product is not compiled
    items = blocking.units * blocking.panels.number
    builder.task(winograd_in_registers, job, items, sum(representative(blocking).step_cycles()))


def bind(builder: Builder, conv: Convolution, offer: Offer) -> None:
    blocking = _best_blocking(representative(conv), builder.workers)._replace(
        conv=conv, tiles=conv.geometry.bands(*_TILE)
    )
    weights = packed_weights(builder, conv, blocking.panels)
    add_rounds(builder, blocking, conv, Packed(weights, _largest_weights(builder, blocking, weights)), _add_task)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    if dtype.kind == "f" and _has_the_registers():
        yield from (
            Variant.of(task, Element.of(work_type(dtype))) for task in (winograd_in_registers, find_largest_weights)
        )
