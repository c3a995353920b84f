"""The maximum, minimum, median, rank and percentile filters of `scipy.ndimage`."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._api.docstrings import documented
from ..._operations.reductions import MAXIMUM, MINIMUM
from .._calls import drop_in
from .._parameters import FILTERED, NDIMAGE
from ._arguments import axes_of, for_each_axis, line_along, placed, real_image, recipe_for
from ._extremes import IGNORED_SIZE, Window, add_box_extreme, add_rank


def _extreme(reduction: int, image: Any, output: Any, window: Window) -> Any:
    recipe = recipe_for(real_image(image), output)
    window.add_extreme(recipe, reduction, recipe.x, recipe.y)
    return recipe


def _extreme_along(
    reduction: int, image: Any, size: int, axis: int, output: Any, mode: Any, cval: Any, origin: int
) -> Any:
    recipe = recipe_for(real_image(image), output)
    add_box_extreme(recipe, reduction, [line_along(recipe.x.ndim, axis, size, origin, mode)], cval, recipe.x, recipe.y)
    return recipe


def _ranked(image: Any, rank_among: Callable[[int], int], output: Any, window: Window) -> Any:
    size, footprint, _, mode, cval, origin, axes = window
    recipe = recipe_for(x := real_image(image), output)
    if footprint is None:
        if size is None:
            raise RuntimeError("no footprint or filter size provided")
        footprint = np.ones(for_each_axis(size, len(axes_of(axes, x.ndim))), bool)
    elif size is not None:
        recipe.warnings.append(IGNORED_SIZE)
    cells = np.asarray(footprint, bool)
    box, area = placed("footprint", cells.shape, x.ndim, axes, origin), int(np.count_nonzero(cells))
    if not -area <= (rank := rank_among(area)) < area:
        raise RuntimeError("rank not within filter footprint size")
    add_rank(recipe, rank % area, box, cells, mode, cval, axes)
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
) -> np.ndarray:
    """The largest value in a box or footprint around each cell. NaN wins.

    Examples
    --------
    >>> nk.compat.ndimage.maximum_filter([1, 5, 2, 3], 3)
    array([5, 5, 5, 3])
    """
    return _extreme(MAXIMUM, input, output, Window(size, footprint, None, mode, cval, origin, axes))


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
) -> np.ndarray:
    """The largest of some cells along one axis. NaN wins.

    Examples
    --------
    >>> nk.compat.ndimage.maximum_filter1d([1, 5, 2, 3], 3)
    array([5, 5, 5, 3])
    """
    return _extreme_along(MAXIMUM, input, size, axis, output, mode, cval, origin)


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
) -> np.ndarray:
    """The smallest value in a box or footprint around each cell. NaN wins.

    Examples
    --------
    >>> nk.compat.ndimage.minimum_filter([1, 5, 2, 3], 3)
    array([1, 1, 2, 2])
    """
    return _extreme(MINIMUM, input, output, Window(size, footprint, None, mode, cval, origin, axes))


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
) -> np.ndarray:
    """The smallest of some cells along one axis. NaN wins.

    Examples
    --------
    >>> nk.compat.ndimage.minimum_filter1d([1, 5, 2, 3], 3)
    array([1, 1, 2, 2])
    """
    return _extreme_along(MINIMUM, input, size, axis, output, mode, cval, origin)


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
) -> np.ndarray:
    """The middle value in a box or footprint around each cell, or the larger of two. NaN sorts last.

    Examples
    --------
    >>> nk.compat.ndimage.median_filter([1, 9, 2, 3], 3)
    array([1, 2, 3, 3])
    """
    return _ranked(input, lambda area: area // 2, output, Window(size, footprint, None, mode, cval, origin, axes))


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
) -> np.ndarray:
    """The value of some rank in a box or footprint around each cell. NaN sorts last.

    Examples
    --------
    >>> nk.compat.ndimage.rank_filter([1, 9, 2, 3], -2, 4)
    array([9, 2, 3, 3])
    """
    index = operator.index(rank)
    return _ranked(input, lambda _: index, output, Window(size, footprint, None, mode, cval, origin, axes))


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
    return _ranked(input, lambda area: min(int(float(area) * share / 100.0), area - 1), output, window)
