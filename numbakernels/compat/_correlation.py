"""Correlation of real or complex arrays, as the drop-ins for signal and ndimage both need it."""

from collections.abc import Callable

import numpy as np

from .._microkernels.stencil import MEAN
from . import _filters
from ._filters import Border, Types

RealCorrelation = Callable[[np.ndarray, np.ndarray, float], np.ndarray]


def ordered_sum(
    x: np.ndarray, kernel: np.ndarray, border: Border, types: Types, cells: np.ndarray, partner_sign: int = 0
) -> np.ndarray:
    if not len(cells):
        return np.zeros(border.result_shape(x.shape, kernel.shape), types.result)
    return _filters.reduce_cells(x, kernel.shape, border, types, MEAN, cells, kernel.ravel()[cells], partner_sign)


def by_parts(
    correlate: RealCorrelation, x: np.ndarray, kernel: np.ndarray, fill: complex, result: np.ndarray
) -> np.ndarray:
    """Fill a complex `result` from real correlations."""
    real = correlate(x.real, kernel.real, fill.real)
    imaginary: np.ndarray | int = 0
    if np.iscomplexobj(x):
        imaginary = correlate(x.imag, kernel.real, fill.imag)
    with np.errstate(all="ignore"):
        if np.iscomplexobj(kernel):
            imaginary = imaginary + correlate(x.real, kernel.imag, fill.real)
        if np.iscomplexobj(x) and np.iscomplexobj(kernel):
            real = real - correlate(x.imag, kernel.imag, fill.imag)
        result.real, result.imag = real, imaginary
    return result
