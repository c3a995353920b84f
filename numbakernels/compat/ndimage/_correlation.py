"""The correlations, convolutions and uniform filters of `scipy.ndimage`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._api.docstrings import documented
from ..._operations.filters import Pass
from .._calls import drop_in
from .._parameters import FILTERED, NDIMAGE
from ._arguments import box_lines, line_along, mirrored_origin, mode_of, placed, recipe_for
from ._sums import add_complex_weights, add_means, add_sums, weighted_box, weighted_line


def _operands(image: ArrayLike, weights: ArrayLike, cval: Any) -> tuple[np.ndarray, np.ndarray]:
    x, kernel = np.asarray(image), np.asarray(weights)
    if kernel.dtype.kind == "c" and x.dtype.kind != "c" and np.iscomplexobj(cval):
        raise ValueError("Cannot provide a complex-valued cval when the input is real.")
    return x, kernel


def _correlation(
    x: np.ndarray, weights: np.ndarray, as_pass: Callable[[np.ndarray], Pass], output: Any, cval: Any
) -> Any:
    recipe = recipe_for(x, output, has_complex_weights=weights.dtype.kind == "c")
    if weights.dtype.kind == "c":
        return add_complex_weights(recipe, as_pass(weights.real), as_pass(weights.imag), cval)
    return add_sums(recipe, [as_pass(weights)], cval)


def _along_axes(
    flips: bool, image: Any, weights: Any, output: Any, mode: Any, cval: Any, origin: Any, axes: Any
) -> Any:
    """Correlation conjugates the weights, and convolution does not."""
    x, kernel = _operands(image, weights, cval)
    box = placed("weights", kernel.shape, x.ndim, axes, origin)._replace(mode=mode_of(mode))
    if flips:
        box = box._replace(before=tuple(side - 1 - before for side, before in zip(box.shape, box.before, strict=True)))
    kernel = np.flip(kernel) if flips else kernel.conj()
    return _correlation(x, kernel, lambda part: weighted_box(box, part), output, cval)


def _along_line(
    flips: bool, image: Any, weights: Any, axis: int, output: Any, mode: Any, cval: Any, origin: Any
) -> Any:
    x, taps = _operands(image, weights, cval)
    if taps.ndim != 1 or not taps.size:
        raise RuntimeError("no filter weights given")
    line = line_along(x.ndim, axis, len(taps), mirrored_origin(len(taps), origin) if flips else origin, mode)
    return _correlation(x, taps[::-1] if flips else taps.conj(), lambda part: weighted_line(line, part), output, cval)


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def correlate(
    input: ArrayLike,
    weights: ArrayLike,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> np.ndarray:
    """Correlate with a kernel of any rank. Weights of 0 cost nothing.

    Examples
    --------
    >>> nk.compat.ndimage.correlate([1, 2, 3], [1, 10], mode="constant")
    array([10, 21, 32])
    """
    return _along_axes(False, input, weights, output, mode, cval, origin, axes)


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def convolve(
    input: ArrayLike,
    weights: ArrayLike,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> np.ndarray:
    """Convolve with a kernel of any rank. Weights of 0 cost nothing.

    Examples
    --------
    >>> nk.compat.ndimage.convolve([1, 2, 3], [1, 10], mode="constant")
    array([12, 23, 30])
    """
    return _along_axes(True, input, weights, output, mode, cval, origin, axes)


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def correlate1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> np.ndarray:
    """Correlate the lines along one axis.

    Examples
    --------
    >>> nk.compat.ndimage.correlate1d([[1, 2, 4]], [-1, 0, 1])
    array([[1, 3, 2]])
    """
    return _along_line(False, input, weights, axis, output, mode, cval, origin)


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def convolve1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> np.ndarray:
    """Convolve the lines along one axis.

    Examples
    --------
    >>> nk.compat.ndimage.convolve1d([[1, 2, 4]], [1, 0, -1])
    array([[1, 3, 2]])
    """
    return _along_line(True, input, weights, axis, output, mode, cval, origin)


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def uniform_filter(
    input: ArrayLike,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: complex = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
    nan_policy: str = "propagate",
) -> np.ndarray:
    """The mean of a box around each cell. NaN reaches only the boxes that hold it.

    Examples
    --------
    >>> nk.compat.ndimage.uniform_filter([1, np.nan, 1, 1, 1, 1], 3)
    array([nan, nan, nan,  1.,  1.,  1.])
    """
    x = np.asarray(input)
    return add_means(recipe_for(x, output), box_lines(x.ndim, axes, size, origin, mode), cval, nan_policy)


@drop_in
@documented(NDIMAGE, returns=FILTERED)
def uniform_filter1d(
    input: ArrayLike,
    size: int,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
    *,
    nan_policy: str = "propagate",
) -> np.ndarray:
    """The mean of some cells along one axis. NaN reaches only the windows that hold it.

    Examples
    --------
    >>> nk.compat.ndimage.uniform_filter1d([0.0, 3, 6, 0], 3)
    array([1., 3., 3., 2.])
    """
    x = np.asarray(input)
    recipe, line = recipe_for(x, output), line_along(x.ndim, axis, size, origin, mode)
    return add_means(recipe, {axis % x.ndim: line}, cval, nan_policy)
