"""`block_reduce`, as in `skimage.measure`."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._api.docstrings import documented
from .._backends.arrays import check_chunk_sizes, is_lazy, with_mask
from .._operations.arguments import layout_name
from .._operations.dtypes import FLOAT32, FLOAT64, largest_magnitude, magnitude, native
from .._operations.pipeline import Extent
from .._operations.pooling import BlockSum, PoolArguments
from .._runtime.program import assign
from .._runtime.view import View
from .._runtime.warning import warn_caller
from ._calls import drop_in, drop_in_of_any_array
from ._parameters import BLOCKS
from ._recipe import Recipe

__all__ = ["block_reduce"]

Block = tuple[int, ...]
_KINDS: dict[Any, str] = {np.sum: "sum", np.mean: "mean", np.max: "max", np.amax: "max", np.min: "min", np.amin: "min"}
_NAN_KINDS: dict[Any, str] = {np.nansum: "sum", np.nanmean: "mean", np.nanmax: "max", np.nanmin: "min"}


def __dir__() -> list[str]:
    return __all__


def _kind_of(func: Any) -> str | None:
    return next((kind for known, kind in (_KINDS | _NAN_KINDS).items() if func is known), None)


def _rounds(dtype: np.dtype, kind: str | None) -> bool:
    """Whether the order of a block's cells shows in the result."""
    return dtype.kind == "f" and kind in ("sum", "mean")


def _with_channels_last(x: View, y: View, first: int, stop: int) -> list[View]:
    """Reshape `x` and `y` to (*batch, the axes from `first` to `stop`, channels).

    The later axes are the channels, as far as their strides let them merge. The rest join the batch.
    """
    split = stop
    while len(x.runs(split)) > 1 or len(y.runs(split)) > 1:
        split += 1
    order = (*range(first), *range(stop, split), *range(first, stop), *range(split, x.ndim))
    moved = [view.transposed(order) for view in (x, y)]
    return [view.reshaped((*view.shape[:split], math.prod(x.shape[split:]))) for view in moved]


def _pool(x: View, block: Block, kind: str, y: View, nan_policy: str = "propagate") -> Any:
    """The pooling Operation for blocks that span at most three adjacent axes, and divide those axes evenly."""
    spanned = [axis for axis, size in enumerate(block) if size > 1]
    first, stop = spanned[0], spanned[-1] + 1
    common = stop - first, (block[first:stop], None, 0, 1), layout_name(stop - first, False), nan_policy, "auto"
    if kind in ("max", "min"):
        arguments = PoolArguments.of_extreme(kind, False, *common)
    else:
        arguments = PoolArguments.of_average(True, 1 if kind == "sum" else None, 0, *common)
        arguments = arguments._replace(as_dtype=y.dtype.str)
    pool = arguments.describe(*_with_channels_last(x, y, first, stop))
    return BlockSum(*pool) if _rounds(x.dtype, kind) else pool


def _recipe_for(x: np.ndarray, block: Block, dtype: np.dtype) -> Recipe:
    return Recipe(x, dtype, [Extent(divisor=side) for side in block])


def _of_integers(x: np.ndarray, block: Block, kind: str) -> Recipe | None:
    """Sum or average integers in the narrowest float that holds the sums exactly. Return None if none does."""
    recipe, cells = _recipe_for(x, block, FLOAT64 if kind == "mean" else np.sum(x.flat[:1]).dtype), math.prod(block)
    largest = magnitude(x.dtype)
    if largest * cells > 1 << 53:
        largest, recipe.is_reusable = largest_magnitude(x), False
    if largest * cells > 1 << 53:
        return None
    sums = recipe.temporary(FLOAT32 if largest * cells <= 1 << 24 else FLOAT64)
    recipe.add_made_by(_pool, recipe.x, block, "sum", sums)
    recipe.numpy(assign, recipe.y, sums)
    if kind == "mean":
        recipe.numpy(_divide, cells, recipe.y)
    return recipe


def _divide(divisor: int, y: np.ndarray) -> None:
    y /= divisor


