"""Cuts a filter's result into tiles, and makes the job that every filter's own job extends."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._microkernels.tiles import TileAxis, Tiles
from ..._operations.filters import Footprint
from ..._operations.geometry import CONSTANT, ceil_div, fitted, round_up, skewed
from ..._runtime.program import Scratch, Watch
from ..._runtime.sizes import representative
from ..._runtime.tables import table
from ..._runtime.view import View
from .. import cost
from ..machine import caches, rates
from ..offer import Offer
from ..window import converter_for

_SHORT_AXIS = 16
_MOST_CHANNELS = 64
_JUMP_BYTES = 1024  # going on elsewhere in memory costs as much as reading so many
_SMALL_STRIP_BYTES = 512 << 10
_SMALL_STRIP_SHARE = 1 / 16  # of the result. Two workers with two strips each then add a quarter to it.
_LARGE_STRIP_HANDICAP = 1.3
_LEAST_SHIFT_BYTES = 320  # five cache lines a row, so a window of 13 rows spreads over all 64 sets
_ITEM_CYCLES, _ROW_CYCLES = 1500, 30


class ArrayAxis(NamedTuple):
    """One axis of the arrays, or several that no window spans. Strides count bytes."""

    number: int = -1
    size: int = 1
    out: int = 1
    halo: int = 0
    before: int = 0
    mode: int = CONSTANT
    source_stride: int = 0
    result_stride: int = 0

    @property
    def is_filtered(self) -> bool:
        return self.halo > 0 or self.before != 0 or self.size != self.out

    def encloses(self, inner: "ArrayAxis") -> bool:
        """Whether the cells of both axes are evenly spaced together."""
        strides = inner.size * inner.source_stride, inner.size * inner.result_stride
        return not inner.is_filtered and (self.source_stride, self.result_stride) == strides


def has_short_rows(shape: Sequence[int]) -> bool:
    """Whether vectors would do better along another axis than the last."""
    return shape[-1] <= _SHORT_AXIS and max(shape) > 2 * shape[-1]


def _array_axes(x: View, y: View, footprints: Sequence[Footprint]) -> list[ArrayAxis]:
    """The axes in the result's memory order. Unfiltered neighbours are merged where the strides allow it."""
    axes: list[ArrayAxis] = []
    for number in sorted(range(y.ndim), key=lambda number: -abs(y.strides[number])):
        shape, before, mode, _ = max(footprints, key=lambda footprint: footprint.shape[number])
        sizes, strides = (x.shape[number], y.shape[number]), (x.strides[number], y.strides[number])
        axis = ArrayAxis(number, *sizes, shape[number] - 1, before[number], mode, *strides)
        if axes and not axes[-1].is_filtered and axes[-1].encloses(axis):
            size = axes.pop().size * axis.size
            axis = axis._replace(size=size, out=size)
        if axis.is_filtered or axis.size > 1:
            axes.append(axis)
    return axes


def _pitch(row: int, element: Element) -> int:
    """Rows that lie nearly a whole number of pages apart would evict each other from the nearest cache."""
    pitch, itemsize = skewed(row, element.lanes), element.work.itemsize
    if pitch * itemsize < _LEAST_SHIFT_BYTES:  # such rows are neighbours, not pages apart
        return pitch
    while abs(math.remainder(pitch * itemsize, cost.WAY_BYTES)) < _LEAST_SHIFT_BYTES:
        pitch += 2 * element.lanes  # the number of vectors stays odd
    return pitch


