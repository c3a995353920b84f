"""Allocates aligned arrays, and keeps scratch memory and networks' arenas between calls."""

import contextlib
import ctypes
import functools
import math
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar

import numpy as np

from .._codegen.cpu import LINE_BYTES

_ALIGN_FROM_BYTES = 32 << 10  # below this, finding the address costs more than split loads do
_KEEP_BYTES_PER_WORKER = 32 << 20
KEPT_ARENA_BYTES = 256 << 20
ARRAY_DATA_OFFSET = object.__basicsize__  # the first field of NumPy's array struct, as its C interface reads it
_new_array: Callable[..., np.ndarray] = np.ndarray
_word_at = ctypes.c_size_t.from_address
_BYTE = np.dtype(np.uint8)
_NOTHING = np.empty(0, _BYTE)

Lender = Callable[[tuple[int, ...], np.dtype, tuple[int, ...]], np.ndarray]  # of a shape, a dtype and strides
lender: ContextVar[Lender | None] = ContextVar("numbakernels.lender", default=None)


def address(array: np.ndarray) -> int:
    """The address of the array's data. `array.ctypes` is far slower."""
    return _word_at(id(array) + ARRAY_DATA_OFFSET).value


def aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """A dense array that starts on a cache line, so that no vector straddles two."""
    return _aligned(math.prod(shape) * dtype.itemsize, shape, dtype, None)


def _aligned(nbytes: int, shape: tuple[int, ...], dtype: np.dtype, strides: tuple[int, ...] | None) -> np.ndarray:
    raw = _new_array(nbytes + LINE_BYTES, _BYTE)
    return _new_array(shape, dtype, raw, -address(raw) % LINE_BYTES, strides)


def allocator(
    shape: tuple[int, ...], dtype: np.dtype, strides: tuple[int, ...] | None, size: int
) -> Callable[[], np.ndarray]:
    """A function that gives a new dense array of `size` elements, which is `aligned` unless it is small."""
    if size * dtype.itemsize < _ALIGN_FROM_BYTES:
        return functools.partial(_new_array, shape, dtype, None, 0, strides if size else None)
    return functools.partial(_aligned, size * dtype.itemsize, shape, dtype, strides)


@contextlib.contextmanager
def borrowing(lend: Lender) -> Iterator[None]:
    """Puts the results of this thread's networks in another library's memory."""
    token = lender.set(lend)
    try:
        yield
    finally:
        lender.reset(token)


class _Kept(threading.local):
    block = _NOTHING


_kept = _Kept()


def scratch(size: int, workers: int = 1) -> np.ndarray:
    """A block of at least `size` bytes. Unless it is huge, this thread's next call uses it again."""
    block = _kept.block
    if len(block) < size:
        block = aligned((size,), _BYTE)
        if size <= workers * _KEEP_BYTES_PER_WORKER:
            _kept.block = block
    return block


def withhold() -> np.ndarray:
    """Take this thread's scratch away until `restore`. If that never comes, the next call allocates anew."""
    block, _kept.block = _kept.block, _NOTHING
    return block


def restore(block: np.ndarray) -> None:
    _kept.block = block


class Arenas:
    """The arenas that one network keeps between calls. Threads that call it at once each take their own."""

    def __init__(self) -> None:
        self._spares: list[np.ndarray] = []

    def take(self, size: int) -> np.ndarray:
        with contextlib.suppress(IndexError):
            if len(arena := self._spares.pop()) >= size:
                return arena
            del arena  # before a larger one is allocated
        return aligned((size,), _BYTE)

    def keep(self, arena: np.ndarray) -> None:
        if len(arena) + sum(map(len, self._spares)) <= KEPT_ARENA_BYTES:
            self._spares.append(arena)
