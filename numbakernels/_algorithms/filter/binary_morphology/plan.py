"""Plans repeated binary erosion, on flags that NumPy packs. A dilation is the erosion of the complement."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.filters import BinaryMorphology, Footprint, Pass
from ...._operations.geometry import ceil_div, round_up
from ...._operations.options import Options
from ...._operations.reductions import MAXIMUM
from ...._runtime.program import Builder, Scratch, Watch
from ...._runtime.sizes import pinned
from ...._runtime.view import View, dense_strides
from ... import cost
from ...offer import Offer
from .kernel import MAY_CHANGE, VALUE, Frontier, block_cells, erode_repeatedly

_FLAGS = np.dtype(np.uint8)
_MOST_SWELLING, _NEGLIGIBLE_BYTES = 1.25, 256 << 10


def _pack(
    border: bool, inverts: bool, padded: np.ndarray, cells: np.ndarray, x: np.ndarray, y: np.ndarray, *mask: np.ndarray
) -> None:
    """`y` serves as scratch once `x` is read. NumPy would copy `cells` whole to change them in place."""
    padded.fill(border ^ inverts)
    np.not_equal(x, inverts, out=cells.view(bool))
    np.not_equal(mask[0] if mask else True, 0, out=y)
    flags = y.view(_FLAGS)
    flags *= MAY_CHANGE
    flags += cells
    cells[...] = flags


def _unpack(inverts: bool, padded: np.ndarray, cells: np.ndarray, y: np.ndarray) -> None:
    padded &= VALUE
    np.not_equal(cells, inverts, out=y)


class _Slabs:
    """The layout of the padded image for one footprint. The axes `across` the slabs come first, and get no padding."""

    def __init__(self, shape: tuple[int, ...], footprint: Footprint, across: list[int], within: list[int]) -> None:
        self.shape, self.footprint, self.across, self.within = shape, footprint, across, within
        padded_shape = [shape[axis] + footprint.shape[axis] - 1 for axis in within]
        self.strides = dict(zip(within, dense_strides(padded_shape, 1), strict=True))
        self.block = block_cells(Element.of(_FLAGS).lanes)
        self.number = math.prod(shape[axis] for axis in across)
        self.size = round_up(math.prod(padded_shape), self.block)
        # The last block's windows reach beyond the last slab.
        reach = sum((footprint.shape[axis] - 1) * stride for axis, stride in self.strides.items())
        self.buffer_size = self.number * self.size + reach
        self.nbytes = self.buffer_size + 8 * self.number * (footprint.area + 2)

    def cells(self, buffer: View) -> View:
        """The image's own cells within the buffer, with the axes across the slabs first."""
        outer, inner = ([self.shape[axis] for axis in axes] for axes in (self.across, self.within))
        strides = *dense_strides(outer, self.size), *self.strides.values()
        offset = sum(self.footprint.before[axis] * stride for axis, stride in self.strides.items())
        return View(buffer.buffer, _FLAGS, (*outer, *inner), strides, offset)


def _slabs(shape: tuple[int, ...], footprint: Footprint) -> _Slabs:
    """As few axes go across the slabs as leave the copy small. They are those that padding would swell most."""
    axes = sorted(range(len(shape)), key=lambda axis: (1 - footprint.shape[axis]) / shape[axis])
    layouts = [_Slabs(shape, footprint, axes[:count], sorted(axes[count:])) for count in range(len(axes) + 1)]
    small_enough = _MOST_SWELLING * math.prod(shape) + _NEGLIGIBLE_BYTES
    return min(layouts, key=lambda layout: max(layout.nbytes, small_enough))


def _windows(slabs: _Slabs, shifts: np.ndarray, offsets: np.ndarray, border: bool) -> np.ndarray:
    """A row for each slab, in which the offsets that stay inside come first."""
    is_inside = np.ones((1, len(offsets)), bool)
    for axis in slabs.across:
        places = np.arange(slabs.shape[axis])[:, None] + shifts[:, axis]
        is_inside = is_inside[:, None] & (places >= 0) & (places < slabs.shape[axis])
        is_inside = is_inside.reshape(math.prod(is_inside.shape[:2]), len(offsets))
    return np.column_stack([VALUE * (border | is_inside.all(1)), is_inside.sum(1), offsets[np.argsort(~is_inside)]])


def _add_pass(
    builder: Builder, operation: BinaryMorphology, one: Pass, slabs: _Slabs, padded: View, cycles: float
) -> None:
    order, cells, block = slabs.across + slabs.within, slabs.cells(padded), slabs.block
    shifts, inverts = one.footprint.positions() - one.footprint.before, one.reduction == MAXIMUM
    offsets, blocks = shifts[:, order] @ np.array(cells.strides), slabs.number * slabs.size // block
    readers, queue = np.union1d(-offsets // block, -(offsets // block)), Scratch(ceil_div(blocks, 2))
    holds_own_cell = (shifts == 0).all(1).any()  # so that no cell can ever come back
    job = Frontier(
        element=Element.of(_FLAGS),
        cells=cells,
        blocks=blocks,
        slab_blocks=slabs.size // block,
        windows=_windows(slabs, shifts, offsets, operation.fill ^ inverts),
        area=len(offsets),
        readers=readers,
        reader_count=len(readers),
        repeats=operation.repeats,
        floods=not operation.repeats and holds_own_cell,
        first_queue=queue,
        second_queue=queue,
        watch=Watch(),
    )
    x, y, *mask = (view.transposed(order) for view in (operation.x, operation.y, operation.mask) if view)
    builder.numpy(partial(_pack, operation.fill, inverts), padded, cells, x, y, *mask)
    builder.task(erode_repeatedly, job, 1, cycles)
    builder.numpy(partial(_unpack, inverts), padded, cells, y)


def choose(operation: BinaryMorphology, options: Options) -> list[Offer]:
    """The cost counts only the first round, since the later ones depend on the data."""
    vectors = operation.y.size / Element.of(_FLAGS).lanes
    return [Offer(erode_repeatedly, cost.operations(vectors * (2 * operation.passes[0].footprint.area + 20)))]


def bind(builder: Builder, operation: BinaryMorphology, offer: Offer) -> None:
    """NumPy works out the tables, so each shape is planned anew."""
    operation, cycles = pinned(operation), offer.cycles
    layouts = [_slabs(operation.y.shape, one.footprint) for one in operation.passes]
    padded = builder.temporary((max(slabs.buffer_size for slabs in layouts),), _FLAGS)
    for number, (one, slabs) in enumerate(zip(operation.passes, layouts, strict=True)):
        _add_pass(builder, operation._replace(x=operation.y) if number else operation, one, slabs, padded, cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    yield Variant.of(erode_repeatedly, Element.of(_FLAGS))
