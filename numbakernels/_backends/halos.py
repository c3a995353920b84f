"""Cuts a Dask array into overlapping blocks, each with the *halo* of cells that one block of a result depends on."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import dask.array as da
import numpy as np

from .._operations import options
from .._operations.geometry import CONSTANT, source_index
from .._operations.options import Options


class Piece(NamedTuple):
    """One block along one axis: so many outputs, from these cells of the input with this padding."""

    outputs: int
    start: int
    stop: int
    pads: tuple[int, int]
    skipped: int = 0  # the outputs that a call on the block gives before the wanted ones

    @classmethod
    def of(cls, outputs: int, start: int, stop: int, size: int) -> "Piece":
        """Here `start` and `stop` may lie beyond an axis of this size."""
        return cls(outputs, max(start, 0), min(stop, size), (max(-start, 0), max(stop - size, 0)))


class Cut(NamedTuple):
    """The pieces of one axis. Their blocks hold the padding, unless the mode is constant."""

    pieces: list[Piece]
    mode: int


def _sliced(x: da.Array, dimension: int, start: int, stop: int) -> da.Array:
    return x[(*[slice(None)] * dimension, slice(start, stop))]


def _taken(x: da.Array, dimension: int, positions: np.ndarray) -> da.Array:
    """Under query planning, Dask cannot index by an array."""
    span = _sliced(x, dimension, positions.min(), positions.max() + 1).rechunk({dimension: -1})
    chunks = (*span.chunks[:dimension], (len(positions),), *span.chunks[dimension + 1 :])
    take = functools.partial(np.take, indices=positions - positions.min(), axis=dimension)
    return span.map_blocks(take, chunks=chunks, dtype=x.dtype, meta=np.empty((0,) * x.ndim, x.dtype))


def _cells(x: da.Array, dimension: int, piece: Piece, mode: int) -> da.Array:
    """The input of one piece. Reflected, wrapped or replicated padding may come from any chunk, so it is added here."""
    parts = [_sliced(x, dimension, piece.start, piece.stop)]
    if mode != CONSTANT:
        size, (before, after) = x.shape[dimension], piece.pads
        sides = ([source_index(i, size, mode) for i in side] for side in (range(-before, 0), range(size, size + after)))
        first, last = ([_taken(x, dimension, np.array(side))] if side else [] for side in sides)
        parts = first + parts + last
    return da.concatenate(parts, dimension).rechunk({dimension: -1})


def without_empty_chunks(x: da.Array) -> da.Array:
    return x.rechunk(tuple(tuple(size for size in sizes if size) or (0,) for sizes in x.chunks))


class Blocks:
    """The input in overlapping blocks, one for each block of the result. The cuts apply from the axis `first` on."""

    def __init__(self, x: da.Array, first: int, cuts: Sequence[Cut]) -> None:
        self.first, self.pieces, self.chunks = first, [cut.pieces for cut in cuts], list(x.chunks)
        for dimension, (pieces, mode) in enumerate(cuts, first):
            x = da.concatenate([_cells(x, dimension, piece, mode) for piece in pieces], dimension)
            self.chunks[dimension] = tuple(piece.outputs for piece in pieces)
        self.input = x

    def map(self, call: Callable[..., np.ndarray], dtype: np.dtype, *others: Any) -> Any:
        """`call(block, pieces, *others)` gives a block of the result. Any surplus outputs are cut off."""
        run = functools.partial(_run_block, call, self.pieces, self.first, _block_options())
        meta = np.empty((0,) * self.input.ndim, dtype)
        return da.map_blocks(run, self.input, *others, chunks=tuple(self.chunks), dtype=dtype, meta=meta)


def _block_options() -> Options:
    """Dask already runs a task on each core, so a block gets one thread unless the user asked for more."""
    current = options.current.get()
    return current._replace(threads=current.threads or 1)


def as_task(function: Callable[[np.ndarray], np.ndarray]) -> Callable[[np.ndarray], np.ndarray]:
    """The function of a chunk, with the options that hold now, whichever thread or process will run it."""
    return functools.partial(_with_options, _block_options(), function)


def _with_options(settings: Options, function: Callable[[np.ndarray], np.ndarray], block: np.ndarray) -> np.ndarray:
    with options.using(settings):
        return function(block)


def _run_block(
    call: Callable[..., np.ndarray],
    pieces: list[list[Piece]],
    first: int,
    settings: Options,
    block: np.ndarray,
    *others: Any,
    block_id: tuple[int, ...] = (),
) -> np.ndarray:
    own = [each[index] for each, index in zip(pieces, block_id[first:], strict=False)]
    with options.using(settings):
        y = call(block, own, *others)
    return y[(*[slice(None)] * first, *(slice(piece.skipped, piece.skipped + piece.outputs) for piece in own))]
