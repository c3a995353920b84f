"""`block_reduce`, as in `skimage.measure`."""

from __future__ import annotations

import itertools
import math
import operator
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np

from .._api.docstrings import documented as _documented
from .._backends import host as _host
from .._operations import dtypes as _dtypes
from .._operations.arguments import layout_name as _layout_name
from .._operations.pooling import PoolArguments as _PoolArguments
from . import _filters
from ._parameters import BLOCKS as _BLOCKS

__all__ = ["block_reduce"]

_KINDS: dict[Any, str] = {np.sum: "sum", np.mean: "mean", np.max: "max", np.amax: "max", np.min: "min", np.amin: "min"}
_NAN_KINDS: dict[Any, str] = {np.nansum: "sum", np.nanmean: "mean", np.nanmax: "max", np.nanmin: "min"}


def _block_pool(kind: str, block: tuple[int, ...], nan_policy: str, as_dtype: str) -> _PoolArguments:
    common = len(block), (block, None, 0, 1), _layout_name(len(block), False), nan_policy, "auto"
    if kind in ("max", "min"):
        return _PoolArguments.of_extreme(kind, False, *common)
    return _PoolArguments.of_average(True, 1 if kind == "sum" else None, 0, *common)._replace(as_dtype=as_dtype)


def _pooled(
    x: np.ndarray, block: tuple[int, ...], kind: str, nan_policy: str = "propagate", as_dtype: str = ""
) -> np.ndarray:
    """The blocks span at most three adjacent axes, and divide them."""
    spanned = [axis for axis, size in enumerate(block) if size > 1]
    first, stop = spanned[0], spanned[-1] + 1
    shape = [size // side for size, side in zip(x.shape, block, strict=True)]
    y = _filters.new_result(shape, _dtypes.native(np.dtype(as_dtype or x.dtype)))
    image, out = _filters.with_channels_last(x, y, first, stop)
    _host.run(_block_pool, (kind, block[first:stop], nan_policy, as_dtype), {"x": image}, out)
    return y


def _exact_sums(x: np.ndarray, block: tuple[int, ...]) -> np.ndarray | None:
    """Of integers, in the narrowest float that holds them, if one does."""
    for work, digits in ((_dtypes.FLOAT32, 24), (_dtypes.FLOAT64, 53)):
        if math.prod(block) << 8 * x.itemsize <= 1 << digits:
            return _pooled(x, block, "sum", as_dtype=work.str)
    largest = max(int(x.max()), -int(x.min()))
    return _pooled(x, block, "sum", as_dtype="f8") if largest * math.prod(block) <= 1 << 53 else None


def _on_kernels(x: np.ndarray, block: tuple[int, ...], func: Any) -> np.ndarray | None:
    kind, spanned = (
        next((kind for known, kind in (_KINDS | _NAN_KINDS).items() if func is known), None),
        np.flatnonzero(np.array(block) > 1),
    )
    if not kind or not x.size or x.dtype.char not in "?bBhHiIlLqQefd" or not spanned.size or np.ptp(spanned) > 2:
        return None
    if x.dtype.kind != "f" and kind in ("sum", "mean"):
        if (sums := _exact_sums(x, block)) is None:
            return None
        return (
            sums.astype(np.sum(x.flat[:1]).dtype) if kind == "sum" else np.divide(sums, math.prod(block), dtype=float)
        )
    y = _pooled(x, block, kind)
    if func in _KINDS or not np.isnan(y.min()):
        return y
    if kind == "sum":
        return _pooled(np.where(np.isnan(x), 0, x), block, kind)
    y = _pooled(x, block, kind, "omit")
    if np.isnan(y.min()):
        warnings.warn(
            "Mean of empty slice" if kind == "mean" else "All-NaN slice encountered", RuntimeWarning, stacklevel=4
        )
    return y


def _reduce(x: np.ndarray, block: tuple[int, ...], func: Callable[..., Any], keywords: dict[str, Any]) -> np.ndarray:
    if not keywords and (y := _on_kernels(x, block, func)) is not None:
        return y
    split = x.reshape([part for size, side in zip(x.shape, block, strict=True) for part in (size // side, side)])
    blocks = split.transpose(*range(0, split.ndim, 2), *range(1, split.ndim, 2))
    return func(blocks, axis=tuple(range(x.ndim, split.ndim)), **keywords)


def _with_partial_blocks(
    x: np.ndarray, block: tuple[int, ...], func: Callable[..., Any], keywords: dict[str, Any]
) -> np.ndarray:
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
        return _reduce(x[tuple(part for part, _ in chosen)], tuple(side for _, side in chosen), func, keywords)

    return joined([])


@_documented(_BLOCKS)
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
        With a cell for each block.

    Examples
    --------
    >>> nk.compat.skimage.block_reduce(np.array([1, 2, 3]), 2, np.mean, edge="partial")
    array([1.5, 3. ])
    """
    x = np.asarray(image)
    sides: Any = (block_size,) * x.ndim if np.isscalar(block_size) else block_size
    if len(sides) != x.ndim:
        raise ValueError("`block_size` must be a scalar or have the same length as `image.shape`")
    if min(sides, default=1) < 1:
        raise ValueError(f"Down-sampling factors must be >= 1, got {block_size}.")
    if edge not in ("pad", "trim", "partial"):
        raise ValueError(f'edge must be "pad", "trim" or "partial", got {edge!r}.')
    block = tuple(map(operator.index, sides))
    missing = [-size % side for size, side in zip(x.shape, block, strict=True)]
    if any(missing) and edge == "partial" and x.size:
        return _with_partial_blocks(x, block, func, func_kwargs or {})
    if any(missing) and edge == "trim":
        x = x[tuple(slice(size - size % side) for size, side in zip(x.shape, block, strict=True))]
    elif any(missing):
        x = np.pad(x, [(0, count) for count in missing], constant_values=cval)
    return _reduce(x, block, func, func_kwargs or {})