class Tiling:
    """The shape of a tile, and of its strip."""

    def __init__(
        self, x: View, y: View, axes: list[ArrayAxis], channels: int, work: np.dtype, sides: list[int]
    ) -> None:
        self.x, self.y, self.axes, self.channels, self.sides = x, y, axes, channels, sides
        self.element = Element.of(work)
        self.extents = [side + axis.halo for side, axis in zip(sides, axes, strict=True)]
        row = representative(self.extents[-1]) * channels
        self.is_aligned = row >= 2 * self.element.lanes  # shorter rows share vectors
        self.pitch = _pitch(row, self.element) if self.is_aligned else row
        self.steps = [self.pitch * math.prod(self.extents[i + 1 : -1]) for i in range(len(axes) - 1)] + [channels]
        self.size = self.steps[0] * self.extents[0]
        self.counts = [ceil_div(axis.out, side) for side, axis in zip(sides, axes, strict=True)]
        self.items = math.prod(self.counts)

    @classmethod
    def whole(cls, x: View, y: View, footprints: Sequence[Footprint], work: np.dtype) -> "Tiling":
        """The whole result as one tile, with rows as long as they can be."""
        axes, channels = _array_axes(x, y, footprints), 1
        if len(axes) > 1:
            inner, lengths = axes[-1], representative([axis.out for axis in axes])
            if representative(inner.size) < _MOST_CHANNELS and axes[-2].encloses(inner):
                channels = int(axes.pop().size)
            elif has_short_rows(lengths):
                long = [i for i, length in enumerate(lengths) if length >= min(max(lengths), 8 * _SHORT_AXIS)][-1]
                axes.append(axes.pop(long))
        axes = [ArrayAxis()] * (2 - len(axes)) + axes
        return cls(x, y, axes, channels, work, [axis.out for axis in axes])

    @classmethod
    def down_the_rows(cls, x: View, y: View, line: Footprint, work: np.dtype) -> "Tiling":
        """The whole result as one tile, in which the 1-D window runs down the columns."""
        axes = _array_axes(x, y, [line])
        others = [axis for axis in axes if not axis.is_filtered] or [ArrayAxis()]
        columns = max(reversed(range(len(others))), key=lambda i: min(representative(others[i].out), _SHORT_AXIS))
        last_two = [next(axis for axis in axes if axis.is_filtered), others.pop(columns)]
        return cls(x, y, others + last_two, 1, work, [axis.out for axis in others + last_two])

    def cheapest(self, cycles: Callable[["Tiling"], float], keeps_lines_whole: bool = False) -> tuple["Tiling", float]:
        """The best of ever smaller tiles, and its cycles. It is chosen for the representative, and then fitted.

        With whole lines along the filtered axes, a tile may replace its input.
        """
        x, y, axes, sides = representative((self.x, self.y, self.axes, self.sides))
        best = tiling = Tiling(x, y, axes, self.channels, self.element.work, sides)
        least = cycles(best)
        cuttable = [i for i, axis in enumerate(self.axes) if not (keeps_lines_whole and axis.is_filtered)]
        while tiling.size * self.element.work.itemsize > caches().l1 // 2 or least > 200 * _ITEM_CYCLES * tiling.items:
            halves = {i: side for i in cuttable if (side := tiling._halved(i)) < tiling.sides[i]}
            if not halves:
                break
            cut = min(halves, key=tiling._loss_by_halving)
            sides = [*tiling.sides[:cut], halves[cut], *tiling.sides[cut + 1 :]]
            tiling = Tiling(x, y, axes, self.channels, self.element.work, sides)
            estimate = cycles(tiling)
            if estimate * tiling._handicap() < least * best._handicap():
                best, least = tiling, estimate
        multiples = [1] * (len(self.axes) - 1) + [self.element.lanes]
        sides = list(map(fitted, self.sides, best.sides, multiples))
        return Tiling(self.x, self.y, self.axes, self.channels, self.element.work, sides), least

    def _handicap(self) -> float:
        """A factor on the cost, so that a strip which is large beside the result wins only if it is clearly faster."""
        small = max(_SMALL_STRIP_BYTES, _SMALL_STRIP_SHARE * self.y.size * self.y.dtype.itemsize)
        return 1 if self.size * self.element.work.itemsize <= small else _LARGE_STRIP_HANDICAP

    def _halved(self, i: int) -> int:
        side = ceil_div(self.axes[i].out, 2 * self.counts[i])
        return round_up(side, self.element.lanes) if i == len(self.axes) - 1 else side

    def _loss_by_halving(self, i: int) -> float:
        axis = self.axes[i]
        overhead = axis.halo + _JUMP_BYTES / max(abs(axis.result_stride), 1)
        if i == len(self.axes) - 1:
            overhead += 4 * self.element.lanes / self.channels
        return overhead / (self.sides[i] + overhead)

    def cycles(self, per_item: float, visits: float, bytes_per_cell: int) -> float:
        """The cycles of all items, given the arithmetic of one and the number of times that it goes over its strip."""
        size, vectors = self.size * bytes_per_cell, self.size / self.element.lanes
        per_visit = 0 if size <= caches().l1 else rates().l2_vector if size <= caches().l2 // 2 else cost.operations(12)
        step = abs(self.axes[-1].source_stride) // self.channels
        carrying = vectors * 2 * rates().copy if step == self.x.dtype.itemsize else cost.operations(3 * self.size)
        overhead = _ITEM_CYCLES + _ROW_CYCLES * (visits + 2) * self.size / self.pitch
        each = per_item + carrying + vectors * (visits + 2) * per_visit + overhead
        # Few items leave the cores of a larger machine idle, and the last one is waited for.
        return each * (self.items + min(1, each * self.items / (100 * _ITEM_CYCLES))) * (1 + size / (4 << 20))

    def offer(self, kernel: Callable[..., None], cycles: float) -> Offer:
        return Offer(kernel, cycles, None, tuple(self.sides))

    def index_of(self, number: int) -> int:
        """Where a filtered axis of the arrays lies among the tile's."""
        return next(i for i, axis in enumerate(self.axes) if axis.number == number)

    def offsets(self, positions: np.ndarray) -> np.ndarray:
        """The offsets in the strip of `positions`, each row of which has a coordinate for every axis of the arrays."""
        steps = {axis.number: step for axis, step in zip(self.axes, self.steps, strict=True)}
        return sum((column * steps.get(number, 0) for number, column in enumerate(positions.T)), positions[:, 0] * 0)

    def reach(self, footprint: Footprint) -> int:
        """The distance in the strip from the first cell of the footprint's box to the last."""
        return sum(self.steps[self.index_of(number)] * (footprint.shape[number] - 1) for number in footprint.spanned)

    def span(self, extents: Sequence[int], first_axis: int = 0) -> int:
        """The elements from the start of the strip to the end of a box there."""
        return self.channels + sum((n - 1) * step for n, step in [*zip(extents, self.steps, strict=True)][first_axis:])

    def job(self, fill: float, strip_elements: int) -> Tiles:
        axes = [
            TileAxis(
                *(axis.size, axis.out, axis.before, axis.mode),
                *(self.sides[i], self.extents[i], self.steps[i], math.prod(self.counts[i + 1 :])),
                *(axis.source_stride, axis.result_stride),
            )
            for i, axis in enumerate(self.axes)
        ]
        return Tiles(
            element=self.element,
            x=self.x,
            y=self.y,
            reader=converter_for(self.element, self.x.dtype, writes=False),
            writer=converter_for(self.element, self.y.dtype, writes=True),
            axes=table(axes[::-1]),
            axis_count=len(axes),
            planes=math.prod(self.extents[:-2]),
            channels=self.channels,
            fill=fill,
            strip=Scratch(strip_elements, zeroed=self.element.work.kind == "f"),
            watch=Watch(),
        )


def tile_variants(task: Callable[..., None], element: Element, dtype: np.dtype, **constants: int) -> Iterator[Variant]:
    yield Variant.of(task, element, **constants)
    yield from (converter_for(element, dtype, writes) for writes in (False, True))
