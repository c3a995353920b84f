"""`convolve`, as in `astropy.convolution`. It takes Astropy's kernels and quantities, and does not need Astropy."""

from __future__ import annotations

import functools
import math
import sys
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._api.docstrings import documented
from .._backends.arrays import is_lazy, with_mask
from .._operations.dtypes import FLOAT64
from .._operations.filters import Footprint, Gaps, Pass
from .._operations.geometry import CIRCULAR, CONSTANT, REPLICATE
from .._operations.reductions import WEIGHTED
from .._runtime.warning import warn_caller
from ._calls import drop_in, drop_in_of_any_array, run_once
from ._parameters import ASTROPY
from ._recipe import Recipe

__all__ = ["convolve"]

_BOUNDARIES = {None: CONSTANT, "fill": CONSTANT, "extend": REPLICATE, "wrap": CIRCULAR}
_LEAST_SUM = 0.01  # of a kernel that can be normalised
_ROUNDING = 1e-13  # by which a tap may differ from the product of its lines


class _Settings(NamedTuple):
    boundary: str | None
    fill: float
    nan_treatment: str
    normalises: bool
    keeps_gaps: bool
    tolerance: float


def __dir__() -> list[str]:
    return __all__


def _astropys(module: str, name: str, otherwise: Any) -> Any:
    """One of Astropy's classes, if the program has imported the module that it comes from."""
    return getattr(sys.modules.get(f"astropy.{module}"), name, otherwise)


def _warn(message: str) -> None:
    warn_caller(message, _astropys("utils.exceptions", "AstropyUserWarning", UserWarning))


def _is_kernel(value: Any) -> bool:
    return isinstance(value, _astropys("convolution", "Kernel", ()))


def _numbers_of(name: str, value: Any) -> Any:
    """The plain, masked or lazy array within a kernel object or a quantity."""
    value = value.array if _is_kernel(value) else value.value if hasattr(value, "unit") else value
    try:
        array = value if is_lazy(value) and name == "array" else with_mask(value)
        return array if array.dtype.char in "?bBhHiIlLqQefd" else array.astype(float)
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of real numbers: {error}") from None


def _with_nan_where_masked(x: Any, mask: Any) -> Any:
    """A Dask array's masks are those of its chunks."""
    if np.ma.is_masked(x) or isinstance(getattr(x, "_meta", None), np.ma.MaskedArray):
        x = x.map_blocks(_filled, meta=np.empty((0,) * x.ndim)) if is_lazy(x) else _filled(x)
    if mask is not None:
        if np.shape(mask) != x.shape[: np.ndim(mask)]:
            raise ValueError(f"mask must have the array's shape {x.shape}, got {np.shape(mask)}.")
        masked = (mask if is_lazy(mask) and is_lazy(x) else np.asarray(mask)) != 0
        x = np.where(masked[(..., *[None] * (x.ndim - masked.ndim))], np.nan, x)
    return x if is_lazy(x) else np.asarray(x)


def _filled(x: np.ndarray) -> np.ndarray:
    return np.ma.filled(x.astype(float), np.nan)


def _check_shapes(shape: tuple[int, ...], sides: tuple[int, ...], boundary: str | None) -> None:
    size_error = _astropys("convolution.utils", "KernelSizeError", ValueError)
    if not all(side % 2 for side in sides):
        raise size_error(f"each side of the kernel must be odd, got {sides}.")
    if len(shape) != len(sides):
        raise ValueError(f"array and kernel must have as many axes, got shapes {shape} and {sides}.")
    if not shape or 0 in shape:
        raise ValueError(f"array needs at least one axis and one cell, got shape {shape}.")
    if boundary is None and any(np.less(shape, sides)):
        raise size_error(f"under boundary=None the kernel must fit in the array, got shapes {sides} and {shape}.")


def _gaps_for(x: Any, total: float, settings: _Settings) -> Gaps:
    """`total` is the sum of the weights. If it is about 0 they cannot interpolate, so the image is searched for NaN."""
    interpolates = settings.nan_treatment == "interpolate"
    if total < _LEAST_SUM or abs(total) <= settings.tolerance:
        is_padded_with_nan = settings.boundary == "fill" and np.isnan(settings.fill)
        if interpolates and (is_padded_with_nan or is_lazy(x) or np.isnan(x.min())):
            raise ValueError(
                f"a kernel whose sum is about 0 or less ({total}) cannot interpolate NaN. Use nan_treatment='fill'."
            )
        if settings.normalises:
            raise ValueError(
                f"a kernel whose sum is about 0 or less ({total}) cannot be normalised. Use normalize_kernel=False."
            )
        interpolates = False
    if interpolates:
        return Gaps(True, settings.keeps_gaps, 1.0 if settings.normalises else total)
    return Gaps(False, settings.keeps_gaps, 1 / total if settings.normalises else 1.0)


def _clear_margins(margins: tuple[int, ...], keeps_gaps: bool, x: np.ndarray, y: np.ndarray) -> None:
    for axis, margin in enumerate(margins):
        for part in slice(margin), slice(y.shape[axis] - margin, None):
            place = (*[slice(None)] * axis, part)
            y[place] = np.where(np.isnan(x[place]), np.nan, 0) if keeps_gaps else 0


def _warn_of_wide_gaps(y: np.ndarray) -> None:
    if np.isnan(y.min()):
        _warn("the result has NaN, since a gap is wider than the kernel. A larger kernel would fill it.")


