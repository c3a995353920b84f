"""Aligned arrays, and the scratch memory that each calling thread keeps between calls."""

import ctypes
import math
import threading
from typing import NamedTuple

import numpy as np

from .._codegen.cpu import LINE_BYTES

_ALIGN_FROM_BYTES = 8 << 10  # below this, finding the address costs more than split loads do
_KEEP_BYTES_PER_WORKER = 32 << 20
_OBJECT_HEADER_BYTES = object.__basicsize__
_word_at = ctypes.c_size_t.from_address
_kept = threading.local()


def address(array: np.ndarray) -> int:
    """The first field of NumPy's array struct, as its C interface reads it. `array.ctypes` is far slower."""
    return _word_at(id(array) + _OBJECT_HEADER_BYTES).value


def empty(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """Like `np.empty`, but starting on a cache line, so that no vector straddles two."""
    size = math.prod(shape) * dtype.itemsize
    if size < _ALIGN_FROM_BYTES:
        return np.empty(shape, dtype)
    raw = np.empty(size + LINE_BYTES, np.uint8)
    return np.ndarray(shape, dtype, raw, -address(raw) % LINE_BYTES)


class Scratch(NamedTuple):
    memory: memoryview
    start: int


def borrow(size: int) -> Scratch:
    """It is taken away while in use, so that an interrupted call's workers keep it to themselves."""
    scratch = _kept.__dict__.pop("scratch", None)
    if scratch is None or len(scratch.memory) < size:
        memory = empty((max(size, _ALIGN_FROM_BYTES),), np.dtype(np.uint8))
        scratch = Scratch(memory.data, address(memory))
    return scratch


def give_back(scratch: Scratch, workers: int) -> None:
    if len(scratch.memory) <= workers * _KEEP_BYTES_PER_WORKER:
        _kept.scratch = scratch
