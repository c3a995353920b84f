"""Kernels know real numbers and machine words. These give them other data in that form."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from .._operations.dtypes import native, work_type
from .._runtime.program import Builder
from .._runtime.view import View

# A complex image is a real one with two channels for each of its own.


def _doubled(builder: Builder, view: View, work: np.dtype, planar: bool) -> View:
    doubled = builder.temporary((*view.shape[:-4], 2 * view.shape[-4], *view.shape[-3:]), work)
    return doubled if planar else doubled.with_channels_last()


def _split(parts: np.ndarray, image: np.ndarray) -> None:
    parts[..., 0::2, :, :, :], parts[..., 1::2, :, :, :] = image.real, image.imag


def _join(image: np.ndarray, parts: np.ndarray) -> None:
    image.real, image.imag = parts[..., 0::2, :, :, :], parts[..., 1::2, :, :, :]


def split_parts(builder: Builder, view: View, work: np.dtype, planar: bool) -> View:
    parts = _doubled(builder, view, work, planar)
    builder.numpy(_split, parts, view)
    return parts


@contextmanager
def joined_parts(builder: Builder, view: View, planar: bool) -> Iterator[View]:
    """What is written to the real image within the block goes to the complex one."""
    parts = _doubled(builder, view, work_type(view.dtype), planar)
    yield parts
    builder.numpy(_join, view, parts)


def words(builder: Builder, view: View) -> list[View]:
    """Elements that are only moved travel as unsigned words, and wider ones a word at a time."""
    dtype = view.dtype
    if not dtype.isnative and (dtype.kind == "c" or dtype.itemsize > 8):  # swapping each word would not do
        view = builder.dense(view, native(dtype))
    return view.pieces(np.dtype(f"u{math.gcd(dtype.itemsize, 8)}").newbyteorder(view.dtype.byteorder))