def _factors(taps: np.ndarray) -> dict[int, np.ndarray] | None:
    """The lines by axis, each with a sum of 1, if the kernel is their outer product as a Gaussian or a box is."""
    if np.greater(taps.shape, 1).sum() < 2 or not 0 < taps.min() <= taps.max() < 1e300:
        return None
    axes, shares = range(taps.ndim), taps / taps.sum()
    lines = [shares.sum(tuple(other for other in axes if other != axis), keepdims=True) for axis in axes]
    if not np.allclose(math.prod(lines), shares, _ROUNDING, 0):
        return None
    return {axis: line.ravel() for axis, line in enumerate(lines) if line.size > 1}


def _recipe_for(
    x: np.ndarray, weights: np.ndarray, boundary: str | None, fill: float, gaps: Gaps, dtype: Any
) -> Recipe:
    """Every tap counts, however small: in a wide gap, the kernel's faint tails are all that reach a valid cell."""
    recipe, margins = Recipe(x, dtype), tuple(side // 2 for side in weights.shape)
    mode, taps = _BOUNDARIES[boundary], np.flip(weights)
    if lines := _factors(taps):
        windows = [Footprint.line(x.ndim, axis, len(line), margins[axis], mode) for axis, line in lines.items()]
        passes = list(map(functools.partial(Pass, WEIGHTED), windows, lines.values()))
        gaps = gaps if gaps.are_omitted else gaps._replace(scale=gaps.scale * float(taps.sum()))
    else:
        passes = [Pass(WEIGHTED, Footprint(taps.shape, margins, mode), taps.ravel())]
    recipe.add_filter(passes, FLOAT64, fill, recipe.x, recipe.y, gaps)
    if boundary is None:
        recipe.numpy(_clear_margins, margins, gaps.are_kept, recipe.x, recipe.y)
    return recipe


@drop_in
def _unchecked(
    input: np.ndarray, weights: np.ndarray, boundary: str | None, fill: float, gaps: Gaps, dtype: Any
) -> Any:
    """As a drop-in of its own, it runs on the blocks of a Dask array."""
    return _recipe_for(input, weights, boundary, fill, gaps, dtype)


def _like(given: Any, kernel: Any, y: Any) -> Any:
    """The result as long doubles, a quantity or a kernel object, if the given array is such."""
    if getattr(given, "dtype", None) == np.longdouble:
        y = y.astype(np.longdouble)
    if not _is_kernel(given):
        return y if getattr(given, "unit", None) is None else y << given.unit
    result = getattr(sys.modules["astropy.convolution"], f"Kernel{y.ndim}D")(array=y)
    result._is_bool, result._separable = False, given.separable and (not _is_kernel(kernel) or kernel.separable)
    return result


def _convolution(given: Any, kernel: Any, mask: Any, settings: _Settings) -> Any:
    if settings.boundary not in _BOUNDARIES:
        raise ValueError(f"boundary must be one of {list(_BOUNDARIES)}, got {settings.boundary!r}.")
    if settings.nan_treatment not in ("interpolate", "fill"):
        raise ValueError(f"nan_treatment must be 'interpolate' or 'fill', got {settings.nan_treatment!r}.")
    if isinstance(given, _astropys("nddata", "NDData", ())):
        given, mask = given.data, given.mask if mask is None else mask
    x, weights = _numbers_of("array", given), _numbers_of("kernel", kernel)
    if np.ma.is_masked(weights):
        raise ValueError("kernel has masked entries. Give them a weight with kernel.filled(0).")
    if _is_kernel(given) and _is_kernel(kernel):
        _warn("two kernel objects are convolved with the default boundary, fill, NaN treatment and normalisation.")
        settings = settings._replace(boundary="fill", fill=0, nan_treatment="interpolate", normalises=True)
    _check_shapes(x.shape, weights.shape, settings.boundary)
    dtype = x.dtype if x.dtype.kind == "f" and hasattr(given, "dtype") else FLOAT64
    x, weights = _with_nan_where_masked(x, mask), np.asarray(weights, float)
    gaps = _gaps_for(x, float(weights.sum()), settings)
    arguments = x, weights, settings.boundary, float(settings.fill), gaps, dtype
    if is_lazy(x):
        return lambda: _unchecked(*arguments)
    recipe = _recipe_for(*arguments)
    recipe.suits_any_shape = False
    recipe.is_reusable &= gaps.are_omitted or settings.nan_treatment == "fill"  # or else the image's values decided
    if gaps.are_omitted and not gaps.are_kept:
        recipe.numpy(_warn_of_wide_gaps, recipe.y)
    is_plain = type(given) is np.ndarray and given.dtype != np.longdouble
    return recipe if is_plain else lambda: _like(given, kernel, run_once(recipe))


@drop_in_of_any_array
@documented(ASTROPY)
def convolve(
    array: ArrayLike,
    kernel: ArrayLike,
    boundary: str | None = "fill",
    fill_value: float = 0.0,
    nan_treatment: str = "interpolate",
    normalize_kernel: bool = True,
    mask: ArrayLike | None = None,
    preserve_nan: bool = False,
    normalization_zero_tol: float = 1e-8,
) -> np.ndarray:
    """Convolve an array that may have gaps, and fill those from their neighbours.

    Returns
    -------
    ndarray
        Of the array's shape, and of its dtype if that is a float, or else of float64. Sums are in float64.
        A quantity keeps its unit, and a kernel object gives another.

    Examples
    --------
    >>> nk.compat.astropy.convolve([1, np.nan, 3], [1, 1, 1], "extend")
    array([1., 2., 3.])
    """
    settings = fill_value, nan_treatment, bool(normalize_kernel), bool(preserve_nan), normalization_zero_tol
    return _convolution(array, kernel, mask, _Settings(boundary, *settings))