@drop_in
def _omitting_nan(x: np.ndarray, block: Block, kind: str) -> Any:
    recipe = _recipe_for(np.where(np.isnan(x), 0, x) if kind == "sum" else x, block, native(x.dtype))
    recipe.add_made_by(_pool, recipe.x, block, kind, recipe.y, "propagate" if kind == "sum" else "omit")
    return recipe


def _redo_if_nan(block: Block, kind: str, x: np.ndarray, y: np.ndarray) -> None:
    """Reduce again without NaN if the plain result has any. Omitting NaN is slower, and most images have none.

    The other blocks keep their first result, so that their bits do not depend on a NaN elsewhere.
    """
    if np.isnan(y.min()):
        np.copyto(y, _omitting_nan(x, block, kind), where=np.isnan(y))
        if kind != "sum" and np.isnan(y.min()):
            message = "Mean of empty slice" if kind == "mean" else "All-NaN slice encountered"
            warn_caller(message, RuntimeWarning)


def _on_kernels(x: np.ndarray, block: Block, func: Any) -> Recipe | None:
    kind, spanned = _kind_of(func), np.flatnonzero(np.array(block) > 1)
    if not kind or not x.size or x.dtype.char not in "?bBhHiIlLqQefd" or not spanned.size or np.ptp(spanned) > 2:
        return None
    if x.dtype.kind != "f" and kind in ("sum", "mean"):
        return _of_integers(x, block, kind)
    recipe = _recipe_for(x, block, native(x.dtype))
    recipe.add_made_by(_pool, recipe.x, block, kind, recipe.y)
    if func in _NAN_KINDS and x.dtype.kind == "f":
        recipe.numpy(_redo_if_nan, block, kind, recipe.x, recipe.y)
    return recipe


