"""The convolutions and correlations of `scipy.signal`, with SciPy's argument rules and exception types."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._api.docstrings import documented
from ..._operations.geometry import CIRCULAR, CONSTANT, SYMMETRIC
from .._calls import drop_in
from .._correlation import common_dtype, conjugate, correlation, pads_for
from .._parameters import PLANES, SIGNAL

_BOUNDARIES = {
    "fill": CONSTANT,
    "pad": CONSTANT,
    "wrap": CIRCULAR,
    "circular": CIRCULAR,
    "symm": SYMMETRIC,
    "symmetric": SYMMETRIC,
}
_RESULT = """ndarray
    Of the two arrays' common dtype."""


def check_mode(mode: str, margins: list[int]) -> None:
    """`margins` say by how much the first array is longer than the second, on each axis that is convolved."""
    if mode not in ("full", "same", "valid"):
        raise ValueError("Acceptable mode flags are 'valid', 'same', or 'full'.")
    if mode == "valid" and min(margins, default=0) < 0 < max(margins, default=0):
        raise ValueError("For 'valid' mode, one must be at least as large as the other in every dimension")


def _must_swap(first: np.ndarray, second: np.ndarray, mode: str) -> bool:
    """Whether the arrays must swap roles, since under "valid" the larger one is the image."""
    check_mode(mode, margins := np.subtract(first.shape, second.shape).tolist())
    return mode == "valid" and min(margins) < 0


def _convolution(first: np.ndarray, second: np.ndarray, mode: str, method: str) -> Any:
    if first.ndim != second.ndim:
        raise ValueError("in1 and in2 should have the same dimensionality")
    if not first.ndim:
        return lambda: first * second
    if method not in ("auto", "direct", "fft"):
        raise ValueError("Acceptable method flags are 'auto', 'direct', or 'fft'.")
    swaps = _must_swap(first, second, mode) or first.size < second.size
    if not first.size or not second.size:
        raise ValueError(f"in1 and in2 cannot be empty, got shapes {first.shape} and {second.shape}")
    if not swaps:
        return correlation(first, np.flip(second), pads_for(mode, second.shape), method)
    if mode == "same" and first.ndim > 1 and first.dtype.kind in "fc" and not np.isfinite(first).all():
        # As a kernel, its NaN would meet the padding and reach every output.
        # A recipe for a view is not kept, so the next image, which may be finite, is swapped as usual.
        return correlation(first.view(), np.flip(second), pads_for(mode, second.shape), method)
    pads = pads_for(mode, first.shape)
    if mode == "same":  # the middle of the full result, with the shape of what is now the kernel
        cuts = [((size - 1) // 2, size // 2) for size in second.shape]
        pads = [(taps - 1 - start, taps - 1 - end) for taps, (start, end) in zip(first.shape, cuts, strict=True)]
    return correlation(second, np.flip(first), pads, method)


def _fill(value: Any, dtype: np.dtype) -> Any:
    given = np.asarray(value)
    if not given.size:
        raise ValueError("`fillvalue` cannot be an empty array.")
    if given.size > 1:
        raise ValueError("`fillvalue` must be scalar or an array with one element.")
    if given.dtype.kind == "c" and dtype.kind != "c":
        raise ValueError("could not cast `fillvalue` directly to the output type (it was probably complex).")
    try:  # as in SciPy, only a NumPy scalar may wrap round
        with np.errstate(all="ignore"):
            return np.array(value if isinstance(value, np.generic) else given.item(), dtype)[()]
    except (OverflowError, TypeError, ValueError):
        raise ValueError(f"could not cast `fillvalue` directly to the output type: {dtype} has no {value!r}.") from None


def _of_planes(name: str, in1: Any, in2: Any, mode: str, boundary: str, fillvalue: Any) -> Any:
    first, second = np.asarray(in1), np.asarray(in2)
    if first.ndim != 2 or second.ndim != 2:
        raise ValueError(f"{name} inputs must both be 2-D arrays")
    swaps, correlates = _must_swap(first, second, mode), name == "correlate2d"
    if boundary not in _BOUNDARIES:
        raise ValueError("Acceptable boundary flags are 'fill', 'circular' (or 'wrap'), and 'symmetric' (or 'symm').")
    dtype = common_dtype(first, second)
    if dtype.kind == "b" or dtype == np.float16:
        raise ValueError("convolve2d not available for this type.")
    fill = _fill(fillvalue, dtype) if _BOUNDARIES[boundary] == CONSTANT else dtype.type(0)
    x, kernel = first, conjugate(second) if correlates else np.flip(second)
    if swaps:  # SciPy conjugates the smaller one then
        x, kernel = (np.flip(second), np.flip(conjugate(first))) if correlates else (second, np.flip(first))
    pads = pads_for(mode, kernel.shape, leans_back=correlates)
    if not x.size or not kernel.size:
        sizes = zip(x.shape, pads, kernel.shape, strict=True)
        shape = [max(size + sum(pad) - taps + 1, 0) for size, pad, taps in sizes]
        return lambda: np.full(shape, kernel.sum() * fill, dtype)
    if fill.imag and x.dtype.kind != "c":
        x = x.astype(dtype)
    return correlation(x, kernel, pads, "direct", _BOUNDARIES[boundary], fill)


@drop_in
@documented(SIGNAL, returns=_RESULT)
def convolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> np.ndarray:
    """Convolve two arrays of any rank.

    Examples
    --------
    >>> nk.compat.signal.convolve([1, 2, 3], [1, 10])
    array([ 1, 12, 23, 30])
    """
    return _convolution(np.asarray(in1), np.asarray(in2), mode, method)


@drop_in
@documented(SIGNAL, returns=_RESULT)
def correlate(in1: ArrayLike, in2: ArrayLike, mode: str = "full", method: str = "auto") -> np.ndarray:
    """Cross-correlate two arrays of any rank, conjugating the second.

    Examples
    --------
    >>> nk.compat.signal.correlate([1, 2, 3], [1, 10])
    array([10, 21, 32,  3])
    """
    return _convolution(np.asarray(in1), np.asarray(np.flip(conjugate(np.asarray(in2)))), mode, method)


@drop_in
@documented(PLANES, returns=_RESULT)
def convolve2d(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> np.ndarray:
    """Convolve two 2-D arrays.

    Examples
    --------
    >>> nk.compat.signal.convolve2d([[1, 2]], np.ones((1, 5), int), "same", "wrap")
    array([[7, 8]])
    """
    return _of_planes("convolve2d", in1, in2, mode, boundary, fillvalue)


@drop_in
@documented(PLANES, returns=_RESULT)
def correlate2d(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> np.ndarray:
    """Cross-correlate two 2-D arrays, conjugating the second.

    Examples
    --------
    >>> nk.compat.signal.correlate2d([[1, 2, 3]], [[1, 10]], "valid")
    array([[21, 32]])
    """
    return _of_planes("correlate2d", in1, in2, mode, boundary, fillvalue)
