"""Runs a drop-in on a Dask array. Each block of the result is cut from an ordinary call on a chunk with its halo.

A block at the array's edge ends where the array does, so the call's own mode applies there. Only a wrapped axis needs
cells from its other end.
"""

import copy
import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from .._algorithms.pool.large_windows.plan import FEWEST_LONE_CHANNELS
from .._backends.arrays import check_chunk_sizes
from .._backends.halos import Blocks, Cut, Piece, as_task, without_empty_chunks
from .._operations.filters import BinaryMorphology, Correlation, DistanceTransform, Footprint, RankFilter, RunningMean
from .._operations.geometry import CIRCULAR, CONSTANT, ceil_div
from ._recipe import Recipe

# The cells along each axis of a correlation's block. Whether its rows count as short, which decides how its sums round,
# then comes out as for the whole image.
_LEAST_CORRELATED = 40


class _Reach(NamedTuple):
    """How far one window of a call reaches to either side, along one axis."""

    cells: float
    mode: int


def _reach_of(window: Footprint, axis: int, repeats: float = 1) -> Iterator[_Reach]:
    if axis in window.spanned:
        yield _Reach(repeats * max(window.before[axis], window.shape[axis] - 1 - window.before[axis]), window.mode)


def _reaches(operation: Any, axis: int) -> Iterator[_Reach]:
    match operation:
        case DistanceTransform():
            yield _Reach(math.inf, CONSTANT)
        case RunningMean():  # its rounding errors follow the whole line
            yield from _reach_of(operation.line, axis, math.inf)
        case RankFilter():
            yield from _reach_of(operation.footprint, axis)
        case Correlation():
            yield from _reach_of(Footprint(operation.kernel.shape, operation.before, operation.mode), axis)
        case _:
            repeats = (operation.repeats or math.inf) if isinstance(operation, BinaryMorphology) else 1
            for one in operation.passes:
                yield from _reach_of(one.footprint, axis, repeats)


def _cut(chunks: tuple[int, ...], margin: int, reaches: list[_Reach], least: int) -> Cut:
    """`margin` is by how much the result is longer than the image. A block gets `least` cells besides its halos."""
    size, halo = sum(chunks), sum(reach.cells for reach in reaches)
    wraps = any(reach.mode == CIRCULAR for reach in reaches)
    has_mixed_edges = wraps and any(reach.mode != CIRCULAR for reach in reaches)
    if len(chunks) == 1 or has_mixed_edges or halo >= size:
        return Cut([Piece(size + margin, 0, size, (0, 0))], CONSTANT)
    halo, shortest, pieces = int(halo), least + 2 * int(halo), []
    edges = [edge for edge in itertools.accumulate(chunks[:-1]) if edge < size + margin]
    for first, end in itertools.pairwise([0, *edges, size + margin]):
        start = first - halo if wraps else max(min(first - halo, size - shortest), 0)
        stop = max(end + halo, start + shortest)
        pieces.append(Piece.of(end - first, start, stop, size)._replace(skipped=first - start))
    return Cut(pieces, CIRCULAR if wraps else CONSTANT)


def _on_block(function: Callable[..., Any], arguments: dict[str, Any], x: Any, _: list[Piece], *mask: Any) -> Any:
    return function(x, **arguments | ({"mask": mask[0]} if mask else {}))


def stand_in(x: da.Array, arguments: dict[str, Any]) -> np.ndarray:
    """An image to make the recipe for. It is small, since some drop-ins read it.

    `signal` and `numpy` swap their two arrays if the second is larger, and treat an axis of size 1 apart. So it is
    large enough to cause neither, unless the real image does.
    """
    check_chunk_sizes("image", x)
    second = arguments.get("in2", arguments.get("v", 0))
    return np.broadcast_to(np.zeros((), x.dtype), np.minimum(x.shape, max([2, *np.shape(second)])))


def in_blocks(function: Callable[..., Any], x: da.Array, arguments: dict[str, Any], recipe: Recipe) -> da.Array:
    """`function(x, **arguments)`, whose recipe is given. An axis on which its reach has no bound becomes one chunk."""
    x, described, cuts = without_empty_chunks(x), recipe.arguments(function.__name__), []
    least = _LEAST_CORRELATED if any(isinstance(operation, Correlation) for operation in recipe.operations) else 1
    for axis, (chunks, extent) in enumerate(zip(x.chunks, described.extents, strict=True)):
        reaches = [reach for operation in recipe.operations for reach in _reaches(operation, axis)]
        cuts.append(_cut(chunks, extent.margin, reaches, least))
    masks = [] if (mask := arguments.get("mask")) is None else [Blocks(da.asarray(mask), 0, cuts).input]
    # The caller may edit an array among these before the result is computed.
    others = copy.deepcopy({name: each for name, each in arguments.items() if name != "mask"})
    return Blocks(x, 0, cuts).map(functools.partial(_on_block, function, others), described.dtype, *masks)


def _chunks_of_whole_blocks(sizes: tuple[int, ...], side: int, least: int) -> tuple[int, ...]:
    """The chunks' edges move to those of the blocks, and a chunk of fewer than `least` cells joins a neighbour."""
    edges, size = [0], sum(sizes)
    for edge in (edge - edge % side for edge in itertools.accumulate(sizes[:-1])):
        if edges[-1] + least <= edge <= size - least:
            edges.append(edge)
    return tuple(np.diff([*edges, size]).tolist())


def block_by_block(reduce: Callable[[np.ndarray], np.ndarray], x: da.Array, block: tuple[int, ...], trims: bool) -> Any:
    """`reduce` gives a cell for each block. Unless it `trims`, it gives one for a partial block too.

    The pools add in another order if the image has few channels, or a single block along an axis. So no chunk is left
    that small.
    """
    spanned = [axis for axis, side in enumerate(block) if side > 1] or [x.ndim]
    least = [
        1 if axis < spanned[0] else 2 * side if axis <= spanned[-1] else FEWEST_LONE_CHANNELS
        for axis, side in enumerate(block)
    ]
    aligned = tuple(map(_chunks_of_whole_blocks, x.chunks, block, least))
    count = operator.floordiv if trims else ceil_div
    chunks = tuple(tuple(count(size, side) for size in sizes) for sizes, side in zip(aligned, block, strict=True))
    meta = reduce(np.ones_like(da.utils.meta_from_array(x), shape=block))[(slice(0),) * x.ndim]
    return x.rechunk(aligned).map_blocks(as_task(reduce), chunks=chunks, meta=meta, dtype=meta.dtype)
