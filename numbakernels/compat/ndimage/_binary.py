"""The binary morphology of `scipy.ndimage`. An erosion runs as a minimum filter, and a dilation as a maximum."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._api.docstrings import documented
from ..._operations.filters import BinaryMorphology, Pass
from ..._operations.reductions import MAXIMUM, MINIMUM
from ..._runtime.program import assign
from ..._runtime.view import View
from .._calls import drop_in, run_once
from .._parameters import BINARY
from .._recipe import Recipe
from ._arguments import axes_of, for_each_axis, mirrored_origin, placed, real_image, recipe_for

_BOOL, _BYTE = np.dtype(bool), np.dtype(np.uint8)
_RESULT = """ndarray
    Of the input's shape, and of bool unless `output` is an array."""
_RESULT_OR_NONE = """ndarray of bool, or None
    Of the input's shape. As in SciPy, nothing is returned if `output` is an array."""


def _cells_of(structure: Any, count: int) -> np.ndarray:
    """The default is a cross along `count` axes."""
    return np.asarray(np.abs(np.indices((3,) * count) - 1).sum(0) <= 1 if structure is None else structure, bool)


def _pass(reduction: int, structure: Any, ndim: int, origin: Any, axes: Any) -> Pass:
    count = len(axes_of(axes, ndim))
    cells, origins = _cells_of(structure, count), for_each_axis(origin, count)
    if cells.ndim != count:
        raise RuntimeError("structure and input must have same dimensionality")
    if not cells.size:
        raise RuntimeError("structure must not be empty")
    if reduction == MAXIMUM:
        cells, origins = np.flip(cells), list(map(mirrored_origin, cells.shape, origins))
    return Pass(reduction, placed("structure", cells.shape, ndim, axes, origins).only(np.flatnonzero(cells)))


def _add_once_each(recipe: Recipe, passes: Sequence[Pass], border: bool, x: View, y: View) -> None:
    middles = [recipe.temporary(_BOOL) for _ in passes[1:]]
    for one, source, target in zip(passes, [x, *middles], [*middles, y], strict=True):
        recipe.add_filter([one], _BYTE, border, source, target)


def _morphology(
    reductions: Sequence[int],
    image: Any,
    structure: Any,
    iterations: Any,
    mask: Any,
    output: Any,
    border_value: Any,
    origin: Any,
    axes: Any,
) -> Any:
    if not hasattr(iterations, "__index__"):
        raise TypeError("iterations parameter should be an integer")
    array, repeats, border = real_image(image), max(operator.index(iterations), 0), bool(operator.index(border_value))
    passes = tuple(_pass(reduction, structure, array.ndim, origin, axes) for reduction in reductions)
    if mask is not None and np.shape(mask) != array.shape:
        raise RuntimeError("mask and input must have equal sizes")
    if isinstance(output, np.ndarray) and output.dtype.kind == "c":
        raise TypeError("Complex output type not supported")
    recipe = recipe_for(array, output if isinstance(output, np.ndarray) else bool)
    x, y = recipe.x, recipe.y if recipe.y.dtype == _BOOL else recipe.temporary(_BOOL)
    is_once = repeats == 1 and mask is None and passes[0].footprint.area > 0
    if x.dtype != _BOOL:
        is_y_free = not is_once or len(passes) > 1  # a lone pass cannot work in place
        converted = y if is_y_free else recipe.temporary(_BOOL)
        recipe.numpy(assign, converted, x)
        x = converted
    if is_once:
        _add_once_each(recipe, passes, border, x, y)
    else:
        allowed = None if mask is None else recipe.mask(real_image(mask))
        recipe.add(BinaryMorphology(passes, min(repeats, 2**62), border, allowed, x, y))
    if y != recipe.y:
        recipe.numpy(assign, recipe.y, y)
    return recipe


def _returning_nothing_if_given(output: Any, recipe: Recipe) -> Any:
    """For the functions that return nothing when they are given an array to fill."""
    if not isinstance(output, np.ndarray):
        return recipe
    recipe_for(recipe.image, real_image(output))  # only to check it
    return lambda: assign(output, run_once(recipe))


def _set_all(y: np.ndarray) -> None:
    y.fill(True)


def _without_holes(image: Any, structure: Any, origin: Any, axes: Any) -> Any:
    """It starts with every cell true, and erodes the background from the border inwards."""
    recipe = recipe_for(real_image(image), bool)
    flood = _pass(MAXIMUM, structure, recipe.image.ndim, origin, axes)._replace(reduction=MINIMUM)
    recipe.numpy(np.logical_not, recipe.x, background := recipe.temporary(_BOOL))
    recipe.numpy(_set_all, recipe.y)
    recipe.add(BinaryMorphology((flood,), 0, False, background, recipe.y, recipe.y))
    return recipe


