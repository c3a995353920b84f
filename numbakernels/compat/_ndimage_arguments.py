"""The arguments that the ndimage filters share, with SciPy's rules and kinds of error."""

import operator
import warnings
from typing import Any

import numpy as np

from .._operations.dtypes import native
from ._filters import Border

_MODES = {
    "constant": "constant", "grid-constant": "constant", "nearest": "edge", "mirror": "reflect",
    "reflect": "symmetric", "grid-mirror": "symmetric", "wrap": "wrap", "grid-wrap": "wrap",
}  # fmt: skip


def mode_of(mode: Any, context: str = "") -> str:
    """np.pad's name for it."""
    if not isinstance(mode, str) and np.iterable(mode):
        raise RuntimeError(f"A sequence of modes is not supported{context}")
    if mode not in _MODES:
        raise RuntimeError("boundary mode not supported")
    return _MODES[mode]


def for_each_axis(value: Any, count: int) -> list:
    values = list(value) if np.iterable(value) and not isinstance(value, str) else [value] * count
    if len(values) != count:
        raise RuntimeError("sequence argument must have length equal to input rank")
    return values


def axes_of(axes: Any, ndim: int) -> list[int]:
    if axes is None:
        return list(range(ndim))
    if not np.isscalar(axes) and not np.iterable(axes):
        raise ValueError("axes must be an integer, iterable of integers, or None")
    listed: Any = axes if np.iterable(axes) else [axes]
    given = list(map(operator.index, listed))
    for axis in given:
        if not -ndim <= axis < ndim:
            raise ValueError(f"specified axis: {axis} is out of range")
    if len({axis % ndim for axis in given}) < len(given):
        raise ValueError("axes must be unique")
    return [axis % ndim for axis in given]


def cells_before(size: int, origin: Any, flipped: bool = False) -> int:
    before = size // 2 + operator.index(origin)
    if not 0 <= before < size:
        raise ValueError(
            f"invalid origin {origin}: for size {size} it must lie from {-(size // 2)} to {(size - 1) // 2}"
        )
    return size - 1 - before if flipped else before


def place_kernel(
    name: str, kernel: np.ndarray, ndim: int, axes: Any, origin: Any, flipped: bool = False
) -> tuple[np.ndarray, Border]:
    """The kernel with an axis for each of the image's, and its padding. Its own axes are in ascending order."""
    axes = axes_of(axes, ndim)
    if kernel.ndim != len(axes) or not kernel.size:
        raise RuntimeError(f"{name}.ndim ({np.count_nonzero(kernel.shape)}) must match len(axes) ({len(axes)})")
    origins = dict(zip(axes if len(axes) < ndim else range(ndim), for_each_axis(origin, len(axes)), strict=True))
    kernel = np.expand_dims(kernel, [axis for axis in range(ndim) if axis not in axes])
    befores = [cells_before(size, origins.get(axis, 0), flipped) for axis, size in enumerate(kernel.shape)]
    pads = tuple((before, size - 1 - before) for before, size in zip(befores, kernel.shape, strict=True))
    return np.flip(kernel) if flipped else kernel, Border(pads, "constant")


class Output:
    """The `output` argument: an array to fill, a dtype, or None for the input's."""

    def __init__(self, output: Any, x: np.ndarray, is_complex: bool = False) -> None:
        self.array = None if output is None or isinstance(output, type | np.dtype | str) else np.asarray(output)
        self.dtype = (
            self.array.dtype if self.array is not None else native(x.dtype) if output is None else np.dtype(output)
        )
        if x.dtype.kind not in "biufc" or self.dtype.kind not in "biufc":
            raise RuntimeError(
                "output must have numeric dtype" if isinstance(output, str) else "array type not supported"
            )
        if self.array is not None and self.array.shape != x.shape:
            raise RuntimeError("output shape not correct")
        if is_complex and self.dtype.kind != "c":
            if self.array is not None or isinstance(output, str):
                raise RuntimeError("output must have complex dtype")
            if output is not None:
                warnings.warn("promoting specified output dtype to complex", stacklevel=4)
            self.dtype = np.promote_types(self.dtype, np.complex64)

    def written_type(self, work: np.dtype) -> np.dtype:
        """The result's dtype if kernels can write it, and else what they compute in."""
        return work if self.dtype.char == "g" or self.dtype.kind == "c" else native(self.dtype)

    def cast(self, values: np.ndarray) -> np.ndarray:
        """As C casts: fractions are cut off, and what a small integer cannot hold wraps round."""
        with np.errstate(all="ignore"):
            if values.dtype.kind == "f" and self.dtype.kind in "biu" and self.dtype.itemsize < 8:
                values = values.astype(np.int32 if self.dtype.itemsize < 4 else np.int64)
            return values.astype(self.dtype, order="C", copy=False)

    def deliver(self, values: np.ndarray) -> np.ndarray:
        if self.array is None:
            return self.cast(values)
        self.array[...] = self.cast(values)
        return self.array
