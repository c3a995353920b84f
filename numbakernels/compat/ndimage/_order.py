"""The maximum, minimum, median, rank and percentile filters of `scipy.ndimage`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._api.docstrings import documented
from ..._operations.reductions import MAXIMUM, MINIMUM
from .._calls import drop_in
from .._parameters import FILTERED, NDIMAGE
from .._recipe import Recipe
from ._arguments import axes_of, for_each_axis, line_along, omits_nan, placed, real_image, recipe_for
from ._extremes import IGNORED_SIZE, WITHOUT_NAN, Window, add_box_extreme, add_rank


def _recipe_for(image: Any, output: Any, cval: Any, nan_policy: str) -> Recipe:
    """Cells are compared in the image's own type, so integers become floats if their padding is NaN to omit."""
    recipe = recipe_for(x := real_image(image), output)
    return (
        recipe_for(x.astype(float), output) if omits_nan(nan_policy, recipe, cval) and x.dtype.kind != "f" else recipe
    )


def _extreme(reduction: int, image: Any, output: Any, window: Window, nan_policy: str) -> Any:
    recipe = _recipe_for(image, output, window.cval, nan_policy)
    reduction = WITHOUT_NAN[reduction] if omits_nan(nan_policy, recipe, window.cval) else reduction
    window.add_extreme(recipe, reduction, recipe.x, recipe.y)
    return recipe


def _extreme_along(
    reduction: int, image: Any, size: int, axis: int, output: Any, mode: Any, cval: Any, origin: int, nan_policy: str
) -> Any:
    recipe = _recipe_for(image, output, cval, nan_policy)
    reduction = WITHOUT_NAN[reduction] if omits_nan(nan_policy, recipe, cval) else reduction
    add_box_extreme(recipe, reduction, [line_along(recipe.x.ndim, axis, size, origin, mode)], cval, recipe.x, recipe.y)
    return recipe


def _same_share(rank: int, count: int, area: int) -> int:
    """The rank among `count` cells that lies as far along as the middle of this one does among `area`."""
    return (2 * (rank + area if rank < 0 else rank) + 1) * count // (2 * area)


def _ranked(image: Any, rank_among: Callable[[int, int], int], output: Any, window: Window, nan_policy: str) -> Any:
    """`rank_among(count, area)` gives the rank among so many valid cells of a window that has `area` in all."""
    size, footprint, _, mode, cval, origin, axes = window
    recipe = _recipe_for(image, output, cval, nan_policy)
    x = recipe.image
    if footprint is None:
        if size is None:
            raise RuntimeError("no footprint or filter size provided")
        footprint = np.ones(for_each_axis(size, len(axes_of(axes, x.ndim))), bool)
    elif size is not None:
        recipe.warnings.append(IGNORED_SIZE)
    cells = np.asarray(footprint, bool)
    box, area = placed("footprint", cells.shape, x.ndim, axes, origin), int(np.count_nonzero(cells))
    if not area or not 0 <= (rank := rank_among(area, area)) < area:
        raise RuntimeError("rank not within filter footprint size")
    ranks = None
    if omits_nan(nan_policy, recipe, cval):
        ranks = np.array([0, *(rank_among(count, area) for count in range(1, area + 1))], np.int64).tobytes()
    add_rank(recipe, rank, box, cells, mode, cval, axes, ranks)
    return recipe


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def maximum_filter(
    input: ArrayLike,
    size: Any = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    nan_policy: str = "propagate",
) -> np.ndarray:
    """The largest value in a box or footprint around each cell. NaN wins.

    Examples
    --------
    >>> nk.compat.ndimage.maximum_filter([1, 5, 2, 3], 3)
    array([5, 5, 5, 3])
    """
    return _extreme(MAXIMUM, input, output, Window(size, footprint, None, mode, cval, origin, axes), nan_policy)


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def maximum_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    *,
    nan_policy: str = "propagate",
) -> np.ndarray:
    """The largest of some cells along one axis. NaN wins.

    Examples
    --------
    >>> nk.compat.ndimage.maximum_filter1d([1, 5, 2, 3], 3)
    array([5, 5, 5, 3])
    """
    return _extreme_along(MAXIMUM, input, size, axis, output, mode, cval, origin, nan_policy)


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def minimum_filter(
    input: ArrayLike,
    size: Any = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    nan_policy: str = "propagate",
) -> np.ndarray:
    """The smallest value in a box or footprint around each cell. NaN wins.

    Examples
    --------
    >>> nk.compat.ndimage.minimum_filter([1, 5, 2, 3], 3)
    array([1, 1, 2, 2])
    """
    return _extreme(MINIMUM, input, output, Window(size, footprint, None, mode, cval, origin, axes), nan_policy)


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def minimum_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: float = 0.0,
    origin: int = 0,
    *,
    nan_policy: str = "propagate",
) -> np.ndarray:
    """The smallest of some cells along one axis. NaN wins.

    Examples
    --------
    >>> nk.compat.ndimage.minimum_filter1d([1, 5, 2, 3], 3)
    array([1, 1, 2, 2])
    """
    return _extreme_along(MINIMUM, input, size, axis, output, mode, cval, origin, nan_policy)


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def median_filter(
    input: ArrayLike,
    size: Any = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    nan_policy: str = "propagate",
) -> np.ndarray:
    """The middle value in a box or footprint around each cell, or the larger of two. NaN sorts last.

    Examples
    --------
    >>> nk.compat.ndimage.median_filter([1, 9, 2, 3], 3)
    array([1, 2, 3, 3])
    """
    return _ranked(
        input, lambda count, _: count // 2, output, Window(size, footprint, None, mode, cval, origin, axes), nan_policy
    )


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def rank_filter(
    input: ArrayLike,
    rank: int,
    size: Any = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    nan_policy: str = "propagate",
) -> np.ndarray:
    """The value of some rank in a box or footprint around each cell. NaN sorts last.

    Examples
    --------
    >>> nk.compat.ndimage.rank_filter([1, 9, 2, 3], -2, 4)
    array([9, 2, 3, 3])
    """
    rank_among = functools.partial(_same_share, operator.index(rank))
    return _ranked(input, rank_among, output, Window(size, footprint, None, mode, cval, origin, axes), nan_policy)


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def percentile_filter(
    input: ArrayLike,
    percentile: float,
    size: Any = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    nan_policy: str = "propagate",
) -> np.ndarray:
    """A percentile of a box or footprint around each cell, without interpolation. NaN sorts last.

    Examples
    --------
    >>> nk.compat.ndimage.percentile_filter([1, 9, 2, 3], 25, 4)
    array([1, 1, 2, 3])
    """
    share = percentile + 100.0 if percentile < 0 else percentile
    if share < 0 or share > 100:
        raise RuntimeError("invalid percentile")
    window = Window(size, footprint, None, mode, cval, origin, axes)
    return _ranked(
        input, lambda count, _: min(int(float(count) * share / 100.0), count - 1), output, window, nan_policy
    )
