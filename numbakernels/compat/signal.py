"""`convolve2d` and `correlate2d`, as in `scipy.signal`."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._api.docstrings import documented as _documented
from .._operations import dtypes as _dtypes
from . import _filters
from ._correlation import by_parts as _by_parts
from ._parameters import SIGNAL as _SIGNAL

__all__ = ["convolve2d", "correlate2d"]

_BOUNDARIES = {
    "fill": "constant",
    "pad": "constant",
    "wrap": "wrap",
    "circular": "wrap",
    "symm": "symmetric",
    "symmetric": "symmetric",
}


def _operands(name: str, in1: Any, in2: Any, mode: str) -> tuple[np.ndarray, np.ndarray, bool]:
    """The image, the kernel, and whether "valid" made them change places."""
    first, second = np.asarray(in1), np.asarray(in2)
    if first.ndim != 2 or second.ndim != 2:
        raise ValueError(f"{name} inputs must both be 2-D arrays")
    if mode not in ("full", "same", "valid"):
        raise ValueError("Acceptable mode flags are 'valid', 'same', or 'full'.")
    margins = np.subtract(first.shape, second.shape)
    if mode != "valid" or margins.min() >= 0:
        return first, second, False
    if margins.max() > 0:
        raise ValueError("For 'valid' mode, one must be at least as large as the other in every dimension")
    return second, first, True


def _fill(value: Any, dtype: np.dtype) -> Any:
    given = np.asarray(value)
    if given.size != 1:
        raise ValueError(
            "`fillvalue` must be scalar or an array with one element."
            if given.size
            else "`fillvalue` cannot be an empty array."
        )
    if given.dtype.kind == "c" and dtype.kind != "c":
        raise ValueError("could not cast `fillvalue` directly to the output type (it was probably complex).")
    try:  # as in SciPy, only a NumPy scalar may wrap round
        with np.errstate(all="ignore"):
            return np.array(value if isinstance(value, np.generic) else given.item(), dtype)[()]
    except (OverflowError, TypeError, ValueError):
        raise ValueError(f"could not cast `fillvalue` directly to the output type: {dtype} has no {value!r}.") from None


def _correlate(x: np.ndarray, kernel: np.ndarray, mode: str, boundary: str, fillvalue: Any, lean: int) -> np.ndarray:
    """`lean` says on which side of an even kernel's middle its centre lies."""
    if boundary not in _BOUNDARIES:
        raise ValueError("Acceptable boundary flags are 'fill', 'circular' (or 'wrap'), and 'symmetric' (or 'symm').")
    dtype = _dtypes.native(np.result_type(x, kernel))
    if dtype.kind not in "iufc" or dtype == np.float16:
        raise ValueError("convolve2d not available for this type.")
    fill = _fill(fillvalue, dtype) if _BOUNDARIES[boundary] == "constant" else dtype.type(0)
    sides = [
        {"full": (k - 1, k - 1), "valid": (0, 0), "same": ((k - lean) // 2, (k - 1 + lean) // 2)}[mode]
        for k in kernel.shape
    ]
    border = _filters.Border(tuple(sides), _BOUNDARIES[boundary])
    shape = tuple(max(size, 0) for size in border.result_shape(x.shape, kernel.shape))
    if not x.size or not kernel.size:
        return np.full(shape, kernel.sum() * fill, dtype)
    work = _dtypes.INT64 if dtype.kind in "iu" else _dtypes.FLOAT32 if np.finfo(dtype).bits == 32 else _dtypes.FLOAT64

    def real(image: np.ndarray, taps: np.ndarray, value: Any) -> Any:
        types = _filters.Types(work, work if dtype.kind == "c" or dtype.char == "g" else dtype)
        return _filters.correlate(image, taps, border._replace(fill=value.astype(work).item()), types)

    if dtype.kind == "c":
        return _by_parts(real, x.astype(dtype, copy=False), kernel, fill, np.empty(shape, dtype))
    return real(x, kernel, fill).astype(dtype, copy=False)


@_documented(_SIGNAL)
def convolve2d(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> np.ndarray:
    """Convolve two 2-D arrays.

    Returns
    -------
    ndarray
        Of the two arrays' common dtype.

    Examples
    --------
    >>> nk.compat.signal.convolve2d([[1, 2]], np.ones((1, 5), int), "same", "wrap")
    array([[7, 8]])
    """
    x, kernel, _ = _operands("convolve2d", in1, in2, mode)
    return _correlate(x, kernel[::-1, ::-1], mode, boundary, fillvalue, lean=0)


@_documented(_SIGNAL)
def correlate2d(
    in1: ArrayLike, in2: ArrayLike, mode: str = "full", boundary: str = "fill", fillvalue: Any = 0
) -> np.ndarray:
    """Cross-correlate two 2-D arrays, conjugating the second.

    Returns
    -------
    ndarray
        Of the two arrays' common dtype.

    Examples
    --------
    >>> nk.compat.signal.correlate2d([[1, 2, 3]], [[1, 10]], "valid")
    array([[21, 32]])
    """
    x, kernel, swapped = _operands("correlate2d", in1, in2, mode)
    y = _correlate(x, kernel.conj() if kernel.dtype.kind == "c" else kernel, mode, boundary, fillvalue, lean=1)
    return y[::-1, ::-1] if swapped else y
