"""The grey-scale morphology of `scipy.ndimage`: erosion, dilation and their combinations."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._api.docstrings import documented
from ..._operations.dtypes import native
from ..._operations.reductions import MAXIMUM, MINIMUM
from ..._runtime.view import View
from .._calls import drop_in
from .._parameters import FILTERED, NDIMAGE
from .._recipe import Recipe
from ._arguments import real_image, recipe_for
from ._extremes import Window


def _add(recipe: Recipe, window: Window, reduction: int, x: View, y: View) -> None:
    """Add an erosion, which is a minimum, or a dilation, which is a maximum over the mirrored window."""
    (window.mirrored(x.ndim) if reduction == MAXIMUM else window).add_extreme(recipe, reduction, x, y)


def _morphology(reductions: list[int], image: Any, output: Any, window: Window) -> Any:
    if window.size is None and window.footprint is None and window.structure is None:
        raise ValueError("size, footprint, or structure must be specified")
    recipe = recipe_for(real_image(image), output)
    middles = [recipe.temporary(native(recipe.x.dtype)) for _ in reductions[1:]]
    for reduction, source, target in zip(reductions, [recipe.x, *middles], [*middles, recipe.y], strict=True):
        _add(recipe, window, reduction, source, target)
    return recipe


def _with_dilation(combine: np.ufunc, image: Any, output: Any, window: Window) -> Any:
    """`combine(dilation, erosion)`."""
    recipe = _morphology([MINIMUM], image, output if isinstance(output, np.ndarray) else None, window)
    dilated = recipe.temporary(native(recipe.x.dtype))
    _add(recipe, window, MAXIMUM, recipe.x, dilated)
    recipe.numpy(combine, dilated, recipe.y, recipe.y)
    return recipe


def _difference(recipe: Recipe) -> np.ufunc:
    return np.bitwise_xor if recipe.x.dtype.kind == recipe.y.dtype.kind == "b" else np.subtract


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def grey_erosion(
    input: ArrayLike,
    size: Any = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> np.ndarray:
    """The minimum of a window around each cell, less the structure's heights. NaN wins.

    Examples
    --------
    >>> nk.compat.ndimage.grey_erosion([1, 5, 2, 3, 0], 3)
    array([1, 1, 2, 0, 0])
    """
    return _morphology([MINIMUM], input, output, Window(size, footprint, structure, mode, cval, origin, axes))


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def grey_dilation(
    input: ArrayLike,
    size: Any = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> np.ndarray:
    """The maximum of a mirrored window around each cell, plus the structure's heights. NaN wins.

    Examples
    --------
    >>> nk.compat.ndimage.grey_dilation([1, 5, 2, 3, 0], 3)
    array([5, 5, 5, 3, 3])
    """
    return _morphology([MAXIMUM], input, output, Window(size, footprint, structure, mode, cval, origin, axes))


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def grey_opening(
    input: ArrayLike,
    size: Any = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> np.ndarray:
    """An erosion and then a dilation, which removes bright details.

    Examples
    --------
    >>> nk.compat.ndimage.grey_opening([1, 5, 2, 3, 0], 3)
    array([1, 2, 2, 2, 0])
    """
    return _morphology([MINIMUM, MAXIMUM], input, output, Window(size, footprint, structure, mode, cval, origin, axes))


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def grey_closing(
    input: ArrayLike,
    size: Any = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> np.ndarray:
    """A dilation and then an erosion, which removes dark details.

    Examples
    --------
    >>> nk.compat.ndimage.grey_closing([1, 5, 2, 3, 0], 3)
    array([5, 5, 3, 3, 3])
    """
    return _morphology([MAXIMUM, MINIMUM], input, output, Window(size, footprint, structure, mode, cval, origin, axes))


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def morphological_gradient(
    input: ArrayLike,
    size: Any = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> np.ndarray:
    """The dilation less the erosion. As in SciPy, an `output` that is no array is ignored.

    Examples
    --------
    >>> nk.compat.ndimage.morphological_gradient([1, 5, 2, 3, 0], 3)
    array([4, 4, 3, 3, 3])
    """
    return _with_dilation(np.subtract, input, output, Window(size, footprint, structure, mode, cval, origin, axes))


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def morphological_laplace(
    input: ArrayLike,
    size: Any = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> np.ndarray:
    """The dilation plus the erosion, less twice the image. As in SciPy, an `output` that is no array is ignored.

    Examples
    --------
    >>> nk.compat.ndimage.morphological_laplace([1, 5, 2, 3, 0], 3)
    array([ 4, -4,  3, -3,  3])
    """
    recipe = _with_dilation(np.add, input, output, Window(size, footprint, structure, mode, cval, origin, axes))
    for _ in range(2):
        recipe.numpy(np.subtract, recipe.y, recipe.x, recipe.y)
    return recipe


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def white_tophat(
    input: ArrayLike,
    size: Any = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> np.ndarray:
    """The image less its opening, which leaves the bright details.

    Examples
    --------
    >>> nk.compat.ndimage.white_tophat([1, 5, 2, 3, 0], 3)
    array([0, 3, 0, 1, 0])
    """
    window = Window(size, footprint, structure, mode, cval, origin, axes)
    recipe = _morphology([MINIMUM, MAXIMUM], input, output, window)
    recipe.numpy(_difference(recipe), recipe.x, recipe.y, recipe.y)
    return recipe


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def black_tophat(
    input: ArrayLike,
    size: Any = None,
    footprint: ArrayLike | None = None,
    structure: ArrayLike | None = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> np.ndarray:
    """The closing less the image, which leaves the dark details.

    Examples
    --------
    >>> nk.compat.ndimage.black_tophat([1, 5, 2, 3, 0], 3)
    array([4, 0, 1, 0, 3])
    """
    window = Window(size, footprint, structure, mode, cval, origin, axes)
    recipe = _morphology([MAXIMUM, MINIMUM], input, output, window)
    recipe.numpy(_difference(recipe), recipe.y, recipe.x, recipe.y)
    return recipe