def _matches(image: Any, hits: Any, misses: Any, hits_origin: Any, misses_origin: Any, axes: Any) -> Any:
    recipe = recipe_for(array := real_image(image), bool)
    hits = _cells_of(hits, len(axes_of(axes, array.ndim)))
    recipe.numpy(assign, truths := recipe.temporary(_BOOL), recipe.x)
    recipe.numpy(np.logical_not, truths, falsehoods := recipe.temporary(_BOOL))
    misses, misses_origin = ~hits if misses is None else misses, hits_origin if misses_origin is None else misses_origin
    for structure, origin, border, x, y in (
        (hits, hits_origin, False, truths, recipe.y),
        (misses, misses_origin, True, falsehoods, truths),
    ):
        if (erosion := _pass(MINIMUM, structure, array.ndim, origin, axes)).footprint.area:
            recipe.add_filter([erosion], _BYTE, border, x, y)
        else:
            recipe.numpy(_set_all, y)
    recipe.numpy(np.logical_and, recipe.y, truths, recipe.y)
    return recipe


@drop_in
@documented(BINARY, returns=_RESULT)
def binary_erosion(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    mask: ArrayLike | None = None,
    output: Any = None,
    border_value: int = 0,
    origin: Any = 0,
    brute_force: bool = False,
    *,
    axes: Any = None,
) -> np.ndarray:
    """Keep the cells around which the whole structure fits.

    Examples
    --------
    >>> nk.compat.ndimage.binary_erosion([1, 1, 1, 0])
    array([False,  True, False, False])
    """
    return _morphology([MINIMUM], input, structure, iterations, mask, output, border_value, origin, axes)


@drop_in
@documented(BINARY, returns=_RESULT)
def binary_dilation(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    mask: ArrayLike | None = None,
    output: Any = None,
    border_value: int = 0,
    origin: Any = 0,
    brute_force: bool = False,
    *,
    axes: Any = None,
) -> np.ndarray:
    """Put a copy of the structure at each true cell.

    Examples
    --------
    >>> nk.compat.ndimage.binary_dilation([0, 1, 0, 0])
    array([ True,  True,  True, False])
    """
    return _morphology([MAXIMUM], input, structure, iterations, mask, output, border_value, origin, axes)


@drop_in
@documented(BINARY, returns=_RESULT)
def binary_opening(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    output: Any = None,
    origin: Any = 0,
    mask: ArrayLike | None = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Any = None,
) -> np.ndarray:
    """Erode and then dilate, which removes what is smaller than the structure.

    Examples
    --------
    >>> nk.compat.ndimage.binary_opening([1, 1, 1, 0, 1])
    array([ True,  True,  True, False, False])
    """
    return _morphology([MINIMUM, MAXIMUM], input, structure, iterations, mask, output, border_value, origin, axes)


@drop_in
@documented(BINARY, returns=_RESULT)
def binary_closing(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    iterations: int = 1,
    output: Any = None,
    origin: Any = 0,
    mask: ArrayLike | None = None,
    border_value: int = 0,
    brute_force: bool = False,
    *,
    axes: Any = None,
) -> np.ndarray:
    """Dilate and then erode, which fills holes that are smaller than the structure.

    Examples
    --------
    >>> nk.compat.ndimage.binary_closing([0, 1, 0, 1, 0])
    array([False,  True,  True,  True, False])
    """
    return _morphology([MAXIMUM, MINIMUM], input, structure, iterations, mask, output, border_value, origin, axes)


@drop_in
@documented(BINARY, returns=_RESULT)
def binary_propagation(
    input: ArrayLike,
    structure: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    output: Any = None,
    border_value: int = 0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> np.ndarray:
    """Dilate within the mask until nothing changes.

    Examples
    --------
    >>> nk.compat.ndimage.binary_propagation([1, 0, 0, 0], mask=[1, 1, 0, 1])
    array([ True,  True, False, False])
    """
    return _morphology([MAXIMUM], input, structure, -1, mask, output, border_value, origin, axes)


@drop_in
@documented(BINARY, returns=_RESULT_OR_NONE)
def binary_fill_holes(
    input: ArrayLike, structure: ArrayLike | None = None, output: Any = None, origin: Any = 0, *, axes: Any = None
) -> np.ndarray | None:
    """Set the false cells that steps by the structure cannot reach from beyond the edges.

    Examples
    --------
    >>> nk.compat.ndimage.binary_fill_holes([0, 1, 0, 1, 0])
    array([False,  True,  True,  True, False])
    """
    return _returning_nothing_if_given(output, _without_holes(input, structure, origin, axes))


@drop_in
@documented(BINARY, returns=_RESULT_OR_NONE)
def binary_hit_or_miss(
    input: ArrayLike,
    structure1: ArrayLike | None = None,
    structure2: ArrayLike | None = None,
    output: Any = None,
    origin1: Any = 0,
    origin2: Any = None,
    *,
    axes: Any = None,
) -> np.ndarray | None:
    """Find the cells around which one structure covers only true cells, and another only false ones.

    Examples
    --------
    >>> nk.compat.ndimage.binary_hit_or_miss([1, 0, 1, 1], [0, 1, 0])
    array([ True, False, False, False])
    """
    return _returning_nothing_if_given(output, _matches(input, structure1, structure2, origin1, origin2, axes))
