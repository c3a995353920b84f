"""Correlation and window filters, as in `scipy.ndimage`."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index
from numpy.typing import ArrayLike

from .._api.docstrings import documented as _documented
from .._microkernels import stencil as _stencil
from .._operations.dtypes import FLOAT32 as _FLOAT32
from .._operations.dtypes import FLOAT64 as _FLOAT64
from .._operations.dtypes import native as _native
from . import _correlation, _filters
from . import _ndimage_arguments as _arguments
from ._parameters import NDIMAGE as _NDIMAGE

__all__ = ["convolve", "convolve1d", "correlate", "correlate1d", "maximum_filter", "minimum_filter", "uniform_filter"]

_EPSILON = np.finfo(float).eps
_Order = Callable[[np.ndarray], tuple[np.ndarray, int]]


def _footprint_order(kernel: np.ndarray) -> tuple[np.ndarray, int]:
    """SciPy skips negligible weights, so NaN under them does not spread."""
    return np.flatnonzero(np.abs(kernel) > _EPSILON), 0


def _line_order(kernel: np.ndarray) -> tuple[np.ndarray, int]:
    """SciPy starts a symmetric or antisymmetric line from its middle, and any other from its end."""
    taps, middle = kernel.ravel(), kernel.size // 2
    for sign in (1, -1):
        with np.errstate(invalid="ignore"):
            if kernel.size % 2 and not (np.abs(taps[:middle] - sign * taps[:middle:-1]) > _EPSILON).any():
                return np.roll(np.arange(middle + 1), 1), sign
    return np.roll(np.arange(kernel.size), 1), 0


def _correlate(
    x: np.ndarray, kernel: np.ndarray, border: _filters.Border, cval: Any, output: Any, order: _Order
) -> np.ndarray:
    result = _arguments.Output(output, x, is_complex="c" in (x.dtype.kind, kernel.dtype.kind))
    if not x.size:
        return result.deliver(np.empty(x.shape))

    def real(image: np.ndarray, taps: np.ndarray, fill: float) -> np.ndarray:
        image, taps, edge = np.atleast_1d(image), np.atleast_1d(taps.astype(float)), border._replace(fill=fill)
        types = _filters.Types(_FLOAT64, result.written_type(_FLOAT64))
        cells, sign = order(taps)
        skips = not sign and len(cells) < taps.size
        if result.dtype.kind in "fc":  # an integer result needs SciPy's very roundings
            y = _filters.correlate(image, np.where(np.abs(taps) > _EPSILON, taps, 0) if skips else taps, edge, types)
            if y is not None and not (skips and np.isnan(y.min())):
                return y.reshape(x.shape)
        return _correlation.ordered_sum(image, taps, edge, types, cells, sign).reshape(x.shape)

    if x.ndim == 0:
        border = border._replace(pads=((0, 0),))
    if "c" in (x.dtype.kind, kernel.dtype.kind):
        return result.deliver(_correlation.by_parts(real, x, kernel, complex(cval), np.empty(x.shape, result.dtype)))
    return result.deliver(real(x, kernel, float(cval)))


def _operands(image: ArrayLike, weights: ArrayLike, cval: Any, flipped: bool) -> tuple[np.ndarray, np.ndarray]:
    """Correlation conjugates the weights, and convolution does not."""
    x, kernel = np.asarray(image), np.asarray(weights)
    if np.iscomplexobj(cval) and x.dtype.kind != "c":
        error = ValueError if kernel.dtype.kind == "c" else TypeError
        raise error("Cannot provide a complex-valued cval when the input is real.")
    return x, kernel.conj() if kernel.dtype.kind == "c" and not flipped else kernel


def _along_axes(
    flipped: bool, image: Any, weights: Any, output: Any, mode: Any, cval: Any, origin: Any, axes: Any
) -> np.ndarray:
    x, kernel = _operands(image, weights, cval, flipped)
    kernel, border = _arguments.place_kernel("weights", kernel, x.ndim, axes, origin, flipped)
    return _correlate(x, kernel, border._replace(mode=_arguments.mode_of(mode)), cval, output, _footprint_order)


def _along_line(
    flipped: bool, image: Any, weights: Any, axis: int, output: Any, mode: Any, cval: Any, origin: Any
) -> np.ndarray:
    x, line = _operands(image, weights, cval, flipped)
    if line.ndim != 1 or not line.size:
        raise RuntimeError("no filter weights given")
    kernel, border = _arguments.place_kernel(
        "weights", line, x.ndim, normalize_axis_index(axis, x.ndim), [origin], flipped
    )
    return _correlate(x, kernel, border._replace(mode=_arguments.mode_of(mode)), cval, output, _line_order)


@_documented(_NDIMAGE)
def correlate(
    input: ArrayLike,
    weights: ArrayLike,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> np.ndarray:
    """Correlate with a kernel of any rank.

    Returns
    -------
    ndarray
        Of the input's shape.

    Examples
    --------
    >>> nk.compat.ndimage.correlate([1, 2, 3], [1, 10], mode="constant")
    array([10, 21, 32])
    """
    return _along_axes(False, input, weights, output, mode, cval, origin, axes)


@_documented(_NDIMAGE)
def convolve(
    input: ArrayLike,
    weights: ArrayLike,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> np.ndarray:
    """Convolve with a kernel of any rank.

    Returns
    -------
    ndarray
        Of the input's shape.

    Examples
    --------
    >>> nk.compat.ndimage.convolve([1, 2, 3], [1, 10], mode="constant")
    array([12, 23, 30])
    """
    return _along_axes(True, input, weights, output, mode, cval, origin, axes)


@_documented(_NDIMAGE)
def correlate1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> np.ndarray:
    """Correlate the lines along one axis.

    Returns
    -------
    ndarray
        Of the input's shape.

    Examples
    --------
    >>> nk.compat.ndimage.correlate1d([[1, 2, 4]], [-1, 0, 1])
    array([[1, 3, 2]])
    """
    return _along_line(False, input, weights, axis, output, mode, cval, origin)


@_documented(_NDIMAGE)
def convolve1d(
    input: ArrayLike,
    weights: ArrayLike,
    axis: int = -1,
    output: Any = None,
    mode: str = "reflect",
    cval: complex = 0.0,
    origin: int = 0,
) -> np.ndarray:
    """Convolve the lines along one axis.

    Returns
    -------
    ndarray
        Of the input's shape.

    Examples
    --------
    >>> nk.compat.ndimage.convolve1d([[1, 2, 4]], [1, 0, -1])
    array([[1, 3, 2]])
    """
    return _along_line(True, input, weights, axis, output, mode, cval, origin)


def _real_number(cval: Any) -> float:
    """An integer stays one, since a float may not hold it."""
    return int(cval) if isinstance(cval, int | np.integer) else float(cval)


def _stays_a_wide_integer(x: np.ndarray, result: _arguments.Output) -> bool:
    return x.dtype.kind in "iu" and x.dtype.itemsize == 8 and result.dtype.kind in "iu"


def _for_extremes(x: np.ndarray, cval: float, result: _arguments.Output) -> tuple[np.dtype, float]:
    """The narrowest type in which an extreme is exact, and the constant in that type."""
    if _stays_a_wide_integer(x, result) and cval == cval:
        limits = np.iinfo(x.dtype)
        if limits.min <= cval <= limits.max or (result.dtype.kind, result.dtype.itemsize) == (x.dtype.kind, 8):
            return _native(x.dtype), int(min(max(cval, limits.min), limits.max))
    with np.errstate(over="ignore"):
        return _FLOAT32 if np.can_cast(x.dtype, _FLOAT32) and float(np.float32(cval)) == cval else _FLOAT64, float(cval)


def _separable(
    reduction: int, x: np.ndarray, result: _arguments.Output, size: Any, mode: Any, cval: Any, origin: Any, axes: Any
) -> np.ndarray:
    """One axis at a time. As in SciPy, the result takes its dtype after each."""
    axes = _arguments.axes_of(axes, x.ndim)
    settings = zip(axes, *(_arguments.for_each_axis(value, len(axes)) for value in (size, origin, mode)), strict=True)
    passes = [
        (axis, int(n), _arguments.cells_before(int(n), shift), _arguments.mode_of(edge))
        for axis, n, shift, edge in settings
        if n > 1
    ]
    if not passes or not x.size:
        return result.deliver(x.copy())

    def real(image: np.ndarray, fill: float) -> np.ndarray:
        for number, (axis, length, before, edge) in enumerate(passes, 1):
            work, constant = _FLOAT64, fill if edge == "constant" else 0
            if reduction != _stencil.MEAN:
                work, constant = _for_extremes(image, constant, result)
            stays_wide = result.dtype == np.float16 and number < len(passes)
            types = _filters.Types(work, work if stays_wide else result.written_type(work))
            image = _filters.slide(image, axis, length, before, edge, constant, reduction, types)
        return image

    if x.dtype.kind != "c":
        return result.deliver(real(x, _real_number(cval)))
    y = np.empty(x.shape, result.dtype)
    y.real, y.imag = real(x.real, complex(cval).real), real(x.imag, complex(cval).imag)
    return result.deliver(y)


@_documented(_NDIMAGE)
def uniform_filter(
    input: ArrayLike,
    size: Any = 3,
    output: Any = None,
    mode: Any = "reflect",
    cval: complex = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> np.ndarray:
    """The mean of a box around each cell. NaN reaches only the boxes that hold it.

    Returns
    -------
    ndarray
        Of the input's shape.

    Examples
    --------
    >>> nk.compat.ndimage.uniform_filter([1, np.nan, 1, 1, 1, 1], 3)
    array([nan, nan, nan,  1.,  1.,  1.])
    """
    x = np.asarray(input)
    return _separable(
        _stencil.MEAN, x, _arguments.Output(output, x, x.dtype.kind == "c"), size, mode, cval, origin, axes
    )


def _extreme(
    reduction: int, image: Any, size: Any, footprint: Any, output: Any, mode: Any, cval: Any, origin: Any, axes: Any
) -> np.ndarray:
    if size is None and footprint is None:
        raise RuntimeError("no footprint provided")
    if size is not None and footprint is not None:
        warnings.warn("ignoring size because footprint is set", UserWarning, stacklevel=3)
    x, cells = np.asarray(image), None if footprint is None else np.asarray(footprint, bool)
    if cells is not None and not cells.any():
        raise ValueError("All-zero footprint is not supported.")
    if x.dtype.kind == "c":
        raise TypeError("Complex type not supported")
    result = _arguments.Output(output, x)
    if cells is None or cells.all():
        return _separable(reduction, x, result, size if cells is None else cells.shape, mode, cval, origin, axes)
    cells, border = _arguments.place_kernel("footprint", cells, x.ndim, axes, origin)
    edge = _arguments.mode_of(mode, " for non-separable footprints")
    fill = _real_number(cval) if edge == "constant" else 0
    if not _stays_a_wide_integer(x, result):  # SciPy gives the constant the input's type before it compares
        fill = _arguments.Output(np.uint8 if x.dtype.kind == "b" else None, x).cast(np.array([float(fill)])).item()
    work, fill = _for_extremes(x, fill, result)
    border = border._replace(mode=edge, fill=fill)
    if not x.size:
        return result.deliver(x.copy())
    types = _filters.Types(work, result.written_type(work))
    return result.deliver(_filters.reduce_cells(x, cells.shape, border, types, reduction, np.flatnonzero(cells)))


@_documented(_NDIMAGE)
def maximum_filter(
    input: ArrayLike,
    size: Any = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> np.ndarray:
    """The largest value in a box or footprint around each cell. NaN wins.

    Returns
    -------
    ndarray
        Of the input's shape.

    Examples
    --------
    >>> nk.compat.ndimage.maximum_filter([1, 5, 2, 3], 3)
    array([5, 5, 5, 3])
    """
    return _extreme(_stencil.MAX, input, size, footprint, output, mode, cval, origin, axes)


@_documented(_NDIMAGE)
def minimum_filter(
    input: ArrayLike,
    size: Any = None,
    footprint: ArrayLike | None = None,
    output: Any = None,
    mode: Any = "reflect",
    cval: float = 0.0,
    origin: Any = 0,
    *,
    axes: Any = None,
) -> np.ndarray:
    """The smallest value in a box or footprint around each cell. NaN wins.

    Returns
    -------
    ndarray
        Of the input's shape.

    Examples
    --------
    >>> nk.compat.ndimage.minimum_filter([1, 5, 2, 3], 3)
    array([1, 1, 2, 2])
    """
    return _extreme(_stencil.MIN, input, size, footprint, output, mode, cval, origin, axes)
