"""Winograd's matrices and transforms, for experiments.

>>> d, k = np.arange(36.0).reshape(6, 6), np.ones((3, 3))
>>> product = nk.winograd.weight_transform(k, 4, 3) * nk.winograd.input_transform(d, 4, 3)
>>> np.allclose(nk.winograd.output_transform(product, 4, 3), nk.conv2d(d, k))
True
"""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._algorithms.winograd.gufunc import sandwich as _sandwich
from ._algorithms.winograd.matrices import generate as _generate
from ._api.docstrings import documented as _documented
from ._api.public import public as _public
from ._api.signatures import Array, PerAxis
from ._backends.arrays import as_array as _as_array
from ._operations import arguments as _arguments
from ._operations import dtypes as _dtypes

__all__ = ["input_transform", "matrices", "output_transform", "weight_transform"]

_MAX_SIDE = 16
Points = Sequence[float | Fraction | str] | None
_MATRICES = {
    "tile": "int\nThe outputs along one axis, up to 16.",
    "taps": "int\nThe kernel's size along that axis, up to 16.",
    "points": "sequence of numbers, optional\nThe `tile + taps - 2` finite interpolation points.",
    "exact": "bool\nWhether to give arrays of Fractions rather than of floats.",
}
_TRANSFORMS = {
    **_MATRICES,
    "tiles": "array_like\nInput tiles `d` in the last two axes, each of side `tile + taps - 1`.",
    "kernels": "array_like\nKernels `k` in the last two axes, each of side `taps`.",
    "products": "array_like\nProducts `m` in the last two axes, each of side `tile + taps - 1`.",
    "tile": "int or pair of int\nThe size of an output tile, up to 16.",
    "taps": "int or pair of int\nThe kernel's size, up to 16.",
}


def _fraction(point: Any) -> Fraction:
    try:
        return Fraction(point.item() if isinstance(point, np.generic) else point)
    except TypeError:
        raise TypeError(f"points must be numbers, got {_arguments.show(point)}.") from None
    except (ValueError, OverflowError, ZeroDivisionError):
        raise ValueError(f"points must be finite, as infinity is implied, got {_arguments.show(point)}.") from None


def _exact(tile: Any, taps: Any, points: Any) -> tuple[np.ndarray, ...]:
    tile, taps = _arguments.integer("tile", tile, 1, _MAX_SIDE), _arguments.integer("taps", taps, 1, _MAX_SIDE)
    if points is None:
        return _generate(tile, taps)
    if not _arguments.is_sequence(points):
        raise TypeError(f"points must be a sequence of numbers, got {_arguments.show(points)}.")
    if len(points) != tile + taps - 2 or len(set(map(_fraction, points))) != len(points):
        raise ValueError(f"points must be {tile + taps - 2} different finite numbers, got {_arguments.show(points)}.")
    return _generate(tile, taps, tuple(map(_fraction, points)))


def _rounded(matrix: np.ndarray) -> np.ndarray:
    try:
        return matrix.astype(float)
    except OverflowError:
        raise ValueError("points give factors too large for a float. Use points nearer to 1.") from None


@_public
@_documented(_MATRICES)
def matrices(tile: int, taps: int, *, points: Points = None, exact: bool = False) -> tuple[Array, Array, Array]:
    """The matrices of F(tile, taps).

    Returns
    -------
    ndarray, ndarray, ndarray
        A^T, G and B^T: `(tile, n)`, `(n, taps)` and `(n, n)` for `n = tile + taps - 1`.

    Examples
    --------
    >>> [matrix.shape for matrix in nk.winograd.matrices(2, 3)]
    [(2, 4), (4, 3), (4, 4)]
    """
    convert = np.copy if _arguments.flag("exact", exact) else _rounded
    output, weight, data = map(convert, _exact(tile, taps, points))
    return output, weight, data


def _transform(which: int, name: str, value: Any, tile: Any, taps: Any, points: Any) -> np.ndarray:
    array = _as_array(name, value)
    sides = zip(_arguments.entries("tile", tile, 2), _arguments.entries("taps", taps, 2), strict=True)
    _dtypes.check_precision(name, array.dtype)
    left, right = (_rounded(_exact(*side, None if side == (1, 1) else points)[which]) for side in sides)
    if array.shape[-2:] != (left.shape[1], right.shape[1]):
        raise ValueError(f"{name} must end in axes of {(left.shape[1], right.shape[1])}, got shape {array.shape}.")
    dtype = _dtypes.native(array.dtype) if array.dtype.kind in "fc" else _dtypes.FLOAT64
    with np.errstate(all="ignore"):
        result = _sandwich()(left, array.real.astype(_dtypes.work_type(dtype)), right).astype(dtype, order="C")
        if dtype.kind == "c":
            result.imag = _sandwich()(left, array.imag, right)
    return result


@_public
@_documented(_TRANSFORMS)
def input_transform(tiles: ArrayLike, /, tile: PerAxis, taps: PerAxis, *, points: Points = None) -> Array:
    """Take input tiles to the interpolation points.

    Returns
    -------
    ndarray
        `B^T d B`, of the same shape.

    Examples
    --------
    >>> nk.winograd.input_transform(np.ones((5, 6, 6)), 4, 3).shape
    (5, 6, 6)
    """
    return _transform(2, "tiles", tiles, tile, taps, points)


@_public
@_documented(_TRANSFORMS)
def weight_transform(kernels: ArrayLike, /, tile: PerAxis, taps: PerAxis, *, points: Points = None) -> Array:
    """Take kernels to the interpolation points.

    Returns
    -------
    ndarray
        `G k G^T`, each of side `tile + taps - 1`.

    Examples
    --------
    >>> nk.winograd.weight_transform(np.ones((5, 3, 3)), 4, 3).shape
    (5, 6, 6)
    """
    return _transform(1, "kernels", kernels, tile, taps, points)


@_public
@_documented(_TRANSFORMS)
def output_transform(products: ArrayLike, /, tile: PerAxis, taps: PerAxis, *, points: Points = None) -> Array:
    """Take products from the interpolation points to output tiles.

    Returns
    -------
    ndarray
        `A^T m A`, each of side `tile`.

    Examples
    --------
    >>> nk.winograd.output_transform(np.ones((5, 6, 6)), 4, 3).shape
    (5, 4, 4)
    """
    return _transform(0, "products", products, tile, taps, points)
