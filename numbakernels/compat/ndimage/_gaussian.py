"""The Gaussian and derivative filters of `scipy.ndimage`."""

from __future__ import annotations

import numbers
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from ..._api.docstrings import documented
from ..._operations.filters import Pass
from .._calls import drop_in
from .._parameters import FILTERED, NDIMAGE
from .._recipe import Recipe
from ._arguments import axes_of, for_each_axis, line_along, omits_nan, recipe_for
from ._sums import add_means_of_valid, add_sums, weighted_line

_LEAST_SIGMA = 1e-15


def _gaussian_taps(sigma: Any, order: int, radius: int) -> np.ndarray:
    """A Gaussian's derivative is a Gaussian times a polynomial. Integer results depend on each rounding here."""
    if order < 0:
        raise ValueError("order must be non-negative")
    variance, places = sigma * sigma, np.arange(-radius, radius + 1)
    bell = np.exp(-0.5 / variance * places**2)
    powers = np.arange(order + 1)
    # (p * bell)' = (p' - p * x / variance) * bell
    differentiate = np.eye(order + 1, k=1) * powers + np.eye(order + 1, k=-1) / -variance
    polynomial = np.eye(order + 1)[0]
    for _ in range(order):
        polynomial = np.dot(differentiate, polynomial)
    return np.dot(np.power.outer(places, powers), polynomial) * (bell / bell.sum())


def _gaussian_pass(ndim: int, axis: int, sigma: Any, order: int, mode: Any, truncate: float, radius: Any) -> Pass:
    radius = int(truncate * float(sigma) + 0.5) if radius is None else radius
    if not isinstance(radius, numbers.Integral) or radius < 0:
        raise ValueError("Radius must be a nonnegative integer.")
    return _centred(ndim, axis, _gaussian_taps(sigma, order, int(radius))[::-1], mode)


def _centred(ndim: int, axis: int, taps: Any, mode: Any) -> Pass:
    return weighted_line(line_along(ndim, axis, len(taps), 0, mode), taps)


def _gaussian_passes(
    ndim: int, axes: Any, sigma: Any, order: Any, mode: Any, *, truncate: float = 4.0, radius: Any = None
) -> list[Pass]:
    axes = axes_of(axes, ndim)
    settings = zip(axes, *(for_each_axis(value, len(axes)) for value in (sigma, order, mode, radius)), strict=True)
    return [
        _gaussian_pass(ndim, axis, width, derivative, edge, truncate, reach)
        for axis, width, derivative, edge, reach in settings
        if width > _LEAST_SIGMA
    ]


def _blur(recipe: Recipe, passes: list[Pass], order: Any, cval: Any, nan_policy: str) -> Any:
    if not omits_nan(nan_policy, recipe, cval):
        return add_sums(recipe, passes, cval)
    if np.any(order):
        raise ValueError('nan_policy="omit" needs order=0, since the weights of a derivative sum to 0.')
    return add_means_of_valid(recipe, passes, cval)


def _edge_filter(smoothing: list[int], image: Any, axis: int, output: Any, mode: Any, cval: Any) -> Any:
    x = np.asarray(image)
    axis, modes = normalize_axis_index(axis, x.ndim), for_each_axis(mode, x.ndim)
    across = [_centred(x.ndim, other, smoothing, modes[other]) for other in range(x.ndim) if other != axis]
    return add_sums(recipe_for(x, output), [_centred(x.ndim, axis, [-1, 0, 1], modes[axis]), *across], cval)


def _root(y: np.ndarray) -> None:
    np.sqrt(y, y, casting="unsafe")


def _sum_over_axes(
    x: np.ndarray,
    derivative: Callable[[int, Any], list[Pass]],
    output: Any,
    mode: Any,
    cval: Any,
    axes: Any,
    is_norm: bool = False,
) -> Any:
    """Sum the derivatives along the axes, or take their norm. Each is first rounded to the result's dtype."""
    recipe, axes = recipe_for(x, output), axes_of(axes, x.ndim)
    if not axes:
        return add_sums(recipe, [], cval)
    total = recipe.y
    later = recipe.temporary(total.dtype) if len(axes) > 1 else total
    for number, (axis, edge) in enumerate(zip(axes, for_each_axis(mode, len(axes)), strict=True)):
        term = later if number else total
        add_sums(recipe, derivative(axis, edge), cval, term)
        if is_norm:
            recipe.numpy(np.multiply, term, term, term)
        if number:
            recipe.numpy(operator.iadd, total, term)
    if is_norm:
        recipe.numpy(_root, total)
    return recipe


