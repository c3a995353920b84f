"""Dask arrays: each block of the result is an ordinary call on the input that its windows cover."""

import copy
import functools
import itertools
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import dask
import dask.array as da
import numpy as np

from .._lowering import convolution, patches, pooling
from .._lowering.choice import explaining
from .._lowering.filters import Filter, as_operand
from .._lowering.image_filters import PAD_MODES
from .._operations import arrays, options
from .._operations.arrays import INT64, as_array, is_lazy
from .._operations.geometry import CONSTANT, Axis, ceil_div, cell
from .._operations.options import Options

im2col, col2im, own_copy = patches.im2col, patches.col2im, arrays.own_copy  # these compute their input


class _Piece(NamedTuple):
    """One block along one axis: so many outputs, from these cells of the input with this padding."""

    outputs: int
    start: int
    stop: int
    pads: tuple[int, int]


def _pieces(axis: Axis, chunks: tuple[int, ...]) -> Iterator[_Piece]:
    """A block takes the windows that start in its chunk. The padding's windows join the outermost blocks."""
    firsts = {ceil_div(edge + axis.before, axis.stride) for edge in np.cumsum(chunks[:-1]).tolist()}
    bounds = [
        0,
        *sorted(first for first in firsts if 0 < first < axis.out and cell(axis, first, 0) < axis.size),
        axis.out,
    ]
    for first, end in itertools.pairwise(bounds):
        start, stop = cell(axis, first, 0), max(cell(axis, end - 1, axis.kernel - 1) + 1, 1)
        stop = axis.size + axis.after if end == axis.out else stop
        yield _Piece(end - first, max(start, 0), min(stop, axis.size), (max(-start, 0), max(stop - axis.size, 0)))


def _cells(x: da.Array, dimension: int, piece: _Piece, mode: int) -> da.Array:
    """Padding that repeats the data may come from any chunk, so it is fetched here."""
    lead = (slice(None),) * dimension
    parts = [x[(*lead, slice(piece.start, piece.stop))]]
    if mode != CONSTANT and any(piece.pads):
        name, size = next(name for name, known in PAD_MODES.items() if known == mode), x.shape[dimension]
        before, after = piece.pads
        padded = np.pad(np.arange(size), piece.pads, name)  # type: ignore[call-overload]
        parts = (
            [x[(*lead, padded[:before])]] * bool(before) + parts + [x[(*lead, padded[before + size :])]] * bool(after)
        )
    return da.concatenate(parts, dimension).rechunk({dimension: -1})


class _Blocks:
    """The input in overlapping blocks, each with all its channels."""

    def __init__(
        self, x: da.Array, axes: tuple[Axis, ...], channels_first: bool, channels: int | None, mode: int = CONSTANT
    ) -> None:
        """`channels` is the result's count, or None if each channel stays apart."""
        rank, bare = len(axes), x.ndim == len(axes)
        self.first, self.mode = x.ndim - rank - (not channels_first and not bare), mode
        self.pieces = [list(_pieces(axis, x.chunks[self.first + i])) for i, axis in enumerate(axes)]
        chunks, channel_axis = list(x.chunks), self.first - 1 if channels_first else x.ndim - 1
        if channels:
            x, chunks[channel_axis] = x.rechunk({channel_axis: -1}), (channels,)
        for dimension, pieces in enumerate(self.pieces, self.first):
            x = da.concatenate([_cells(x, dimension, piece, mode) for piece in pieces], dimension)
            chunks[dimension] = tuple(piece.outputs for piece in pieces)
        self.input, self.chunks = x, tuple(chunks)

    def map(self, call: Callable[..., np.ndarray], dtype: np.dtype, *others: Any) -> Any:
        """`call(block, pieces, *others)` gives a block of the result, perhaps with windows to spare."""
        current = options.current.get()
        run = functools.partial(
            _run_block, call, self.pieces, self.first, current._replace(threads=current.threads or 1)
        )
        if explaining.get():
            block = np.broadcast_to(np.zeros((), self.input.dtype), [sizes[0] for sizes in self.input.chunks])
            return call(
                block,
                [pieces[0] for pieces in self.pieces],
                *(None if is_lazy(other) else other.compute() for other in others),
            )
        meta = np.empty((0,) * self.input.ndim, dtype)
        return da.map_blocks(run, self.input, *others, chunks=self.chunks, dtype=dtype, meta=meta, token="numbakernels")


def _run_block(
    call: Callable[..., np.ndarray],
    pieces: list[list[_Piece]],
    first: int,
    settings: Options,
    block: np.ndarray,
    *others: Any,
    block_id: tuple[int, ...] = (),
) -> np.ndarray:
    """Dask already runs a task on each core, so a block gets one thread unless the user asked for more."""
    own = [each[index] for each, index in zip(pieces, block_id[first:], strict=False)]
    token = options.current.set(settings)
    try:
        y = call(block, own, *others)
    finally:
        options.current.reset(token)
    return y[(*[slice(None)] * first, *(slice(piece.outputs) for piece in own))]


