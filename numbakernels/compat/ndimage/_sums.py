"""Adds weighted sums and means to a recipe. Terms are summed in SciPy's order, so that they round as SciPy's do."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import numpy as np

from ..._operations.dtypes import FLOAT32, FLOAT64, INT64, largest_magnitude, magnitude, native
from ..._operations.filters import Footprint, Gaps, Pass, RunningMean, between_passes
from ..._operations.geometry import CONSTANT
from ..._operations.reductions import MEAN, WEIGHTED
from ..._runtime.program import assign
from ..._runtime.view import View
from .._recipe import Recipe
from ._arguments import omits_nan

_EPSILON = np.finfo(float).eps
_WORTH_READING = 1 << 15  # cells


def weighted_line(line: Footprint, weights: Any) -> Pass:
    """SciPy starts a symmetric or antisymmetric line from its middle, and any other from its end."""
    taps = np.asarray(weights, float)
    middle, cells, partner_sign = len(taps) // 2, len(taps), 0
    with np.errstate(invalid="ignore"):
        for sign in (-1, 1) if len(taps) % 2 else ():
            if not (np.abs(taps[:middle] - sign * taps[:middle:-1]) > _EPSILON).any():
                cells, partner_sign = middle + 1, sign
    order = np.arange(-1, cells - 1) % cells
    return Pass(WEIGHTED, line.only(order), taps[order], partner_sign)


def weighted_box(box: Footprint, weights: np.ndarray) -> Pass:
    """SciPy skips negligible weights, so NaN under them does not spread."""
    taps = weights.astype(float).ravel()
    cells = np.flatnonzero(np.abs(taps) > _EPSILON)
    return Pass(WEIGHTED, box.only(cells), taps[cells])


def _is_exact_in_single_precision(passes: Sequence[Pass], x: View, y: View, fill: float) -> bool:
    """Whether all sums are integers below 2**24. Then float32 is exact, and twice as many fit in a vector."""
    if not all(view.dtype.kind in "biu" and view.dtype.itemsize <= 2 for view in (x, y)) or not fill.is_integer():
        return False
    largest = max(magnitude(x.dtype), magnitude(y.dtype), 255, abs(fill))
    for one in passes:
        weights = np.array(one.footprint.area) if one.weights is None else one.weights
        if (weights != np.rint(weights)).any() or 2 * np.abs(weights).sum() * largest >= 2**24:
            return False
    return True


def _clear(y: np.ndarray) -> None:
    y.fill(0)


def _add_real_sums(recipe: Recipe, passes: Sequence[Pass], x: View, y: View, fill: float) -> None:
    if not passes[0].footprint.area:
        return recipe.numpy(_clear, y)
    work = FLOAT32 if _is_exact_in_single_precision(passes, x, y, fill) else FLOAT64
    recipe.add_filter(passes, work, fill, x, y)


def add_sums(recipe: Recipe, passes: Sequence[Pass], cval: Any, y: View | None = None) -> Any:
    """Filter the recipe's input into `y`, or into its result. Real and imaginary parts are filtered separately."""
    x, y = recipe.x, y or recipe.y
    if not passes:
        recipe.numpy(assign, y, x)
        return recipe
    fills = (complex(cval).real, complex(cval).imag) if x.dtype.kind == "c" else (float(cval),)
    for source, target, fill in zip(x.parts(), y.parts(), fills, strict=True):
        _add_real_sums(recipe, passes, source, target, fill)
    return recipe


def add_means_of_valid(recipe: Recipe, passes: Sequence[Pass], cval: Any) -> Any:
    """Add weighted means that leave NaN out."""
    if not passes:
        return add_sums(recipe, passes, cval)
    recipe.add_filter(passes, FLOAT64, float(cval), recipe.x, recipe.y, Gaps())
    return recipe


def add_complex_weights(recipe: Recipe, real: Pass, imaginary: Pass, cval: Any) -> Recipe:
    images, results, fill = recipe.x.parts(), recipe.y.parts(), complex(cval)
    for weights, result in zip((real, imaginary), results, strict=True):
        _add_real_sums(recipe, [weights], images[0], result, fill.real)
    if len(images) > 1:
        product = recipe.temporary(native(images[1].dtype))
        for weights, result, combine in zip((imaginary, real), results, (np.subtract, np.add), strict=True):
            _add_real_sums(recipe, [weights], images[1], product, fill.imag)
            recipe.numpy(combine, result, product, result)
    return recipe


def _sums_are_exact(recipe: Recipe, lines: Collection[Footprint], fill: float) -> bool:
    """Whether float64 holds every sum exactly. A large int64 image is read to see if its values are small."""
    x, y = recipe.x, recipe.y
    border = fill if any(line.mode == CONSTANT for line in lines) else 0.0
    if x.dtype.kind not in "biu" or not border.is_integer():
        return False
    largest = max(magnitude(x.dtype), magnitude(y.dtype) if len(lines) > 1 else 0)
    if x.dtype == y.dtype == INT64:
        recipe.suits_any_shape = False
        if recipe.image.size >= _WORTH_READING:
            largest, recipe.is_reusable = largest_magnitude(recipe.image), False
    return 2 * max(line.area for line in lines) * max(largest, 255, abs(border)) < 2**53


def add_means(recipe: Recipe, lines: Mapping[int, Footprint], cval: Any, nan_policy: str) -> Any:
    """Add a box mean, given as 1-D windows by axis.

    An integer result is truncated, which exposes the last bit of the mean. So unless the sums are exact, it needs
    SciPy's running sum, with the same rounding errors.
    """
    source, y, passes = recipe.x, recipe.y, [Pass(MEAN, line) for line in lines.values()]
    if omits_nan(nan_policy, recipe, cval):
        return add_means_of_valid(recipe, passes, cval)
    if not lines or y.dtype.kind in "fc" or _sums_are_exact(recipe, lines.values(), float(cval)):
        return add_sums(recipe, passes, cval)
    other = recipe.temporary(y.dtype) if len(lines) > 1 else y
    for following, (axis, line) in zip(reversed(range(len(lines))), lines.items(), strict=True):
        target = between_passes(other if following % 2 else y) if following else y  # the two take turns
        recipe.add(RunningMean(axis, line, float(cval), source, target))
        source = target
    return recipe
