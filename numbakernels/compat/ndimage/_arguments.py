"""Checks the arguments that the ndimage filters share, with SciPy's rules and exception types."""

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from ..._operations.arguments import one_of
from ..._operations.dtypes import native
from ..._operations.filters import Footprint
from ..._operations.geometry import CIRCULAR, CONSTANT, REFLECT, REPLICATE, SYMMETRIC
from .._recipe import Recipe

_MODES = {
    "constant": CONSTANT, "grid-constant": CONSTANT, "nearest": REPLICATE, "mirror": REFLECT,
    "reflect": SYMMETRIC, "grid-mirror": SYMMETRIC, "wrap": CIRCULAR, "grid-wrap": CIRCULAR,
}  # fmt: skip


def mode_of(mode: Any, context: str = "") -> int:
    if not isinstance(mode, str) and np.iterable(mode):
        raise RuntimeError(f"A sequence of modes is not supported{context}")
    if mode not in _MODES:
        raise RuntimeError("boundary mode not supported")
    return _MODES[mode]


def for_each_axis(value: Any, count: int) -> list:
    values = list(value) if np.iterable(value) and not isinstance(value, str) else [value] * count
    if len(values) != count:
        raise RuntimeError("sequence argument must have length equal to input rank")
    return values


def axes_of(axes: Any, ndim: int) -> list[int]:
    if axes is None:
        return list(range(ndim))
    if not np.isscalar(axes) and not np.iterable(axes):
        raise ValueError("axes must be an integer, iterable of integers, or None")
    listed: Any = axes if np.iterable(axes) else [axes]
    given = list(map(operator.index, listed))
    for axis in given:
        if not -ndim <= axis < ndim:
            raise ValueError(f"specified axis: {axis} is out of range")
    if len({axis % ndim for axis in given}) < len(given):
        raise ValueError("axes must be unique")
    return [axis % ndim for axis in given]


def _cells_before(size: int, origin: Any) -> int:
    before = size // 2 + operator.index(origin)
    if not 0 <= before < size:
        raise ValueError(
            f"invalid origin {origin}: for size {size} it must lie from {-(size // 2)} to {(size - 1) // 2}"
        )
    return before


def mirrored_origin(size: int, origin: Any) -> int:
    """The origin that a window has after it is flipped."""
    return -operator.index(origin) - (1 - int(size) % 2)


def line_along(ndim: int, axis: int, size: Any, origin: Any, mode: Any) -> Footprint:
    if size < 1:
        raise RuntimeError("incorrect filter size")
    size, axis = operator.index(size), normalize_axis_index(axis, ndim)
    return Footprint.line(ndim, axis, size, _cells_before(size, origin), mode_of(mode))


def box_lines(ndim: int, axes: Any, size: Any, origin: Any, mode: Any) -> dict[int, Footprint]:
    """Split a box into 1-D windows, keyed by their axes. Axes of size 1 are left out."""
    axes = axes_of(axes, ndim)
    settings = zip(axes, *(for_each_axis(value, len(axes)) for value in (size, origin, mode)), strict=True)
    return {axis: line_along(ndim, axis, int(side), shift, edge) for axis, side, shift, edge in settings if side > 1}


def placed(name: str, shape: tuple[int, ...], ndim: int, axes: Any, origin: Any) -> Footprint:
    """Extend a window of `shape`, which lies along the sorted `axes`, to all the image's axes, in constant mode."""
    axes = axes_of(axes, ndim)
    if len(shape) != len(axes) or 0 in shape:
        raise RuntimeError(f"{name}.ndim ({np.count_nonzero(shape)}) must match len(axes) ({len(axes)})")
    origins = dict(zip(axes if len(axes) < ndim else range(ndim), for_each_axis(origin, len(axes)), strict=True))
    sides = dict(zip(sorted(axes), shape, strict=True))
    shape = tuple(sides.get(axis, 1) for axis in range(ndim or 1))
    return Footprint(shape, tuple(_cells_before(side, origins.get(i, 0)) for i, side in enumerate(shape)), CONSTANT)


def omits_nan(nan_policy: str, recipe: Recipe, cval: Any) -> bool:
    """Whether the filter has NaN to leave out. An image of integers has none, but its padding may."""
    if one_of("nan_policy", nan_policy, ("propagate", "omit")) == "propagate":
        return False
    if recipe.x.dtype.kind in "biu" and cval == cval:
        return False
    if recipe.x.dtype.kind == "c" or recipe.y.dtype.kind != "f":
        raise TypeError(
            f'nan_policy="omit" needs a real input and a result of floats, got {recipe.x.dtype} and {recipe.y.dtype}.'
        )
    return True


def real_image(image: Any) -> np.ndarray:
    x = np.asarray(image)
    if x.dtype.kind == "c":
        raise TypeError("Complex type not supported")
    return x


def recipe_for(x: np.ndarray, output: Any, has_complex_weights: bool = False) -> Recipe:
    """`output` is an array to fill, a dtype, or None for the input's."""
    out = None if output is None or isinstance(output, type | np.dtype | str) else np.asarray(output)
    dtype = out.dtype if out is not None else native(x.dtype) if output is None else np.dtype(output)
    if x.dtype.kind not in "biufc" or dtype.kind not in "biufc":
        raise RuntimeError("output must have numeric dtype" if isinstance(output, str) else "array type not supported")
    if x.dtype.char in "gG" or dtype.char in "gG":
        raise RuntimeError("array type not supported: long double would be rounded to float64. Use .astype(float).")
    if out is not None and out.shape != x.shape:
        raise RuntimeError("output shape not correct")
    if out is not None and not out.flags.writeable:
        raise ValueError("output array is read-only.")
    is_complex = has_complex_weights or x.dtype.kind == "c"
    is_promoted = is_complex and dtype.kind != "c"
    if is_promoted and (out is not None or isinstance(output, str)):
        raise RuntimeError("output must have complex dtype")
    recipe = Recipe(x, np.promote_types(dtype, np.complex64) if is_promoted else dtype, out=out, is_real=not is_complex)
    if is_promoted and output is not None:
        recipe.warnings.append("promoting specified output dtype to complex")
    return recipe
