"""`fftconvolve` and `oaconvolve`, which are one function here: it sums products where that beats any FFT."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..._algorithms.filter import spectra
from ..._api.docstrings import documented
from ..._operations.dtypes import FLOAT32, FLOAT64
from ..._operations.geometry import Span
from ..._runtime.view import real_part
from .._calls import drop_in
from .._correlation import common_dtype, correlation, pads_for
from .._parameters import SIGNAL
from ..ndimage._arguments import axes_of
from ._convolution import check_mode

_RESULT = """ndarray
    Of floats. Integers count as float64, and float16 as float32."""


def _convolved_axes(first: np.ndarray, second: np.ndarray, axes: Any) -> list[int]:
    """They count from the end. An axis on which either array has size 1 is broadcast, like those that are left out."""
    try:
        listed = axes_of(axes, first.ndim)
    except TypeError:
        raise ValueError("axes must be a scalar or iterable of integers") from None
    if not listed:
        raise ValueError("when provided, axes cannot be empty")
    long = [axis for axis in range(first.ndim) if min(first.shape[axis], second.shape[axis]) > 1]
    if any(first.shape[axis] != second.shape[axis] for axis in long if axis not in listed):
        raise ValueError(f"incompatible shapes for in1 and in2: {first.shape} and {second.shape}")
    return [axis - first.ndim for axis in long if axis in listed]


def _wanted_part(mode: str, first: int, second: int, is_convolved: bool) -> Span:
    """The part of the full result along one axis, from the two arrays' sizes there."""
    full = first + second - 1 if is_convolved else max(first, second)
    count = first if mode == "same" else abs(first - second) + 1 if mode == "valid" and is_convolved else full
    return Span((full - count) // 2, count)


def _by_spectra(first: np.ndarray, second: np.ndarray, mode: str, axes: list[int], dtype: np.dtype) -> np.ndarray:
    sizes = {axis: (first.shape[axis], second.shape[axis]) for axis in range(-first.ndim, 0)}
    parts = {axis: _wanted_part(mode, *pair, axis in axes) for axis, pair in sizes.items() if axis in axes or 1 in pair}
    y = spectra.convolution(first.astype(dtype, copy=False), second.astype(dtype, copy=False), parts)
    return np.ascontiguousarray(y)


def _convolution(first: np.ndarray, second: np.ndarray, mode: str, axes: Any) -> Any:
    if first.ndim != second.ndim:
        raise ValueError("in1 and in2 should have the same dimensionality")
    if not first.ndim:
        return lambda: first * second
    if not first.size or not second.size:
        return lambda: np.array([])
    dtype, convolved = common_dtype(first, second), _convolved_axes(first, second, axes)
    check_mode(mode, [first.shape[axis] - second.shape[axis] for axis in convolved])
    if convolved:
        dtype = np.result_type(FLOAT32, *(each if each.dtype.kind in "fc" else FLOAT64 for each in (first, second)))
    orders = [(first, second)] if mode == "same" else [(first, second), (second, first)]  # "same" follows the first
    for x, kernel in orders:
        is_one_window = all(
            side == 1 or (axis in convolved and side <= x.shape[axis])
            for axis, side in enumerate(kernel.shape, -x.ndim)
        )
        if convolved and is_one_window and dtype.char not in "gG":
            taps = np.flip(kernel).astype(dtype if kernel.dtype.kind == "c" else real_part(dtype))
            return correlation(x, taps, pads_for(mode, kernel.shape), "cheapest")
    return functools.partial(_by_spectra, first, second, mode, convolved, dtype)


@drop_in
@documented(SIGNAL, returns=_RESULT)
def fftconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: Any = None) -> np.ndarray:
    """Convolve two arrays with an FFT's accuracy, by an FFT or by whatever is faster.

    Examples
    --------
    >>> nk.compat.signal.fftconvolve([1, 2, 3], [1, 10])
    array([ 1., 12., 23., 30.])
    """
    return _convolution(np.asarray(in1), np.asarray(in2), mode, axes)


@drop_in
@documented(SIGNAL, returns=_RESULT)
def oaconvolve(in1: ArrayLike, in2: ArrayLike, mode: str = "full", axes: Any = None) -> np.ndarray:
    """The same as `fftconvolve`, which also cuts a long axis into blocks.

    Examples
    --------
    >>> nk.compat.signal.oaconvolve([[1, 2, 3], [0, 1, 0]], [[1, 10]], "valid", axes=1)
    array([[12., 23.],
           [ 1., 10.]])
    """
    return _convolution(np.asarray(in1), np.asarray(in2), mode, axes)