def _only_along(ndim: int, axis: int, order: int) -> list[int]:
    return [order if other == axis else 0 for other in range(ndim)]


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def gaussian_filter(
    input: ArrayLike,
    sigma: Any,
    order: Any = 0,
    output: Any = None,
    mode: Any = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    axes: Any = None,
    nan_policy: str = "propagate",
) -> np.ndarray:
    """Blur with a Gaussian, or with one of its derivatives.

    Examples
    --------
    >>> nk.compat.ndimage.gaussian_filter([0, 0, 100, 0, 0], 1)
    array([ 5, 24, 39, 24,  5])
    """
    x = np.asarray(input)
    passes = _gaussian_passes(x.ndim, axes, sigma, order, mode, truncate=truncate, radius=radius)
    return _blur(recipe_for(x, output), passes, order, cval, nan_policy)


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def gaussian_filter1d(
    input: ArrayLike,
    sigma: float,
    axis: int = -1,
    order: int = 0,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    truncate: float = 4.0,
    *,
    radius: Any = None,
    nan_policy: str = "propagate",
) -> np.ndarray:
    """Blur along one axis with a Gaussian, or with one of its derivatives.

    Examples
    --------
    >>> nk.compat.ndimage.gaussian_filter1d([0, 0, 100, 0, 0], 1)
    array([ 5, 24, 39, 24,  5])
    """
    x = np.asarray(input)
    passes = [_gaussian_pass(x.ndim, axis, sigma, order, mode, truncate, radius)]
    return _blur(recipe_for(x, output), passes, order, cval, nan_policy)


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def gaussian_laplace(
    input: ArrayLike,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: complex = 0.0,
    *,
    axes: Any = None,
    **kwargs: Any,
) -> np.ndarray:
    """The sum of the second derivatives of a Gaussian blur.

    Examples
    --------
    >>> nk.compat.ndimage.gaussian_laplace([0, 0, 100, 0, 0], 1)
    array([ 19,   0, -39,   0,  19])
    """
    x = np.asarray(input)
    listed = axes_of(axes, x.ndim)
    sigmas = for_each_axis(sigma, len(listed))
    if len(listed) < x.ndim:
        sigmas = [sigmas[listed.index(axis)] if axis in listed else 0 for axis in range(x.ndim)]

    def derivative(axis: int, edge: Any) -> list[Pass]:
        return _gaussian_passes(x.ndim, None, sigmas, _only_along(x.ndim, axis, 2), edge, **kwargs)

    return _sum_over_axes(x, derivative, output, mode, cval, axes)


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def gaussian_gradient_magnitude(
    input: ArrayLike,
    sigma: Any,
    output: Any = None,
    mode: Any = "reflect",
    cval: complex = 0.0,
    *,
    axes: Any = None,
    **kwargs: Any,
) -> np.ndarray:
    """The length of the gradient of a Gaussian blur. As in SciPy, the blur covers all axes.

    Examples
    --------
    >>> nk.compat.ndimage.gaussian_gradient_magnitude([0, 0, 100, 0, 0], 1)
    array([ 9, 24,  0, 24,  9])
    """
    x = np.asarray(input)

    def derivative(axis: int, edge: Any) -> list[Pass]:
        return _gaussian_passes(x.ndim, None, sigma, _only_along(x.ndim, axis, 1), edge, **kwargs)

    return _sum_over_axes(x, derivative, output, mode, cval, axes, is_norm=True)


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def laplace(
    input: ArrayLike, output: Any = None, mode: Any = "reflect", cval: complex = 0.0, *, axes: Any = None
) -> np.ndarray:
    """The sum of the second differences.

    Examples
    --------
    >>> nk.compat.ndimage.laplace([0, 1, 4, 9])
    array([ 1,  2,  2, -5])
    """
    x = np.asarray(input)
    return _sum_over_axes(x, lambda axis, edge: [_centred(x.ndim, axis, [1, -2, 1], edge)], output, mode, cval, axes)


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def sobel(
    input: ArrayLike, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: complex = 0.0
) -> np.ndarray:
    """The central difference along one axis, smoothed by 1, 2, 1 along the others.

    Examples
    --------
    >>> nk.compat.ndimage.sobel([[0, 1, 3]])
    array([[ 4, 12,  8]])
    """
    return _edge_filter([1, 2, 1], input, axis, output, mode, cval)


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def prewitt(
    input: ArrayLike, axis: int = -1, output: Any = None, mode: Any = "reflect", cval: complex = 0.0
) -> np.ndarray:
    """The central difference along one axis, smoothed by 1, 1, 1 along the others.

    Examples
    --------
    >>> nk.compat.ndimage.prewitt([[0, 1, 3]])
    array([[3, 9, 6]])
    """
    return _edge_filter([1, 1, 1], input, axis, output, mode, cval)
