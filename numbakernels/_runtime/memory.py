"""Aligned arrays, and the scratch memory that each calling thread keeps between calls."""

import ctypes
import math
import threading

import numpy as np

from .._codegen.cpu import LINE_BYTES

_ALIGN_FROM_BYTES = 8 << 10  # below this, finding the address costs more than split loads do
_KEEP_BYTES_PER_WORKER = 32 << 20
ARRAY_DATA_OFFSET = object.__basicsize__  # the first field of NumPy's array struct, as its C interface reads it
_word_at = ctypes.c_size_t.from_address
_kept = threading.local()


def address(array: np.ndarray) -> int:
    """`array.ctypes` is far slower."""
    return _word_at(id(array) + ARRAY_DATA_OFFSET).value


def empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Like `np.empty`, but starting on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * dtype.itemsize
    if size < _ALIGN_FROM_BYTES:
        return np.empty(shape, dtype)
    raw = np.empty(size + LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, raw, -address(raw) % LINE_BYTES)


def borrow(size: int) -> np.ndarray:
    """At least so many bytes. They are taken away while in use, so that an interrupted call's workers keep them."""
    block = _kept.__dict__.pop("block", None)
    if block is None or len(block) < size:
        return empty((max(size, _ALIGN_FROM_BYTES),), np.dtype(np.uint8))
    return block


def give_back(block: np.ndarray, workers: int) -> None:
    if len(block) <= workers * _KEEP_BYTES_PER_WORKER:
        _kept.block = block
