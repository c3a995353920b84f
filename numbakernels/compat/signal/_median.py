"""The median filters of `scipy.signal`, which pad with zeros."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._api.docstrings import documented
from .._calls import drop_in
from .._parameters import SIGNAL
from ..ndimage._arguments import placed, recipe_for
from ..ndimage._extremes import add_rank

_RESULT = """ndarray
    Of the input's shape and dtype."""


def _median(x: np.ndarray, kernel_size: Any, warns: bool) -> Any:
    if x.dtype.kind not in "iu" and x.dtype.char not in "fd":
        raise ValueError(f"dtype={x.dtype} is not supported by medfilt")
    given = np.asarray(3 if kernel_size is None else kernel_size)
    sizes = np.full(x.ndim, given) if given.ndim == 0 else given
    if (sizes % 2 != 1).any():
        raise ValueError("Each element of kernel_size should be odd.")
    recipe, cells = recipe_for(x, None), np.ones(sizes.astype(int), bool)
    add_rank(recipe, cells.size // 2, placed("kernel_size", cells.shape, x.ndim, None, 0), cells, "constant", 0, None)
    recipe.suits_any_shape = not warns
    if warns and (sizes > x.shape).any():
        recipe.warnings.append("kernel_size exceeds volume extent: the volume will be zero-padded.")
    return recipe


@drop_in
@documented(SIGNAL, returns=_RESULT)
def medfilt(volume: ArrayLike, kernel_size: Any = None) -> np.ndarray:
    """The median of a box around each cell, at any rank. NaN sorts last.

    Examples
    --------
    >>> nk.compat.signal.medfilt([1, 9, 2, 3])
    array([1, 2, 3, 2])
    """
    return _median(np.atleast_1d(np.asarray(volume)), kernel_size, warns=True)


@drop_in
@documented(SIGNAL, returns=_RESULT)
def medfilt2d(input: ArrayLike, kernel_size: Any = 3) -> np.ndarray:
    """The median of a box around each pixel. NaN sorts last.

    Examples
    --------
    >>> nk.compat.signal.medfilt2d([[1.0, 9, 2, 3]], (1, 3))
    array([[1., 2., 3., 2.]])
    """
    x = np.asarray(input)
    if x.dtype.char not in "Bfd":  # SciPy hands these to `medfilt`
        return _median(np.atleast_1d(x), kernel_size, warns=True)
    if x.ndim != 2:
        raise ValueError(f"input must have two axes, got shape {x.shape}")
    return _median(x, kernel_size, warns=False)