def _blocks(x: np.ndarray, block: Block) -> np.ndarray:
    """Reshape `x` so that the first half of the axes choose a block, and the second half a cell within it."""
    split = x.reshape([part for size, side in zip(x.shape, block, strict=True) for part in (size // side, side)])
    return split.transpose(*range(0, split.ndim, 2), *range(1, split.ndim, 2))


def _in_numpy(x: np.ndarray, block: Block, func: Callable[..., Any], keywords: dict[str, Any]) -> np.ndarray:
    return func(_blocks(x, block), axis=tuple(range(x.ndim, 2 * x.ndim)), **keywords)


def _of_valid_cells(
    x: Any, block: Block, func: Callable[..., Any], cval: Any, keywords: dict[str, Any], edge: str
) -> np.ndarray:
    """Reduce a masked image. Many functions ignore masks, as `np.median` does, so `func` gets the valid cells only.

    Blocks with the same number of valid cells are reduced together. A block with none is masked, even if it is padded.
    """
    if not np.ma.is_masked(x):
        return np.ma.asarray(block_reduce(x.data, block, func, cval, keywords, edge=edge))
    pads = [(0, -size % side) for size, side in zip(x.shape, block, strict=True)]
    blocks, valid = _blocks(np.pad(x.data, pads, constant_values=cval), block), _blocks(np.pad(~x.mask, pads), block)
    axes = tuple(range(x.ndim, 2 * x.ndim))
    is_done = ~valid.any(axes)
    if edge == "pad":
        valid = _blocks(np.pad(~x.mask, pads, constant_values=True), block)
    counts = valid.sum(axes)
    y = np.ma.masked_all(counts.shape, _in_numpy(np.ones(block, x.dtype), block, func, keywords).dtype)
    if y.dtype == x.dtype:
        y.fill_value = x.fill_value
    if _kind_of(func):  # a block with no masked cell gets the bits that it has in an image with none
        is_whole = ~_blocks(np.pad(x.mask, pads), block).any(axes)
        y[is_whole] = block_reduce(x.filled(0), block, func, cval, keywords, edge=edge)[is_whole]
        is_done |= is_whole
    for count in np.unique(counts[~is_done]):
        chosen = (counts == count) & ~is_done
        sides = block if count == math.prod(block) else (*(1,) * (x.ndim - 1), count)  # a whole one keeps its shape
        cells = blocks[chosen][valid[chosen]].reshape(-1, *(1,) * (x.ndim - 1), *sides)
        y[chosen] = func(cells, axis=axes, **keywords).ravel()
    return y


def _with_partial_blocks(x: np.ndarray, block: Block, func: Callable[..., Any], keywords: dict[str, Any]) -> np.ndarray:
    """Each axis has its whole blocks and perhaps one shorter block. Every combination is reduced apart."""
    spans = [
        [
            (slice(start, stop), min(side, stop - start))
            for start, stop in itertools.pairwise((0, size - size % side, size))
            if stop > start
        ]
        for size, side in zip(x.shape, block, strict=True)
    ]

    def joined(chosen: list[tuple[slice, int]]) -> np.ndarray:
        if len(chosen) < x.ndim:
            return np.concatenate([joined([*chosen, span]) for span in spans[len(chosen)]], len(chosen))
        return block_reduce(x[tuple(part for part, _ in chosen)], tuple(side for _, side in chosen), func, 0, keywords)

    return joined([])


def _reduction(
    x: Any, block_size: Any, func: Callable[..., Any], cval: Any, keywords: dict[str, Any], edge: str
) -> Any:
    check_chunk_sizes("image", x)
    sides: Any = (block_size,) * x.ndim if np.isscalar(block_size) else block_size
    if len(sides) != x.ndim:
        raise ValueError("`block_size` must be a scalar or have the same length as `image.shape`")
    if min(sides, default=1) < 1:
        raise ValueError(f"Down-sampling factors must be >= 1, got {block_size}.")
    if edge not in ("pad", "trim", "partial"):
        raise ValueError(f'edge must be "pad", "trim" or "partial", got {edge!r}.')
    block = tuple(map(operator.index, sides))
    if is_lazy(x):
        from . import _lazy

        reduce = partial(block_reduce, block_size=block, func=func, cval=cval, func_kwargs=keywords, edge=edge)
        return partial(_lazy.block_by_block, reduce, x, block, edge == "trim")
    if _rounds(x.dtype, _kind_of(func)):  # the kernels add in the order of memory, and a chunk's may be any
        x = np.asanyarray(x, order="C")
    if edge == "trim" and any(map(operator.mod, x.shape, block)):
        x = x[tuple(slice(size - size % side) for size, side in zip(x.shape, block, strict=True))]
    if isinstance(x, np.ma.MaskedArray):
        return partial(_of_valid_cells, x, block, func, cval, keywords, edge)
    missing = [-size % side for size, side in zip(x.shape, block, strict=True)]
    if any(missing) and edge == "partial" and x.size:
        return partial(_with_partial_blocks, x, block, func, keywords)
    if any(missing):
        x = np.pad(x, [(0, count) for count in missing], constant_values=cval)
    return (not keywords and _on_kernels(x, block, func)) or partial(_in_numpy, x, block, func, keywords)


@drop_in_of_any_array
@documented(BLOCKS)
def block_reduce(
    image: np.ndarray,
    block_size: Any = 2,
    func: Callable[..., Any] = np.sum,
    cval: Any = 0,
    func_kwargs: dict[str, Any] | None = None,
    *,
    edge: str = "pad",
) -> np.ndarray:
    """Reduce each block to one value.

    Returns
    -------
    ndarray
        With a cell for each block. For a masked image it is a masked array, made of the valid cells alone.

    Examples
    --------
    >>> nk.compat.skimage.block_reduce(np.array([1, 2, 3]), 2, np.mean, edge="partial")
    array([1.5, 3. ])
    """
    if is_lazy(image):
        return _reduction(image, block_size, func, cval, func_kwargs or {}, edge)
    x = with_mask(image)
    x = np.ma.asarray(x) if isinstance(x, np.ma.MaskedArray) or np.ma.is_masked(x) else np.asarray(x)
    return _reduction(x, block_size, func, cval, func_kwargs or {}, edge)
