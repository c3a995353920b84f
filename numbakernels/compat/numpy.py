"""`convolve` and `correlate`, as in NumPy."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._api.docstrings import documented
from ._calls import drop_in
from ._correlation import conjugate, correlation, pads_for
from ._parameters import LINES

__all__ = ["convolve", "correlate"]

_MODES = "valid", "same", "full"  # NumPy also takes their numbers
_RESULT = """ndarray
    Of the two signals' common dtype."""


def __dir__() -> list[str]:
    return __all__


def _correlation(a: np.ndarray, v: np.ndarray, mode: Any, swapped_leans_back: bool) -> Any:
    """The longer array is treated as the signal, and the shorter as the kernel."""
    for name, line in ("a", a), ("v", v):
        if line.ndim != 1 or not line.size:
            raise ValueError(f"{name} must have one axis and cannot be empty, got shape {line.shape}")
    if not isinstance(mode, str | int | np.integer):
        raise TypeError(f"mode must be a string, got {mode!r}")
    if mode not in (*_MODES, *range(len(_MODES))):
        raise ValueError(f"mode must be one of 'valid', 'same', or 'full' (got {mode!r})")
    mode = mode if isinstance(mode, str) else _MODES[mode]
    if len(a) >= len(v):
        return correlation(a, v, pads_for(mode, v.shape))
    return correlation(v[::-1], a[::-1], pads_for(mode, a.shape, swapped_leans_back))


@drop_in
@documented(LINES, returns=_RESULT)
def convolve(a: ArrayLike, v: ArrayLike, mode: Any = "full") -> np.ndarray:
    """Convolve two signals.

    Examples
    --------
    >>> nk.compat.numpy.convolve([1, 2, 3], [1, 10])
    array([ 1, 12, 23, 30])
    """
    a, v = np.atleast_1d(np.asarray(a), np.asarray(v))
    return _correlation(a, v[::-1], mode, swapped_leans_back=False)


@drop_in
@documented(LINES, returns=_RESULT)
def correlate(a: ArrayLike, v: ArrayLike, mode: Any = "valid") -> np.ndarray:
    """Cross-correlate two signals, conjugating the second.

    Examples
    --------
    >>> nk.compat.numpy.correlate([1, 2, 3], [1, 10])
    array([21, 32])
    """
    return _correlation(np.asarray(a), conjugate(np.asarray(v)), mode, swapped_leans_back=True)