def _checked(x: da.Array, out: Any) -> np.ndarray:
    """A stand-in for `x` that takes no memory."""
    if out is not None:
        raise ValueError("out cannot be filled from a lazy Dask array. Use dask.array.store on the result.")
    if np.isnan(x.shape).any():
        raise ValueError("x needs known chunk sizes. Use x.compute_chunk_sizes().")
    return as_array("x", np.broadcast_to(np.zeros((), x.dtype), x.shape))


def _convolve_block(
    settings: convolution.Settings,
    dtype: np.dtype,
    block: np.ndarray,
    pieces: list[_Piece],
    filter_: Filter,
    residual: Any = None,
) -> np.ndarray:
    padding = tuple(piece.pads if settings.mode == CONSTANT else (0, 0) for piece in pieces)
    block = block.astype(dtype, copy=False) if dtype == INT64 or dtype.kind in "fc" else block
    if residual is not None:  # a first block that is all padding computes windows to spare
        shape = convolution.describe(
            settings._replace(padding=padding), block.shape, False, filter_.weight.shape, dtype, False
        )[0].shape
        residual = np.pad(residual, [(0, wanted - size) for wanted, size in zip(shape, residual.shape, strict=True)])
    return convolution.convolve(settings._replace(padding=padding, mode=CONSTANT), filter_, block, residual)


def convolve(
    settings: convolution.Settings, filter_: Filter, x: da.Array, residual: Any, out: Any, shortcuts: Any = None
) -> da.Array:
    stand_in, addend = (
        _checked(x, out),
        _extremes(residual.dtype) if is_lazy(residual) else as_operand("residual", residual),
    )
    dtype = convolution.result_type(stand_in, filter_.weight, filter_.products, filter_.bias, addend)
    frame, problem = convolution.describe(settings, x.shape, False, filter_.weight.shape, dtype, True)
    axes, channels = problem.geometry.axes[-settings.rank :], None if filter_.shared else len(filter_.weight)
    blocks = _Blocks(x, axes, settings.channels_first, channels, settings.mode)
    others = [dask.delayed(Filter(filter_.weight.copy(), copy.copy(filter_.bias), settings.rank, keeps=True))]
    if residual is not None:
        given = da.asarray(residual if is_lazy(residual) else np.array(addend, dtype if np.isscalar(addend) else None))
        convolution.broadcast_residual(np.broadcast_to(0, given.shape), frame.shape)
        others.append(da.broadcast_to(given, frame.shape).rechunk(blocks.chunks))
    return blocks.map(functools.partial(_convolve_block, settings, dtype), dtype, *others)


def _extremes(dtype: np.dtype) -> np.ndarray:
    """A lazy residual's values are unknown, so its dtype's worst case decides the width of integer sums."""
    return np.array([np.iinfo(dtype).min, np.iinfo(dtype).max] if dtype.kind in "iu" else [1], dtype)


def _pool_block(given: dict[str, Any], block: np.ndarray, pieces: list[_Piece]) -> np.ndarray:
    return pooling.pool(block, None, **given | {"padding": [piece.pads for piece in pieces]})


def _index_block(given: dict[str, Any], sizes: tuple[int, ...], block: np.ndarray, pieces: list[_Piece]) -> np.ndarray:
    """Indices count through the whole plane, not the block's."""
    local = _pool_block(given, block, pieces)[1]
    places = np.unravel_index(np.maximum(local, 0), [piece.stop - piece.start for piece in pieces])
    return np.where(
        local < 0,
        -1,
        np.ravel_multi_index([place + piece.start for place, piece in zip(places, pieces, strict=True)], sizes),
    )


def pool(x: da.Array, out: Any, **given: Any) -> Any:
    if "output_size" in given:  # an adaptive pool computes its input
        return pooling.pool(x, out, **given)
    settings = pooling.Settings.checked(**given)
    frame, problem = pooling.describe(settings, x.shape, False, _checked(x, out).dtype)
    axes = problem.geometry.axes[-settings.rank :]
    blocks, plain = (
        _Blocks(x, axes, settings.channels_first, None),
        {name: value for name, value in given.items() if name != "return_indices"},
    )
    if not settings.reduction.indices:
        return blocks.map(functools.partial(_pool_block, plain), frame.dtype)
    indices = blocks.map(functools.partial(_index_block, given, tuple(axis.size for axis in axes)), INT64)
    return blocks.map(functools.partial(_pool_block, plain), frame.dtype), indices
