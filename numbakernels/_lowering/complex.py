"""Complex arrays as real ones with two channels for each of theirs."""

import numpy as np

from .._operations.geometry import Geometry


def _parts(array: np.ndarray, geometry: Geometry, channels: int) -> np.ndarray:
    """A view of a dense array with the axes of its real counterpart, the parts being one of them."""
    parts = array.reshape(-1).view(array.real.dtype)
    return parts.reshape(geometry.images * channels // 2, -1, 2).swapaxes(1, 2) if geometry.planar else parts


def split(array: np.ndarray, geometry: Geometry, channels: int) -> np.ndarray:
    """`channels` counts the real ones."""
    return np.ascontiguousarray(_parts(array, geometry, channels))


def join(parts: np.ndarray, geometry: Geometry, result: np.ndarray) -> None:
    view = _parts(result, geometry, geometry.out_channels)
    view[...] = parts.reshape(view.shape)


def split_weight(weight: np.ndarray) -> np.ndarray:
    """Each number becomes the 2x2 matrix that multiplies by it."""
    real, imaginary = weight.real, weight.imag
    blocks = np.stack([np.stack([real, -imaginary], 2), np.stack([imaginary, real], 2)], 1)
    return blocks.reshape(2 * weight.shape[0], 2 * weight.shape[1], *weight.shape[2:])
