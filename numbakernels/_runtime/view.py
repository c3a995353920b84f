"""Defines a View, which is an array without its data: it says where the elements lie within a numbered buffer."""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np


class Buffer(NamedTuple):
    """A constant is made from a plan's weights once, and kept by the plan. A network's chains may read its numbers."""

    role: Literal["input", "constant", "output", "temporary", "numbers"]
    number: int


def dense_strides(shape: Sequence[int], itemsize: int) -> tuple[int, ...]:
    return tuple(itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def real_part(dtype: np.dtype) -> np.dtype:
    return np.empty(0, dtype).real.dtype


def _bounds(part: slice, size: int) -> tuple[int, int, int]:
    """As `part.indices`, which would pin a recorded size."""
    start, stop, step = part.start or 0, size if part.stop is None else part.stop, part.step or 1
    return (start, stop, step) if step > 0 and 0 <= start <= stop <= size else part.indices(size)


class View(NamedTuple):
    """`strides` and `offset` count bytes, as in NumPy."""

    buffer: Buffer
    dtype: np.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    aligned: bool = True
    weak: bool = False  # it holds a Python number, which takes the dtype of the arrays that it meets

    @classmethod
    def of(cls, buffer: Buffer, array: Any, weak: bool = False) -> "View":
        aligned = getattr(array.flags, "aligned", True)  # CuPy has no such flag
        return cls(buffer, array.dtype, array.shape, array.strides, 0, aligned, weak)

    @classmethod
    def dense(cls, buffer: Buffer, shape: Sequence[int], dtype: np.dtype) -> "View":
        return cls(buffer, dtype, tuple(shape), dense_strides(shape, dtype.itemsize))

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def is_contiguous(self) -> bool:
        runs = self.runs()
        return not self.size or not runs or (len(runs) == 1 and runs[0][1] == self.dtype.itemsize)

    @property
    def memory_order(self) -> tuple[int, ...]:
        """The axes, from the longest stride to the shortest."""
        return tuple(sorted(range(self.ndim), key=lambda axis: -abs(self.strides[axis])))

    def is_dense(self, dtype: np.dtype) -> bool:
        return self.dtype == dtype and self.aligned and self.is_contiguous

    def runs(self, first: int = 0, stop: int | None = None) -> list[tuple[int, int]]:
        """The (size, stride) of the fewest axes that reach the same elements in the same order as these axes."""
        runs: list[tuple[int, int]] = []
        for size, stride in zip(self.shape[first:stop], self.strides[first:stop], strict=True):
            if runs and runs[-1][1] == size * stride:
                runs[-1] = runs[-1][0] * size, stride
            elif size != 1:
                runs.append((size, stride))
        return runs

    def transposed(self, order: Sequence[int]) -> "View":
        shape, strides = (tuple(values[axis] for axis in order) for values in (self.shape, self.strides))
        return self._replace(shape=shape, strides=strides)

    def with_channels_last(self) -> "View":
        """A fresh, dense batch of volumes, with the same axes but stored pixel by pixel."""
        *batch, channels, depth, height, width = self.shape
        stored = View.dense(self.buffer, (*batch, depth, height, width, channels), self.dtype)
        return stored.transposed((*range(len(batch)), -1, -4, -3, -2))

    def sliced(self, *parts: slice) -> "View":
        """The slices apply to the last axes."""
        shape, strides, offset = list(self.shape), list(self.strides), self.offset
        for axis, part in enumerate(parts, self.ndim - len(parts)):
            start, stop, step = _bounds(part, shape[axis])
            offset += start * strides[axis]
            shape[axis], strides[axis] = max(0, -((start - stop) // step)), step * strides[axis]
        return self._replace(shape=tuple(shape), strides=tuple(strides), offset=offset)

    def broadcast(self, shape: tuple[int, ...]) -> "View":
        own = (0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True))
        return self._replace(shape=shape, strides=(0,) * (len(shape) - self.ndim) + tuple(own))

    def unbroadcast(self) -> "View":
        """The view with each broadcast axis cut to length 1."""
        return self.sliced(*(slice(None if stride else 1) for stride in self.strides))

    def pieces(self, dtype: np.dtype) -> list["View"]:
        """Splits each element into smaller ones of `dtype`, and gives a view for each position within the element."""
        places = range(0, self.dtype.itemsize, dtype.itemsize)
        return [self._replace(dtype=dtype, offset=self.offset + place) for place in places]

    def parts(self) -> list["View"]:
        """The real part, and the imaginary one if there is one."""
        return self.pieces(real_part(self.dtype))

    def can_reshape(self, shape: Sequence[int]) -> bool:
        return self._strides_for(shape) is not None

    def reshaped(self, shape: Sequence[int]) -> "View":
        """Axes can always be split, and merged only if `can_reshape`."""
        strides = self._strides_for(shape)
        assert strides is not None
        return self._replace(shape=tuple(shape), strides=strides)

    def _strides_for(self, shape: Sequence[int]) -> tuple[int, ...] | None:
        if not self.size:
            return dense_strides(shape, self.dtype.itemsize)
        runs, strides, left, stride = self.runs(), [], 1, self.dtype.itemsize
        for size in reversed(shape):
            if left == 1 and size > 1:
                left, stride = runs.pop()
            if left % size:
                return None
            strides.append(stride)
            left, stride = left // size, stride * size
        return tuple(reversed(strides))
