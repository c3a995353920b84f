"""Winograd's matrices and transforms, for experiments.

>>> d, k = np.arange(36.0).reshape(6, 6), np.ones((3, 3))
>>> product = weight_transform(k, 4, 3) * input_transform(d, 4, 3)
>>> np.allclose(output_transform(product, 4, 3), nk.conv2d(d, k))
True

`tile` and `taps` of a transform are integers, or pairs for the last two axes.
"""

from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ._algorithms.winograd.gufunc import sandwich as _sandwich
from ._algorithms.winograd.matrices import generate as _generate
from ._api.public import public as _public
from ._backends.arrays import as_array as _as_array
from ._operations import arguments as _arguments
from ._operations import dtypes as _dtypes

__all__ = ["input_transform", "matrices", "output_transform", "weight_transform"]

_MAX_SIDE = 16
_Points = Sequence[float | Fraction | str] | None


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
def matrices(tile: int, taps: int, *, points: _Points = None, exact: bool = False) -> tuple[np.ndarray, ...]:
    """A^T, G and B^T of F(tile, taps): `(tile, n)`, `(n, taps)` and `(n, n)` for `n = tile + taps - 1`.

    `points` are the `n - 1` finite interpolation points. `exact` gives arrays of Fractions.
    """
    convert = np.copy if _arguments.flag("exact", exact) else _rounded
    return tuple(convert(matrix) for matrix in _exact(tile, taps, points))


def _transform(which: int, name: str, value: Any, tile: Any, taps: Any, points: Any) -> np.ndarray:
    array, sides = (
        _as_array(name, value),
        zip(_arguments.entries("tile", tile, 2), _arguments.entries("taps", taps, 2), strict=True),
    )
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
def input_transform(tiles: ArrayLike, /, tile: Any, taps: Any, *, points: _Points = None) -> np.ndarray:
    """`B^T d B` for each `n x n` tile in the last two axes."""
    return _transform(2, "tiles", tiles, tile, taps, points)


@_public
def weight_transform(kernels: ArrayLike, /, tile: Any, taps: Any, *, points: _Points = None) -> np.ndarray:
    """`G k G^T` for each `taps x taps` kernel in the last two axes."""
    return _transform(1, "kernels", kernels, tile, taps, points)


@_public
def output_transform(products: ArrayLike, /, tile: Any, taps: Any, *, points: _Points = None) -> np.ndarray:
    """`A^T m A` for each `n x n` product in the last two axes."""
    return _transform(0, "products", products, tile, taps, points)
