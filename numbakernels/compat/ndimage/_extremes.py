"""Adds maxima, minima and ranks to a recipe. They keep the image's own type wherever that gives SciPy's result."""

from collections.abc import Collection
from typing import Any, NamedTuple

import numpy as np

from ..._operations.dtypes import FLOAT64, INT64, native, work_type
from ..._operations.filters import Footprint, Pass, RankFilter
from ..._operations.geometry import CONSTANT
from ..._operations.reductions import HIGHEST, LOWEST, MAXIMUM, MINIMUM
from ..._runtime.program import assign
from ..._runtime.view import View
from .._recipe import Recipe
from ._arguments import axes_of, box_lines, for_each_axis, mirrored_origin, mode_of, placed

WITHOUT_NAN = {MINIMUM: LOWEST, MAXIMUM: HIGHEST}
IGNORED_SIZE = "ignoring size because footprint is set"


def _own_type(x: View) -> np.dtype:
    return work_type(native(x.dtype))


def _as_in_c(values: Any, dtype: np.dtype) -> np.ndarray:
    """Cast as C does: fractions are truncated, and values too large for a small integer type wrap round."""
    with np.errstate(all="ignore"):
        numbers = np.asarray(values, float)
        return (numbers if dtype.kind == "f" else numbers.astype(np.int64)).astype(dtype)


def _stays_a_wide_integer(x: View, y: View) -> bool:
    return x.dtype.kind in "iu" and x.dtype.itemsize == 8 and y.dtype.kind in "iu"


def _number(cval: Any) -> float:
    """`cval` as a Python number. An integer is not converted to a float, which might round it."""
    return int(cval) if isinstance(cval, int | np.integer) else float(cval)


def _clamped(fill: float, dtype: np.dtype) -> int:
    limits = np.iinfo(dtype)
    return int(min(max(fill, limits.min), limits.max))


def _fill_in_own_type(cval: Any, mode: int, x: View, y: View) -> float:
    """`cval` in the image's dtype, since with a footprint SciPy casts it before comparing."""
    fill = _number(cval) if mode == CONSTANT else 0
    if _stays_a_wide_integer(x, y) and fill == fill:
        return _clamped(fill, x.dtype)
    return _as_in_c(fill, _own_type(x)).item()


def add_box_extreme(recipe: Recipe, reduction: int, lines: Collection[Footprint], cval: Any, x: View, y: View) -> None:
    """SciPy compares in float64 here, and casts to the result's dtype after each axis."""
    if not lines:
        return recipe.numpy(assign, y, x)
    work, fill = _own_type(x), _number(cval) if any(line.mode == CONSTANT for line in lines) else 0
    if _stays_a_wide_integer(x, y) and fill == fill:
        # A constant beyond the dtype's range is clamped to it, unless another dtype is to receive it.
        is_clamped = native(x.dtype) == y.dtype or _clamped(fill, work) == np.trunc(float(fill))
        work, fill = (work, _clamped(fill, work)) if is_clamped else (FLOAT64, fill)
    elif _as_in_c(fill, work).item() != fill or not np.can_cast(x.dtype, y.dtype):
        work = FLOAT64
    recipe.add_filter([Pass(reduction, line) for line in lines], work, fill, x, y)


def _add_shaped_extreme(recipe: Recipe, one: Pass, heights: np.ndarray | None, cval: Any, x: View, y: View) -> None:
    work, fill = _own_type(x), _fill_in_own_type(cval, one.footprint.mode, x, y)
    if heights is not None:
        # SciPy adds the first height in float64, and the others in the image's type. It treats bool as uint8.
        x, y = (view._replace(dtype=work_type(view.dtype)) if view.dtype.kind == "b" else view for view in (x, y))
        heights = heights if one.reduction == MAXIMUM else -heights
        if _stays_a_wide_integer(x, y) and (heights == np.trunc(heights)).all():
            one = one._replace(weights=_as_in_c(heights, work))
        else:
            later = _as_in_c(heights[1:], work) if work.kind == "f" else np.trunc(heights[1:])
            work, one = FLOAT64, one._replace(weights=np.concatenate([heights[:1], later]))
    recipe.add_filter([one], work, fill, x, y)


class Window(NamedTuple):
    """The arguments of a maximum or minimum filter, and of grey morphology."""

    size: Any
    footprint: Any
    structure: Any
    mode: Any
    cval: Any
    origin: Any
    axes: Any

    def mirrored(self, ndim: int) -> "Window":
        """The window flipped along each axis, as a dilation uses it."""
        count = len(axes_of(self.axes, ndim))
        footprint, structure = (None if each is None else np.flip(each) for each in (self.footprint, self.structure))
        given = next((np.shape(each) for each in (footprint, structure) if each is not None), None)
        sizes, origins = for_each_axis(self.size if given is None else given, count), for_each_axis(self.origin, count)
        origins = list(map(mirrored_origin, sizes, origins))
        return self._replace(footprint=footprint, structure=structure, origin=origins)

    def add_extreme(self, recipe: Recipe, reduction: int, x: View, y: View) -> None:
        size, footprint, structure, mode, cval, origin, axes = self
        if size is not None and footprint is not None and IGNORED_SIZE not in recipe.warnings:
            recipe.warnings.append(IGNORED_SIZE)
        if footprint is None and structure is None:
            if size is None:
                raise RuntimeError("no footprint provided")
            lines = box_lines(x.ndim, axes, size, origin, mode).values()
            return add_box_extreme(recipe, reduction, lines, cval, x, y)
        cells = np.ones(np.shape(structure), bool) if footprint is None else np.asarray(footprint, bool)
        if not cells.any():
            raise ValueError("All-zero footprint is not supported.")
        if structure is None and cells.all():
            lines = box_lines(x.ndim, axes, cells.shape, origin, mode).values()
            return add_box_extreme(recipe, reduction, lines, cval, x, y)
        box = placed("footprint", cells.shape, x.ndim, axes, origin)
        if structure is not None and np.shape(structure) != cells.shape:
            raise RuntimeError("structure array has incorrect shape")
        box = box._replace(mode=mode_of(mode, " for non-separable footprints")).only(np.flatnonzero(cells))
        heights = None if structure is None else np.asarray(structure, float)[cells]
        is_flat = heights is None or not heights.any()
        _add_shaped_extreme(recipe, Pass(reduction, box), None if is_flat else heights, cval, x, y)


def add_rank(
    recipe: Recipe,
    rank: int,
    box: Footprint,
    cells: np.ndarray,
    mode: Any,
    cval: Any,
    axes: Any,
    ranks: bytes | None = None,
) -> None:
    """Add a rank filter, or a minimum or maximum for the first or last rank. `cells` has the axes in `axes`.

    `ranks` is as in `RankFilter`.
    """
    x, y = recipe.x, recipe.y
    if rank in (0, np.count_nonzero(cells) - 1):
        reduction = MAXIMUM if rank else MINIMUM
        if ranks or (x.dtype.kind == "f" and not rank):  # NaN sorts last, so it never has the first rank
            reduction = WITHOUT_NAN[reduction]
        if not isinstance(mode, str) and np.iterable(mode):
            by_axis = dict(zip(listed := axes_of(axes, x.ndim), for_each_axis(mode, len(listed)), strict=True))
            mode = [by_axis.get(axis, "constant") for axis in range(x.ndim)]
        origins = [before - side // 2 for before, side in zip(box.before, box.shape, strict=True)][: x.ndim]
        window = Window(None, cells.reshape(box.shape[: x.ndim]), None, mode, cval, origins, None)
        return window.add_extreme(recipe, reduction, x, y)
    box = box._replace(mode=mode_of(mode, " by non-separable rank filters"))
    work, fill = _own_type(x), _fill_in_own_type(cval, box.mode, x, y)
    if x.ndim == 1 and work.kind != "f" and work.itemsize < 8 and box.mode == CONSTANT and fill != np.trunc(cval):
        work, fill = INT64, _as_in_c(cval, INT64).item()  # SciPy ranks a line of integers in int64
    recipe.add(RankFilter(box if cells.all() else box.only(np.flatnonzero(cells)), rank, work, fill, x, y, ranks))
