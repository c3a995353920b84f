"""Convolves two NumPy arrays by multiplying their spectra. The FFTs are SciPy's if it is installed, else NumPy's.

Only the wanted part of the result has to be free of wrapped-round terms, so the transforms are often shorter than the
full result. They go one axis at a time, which skips the lines that hold only padding, or only unwanted outputs.
"""

import functools
import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..._codegen.pool import ThreadPool
from ..._operations import options
from ..._operations.geometry import Span, ceil_div
from ..._runtime.threads import default_threads

Parts = Mapping[int, Span]  # for each axis that is convolved, the wanted part of the full result
# A long axis goes in blocks, by overlap-save. A block is so many kernels long, and has at least so many cells.
_KERNELS_IN_A_BLOCK, _LEAST_BLOCK, _LEAST_BLOCKS = 8, 1024, 4
_SLICE_CELLS, _LEAST_SLICES = 1 << 16, 4  # fewer would not pay for starting the threads
_LEAST_LINES = 4  # in a slice, since an FFT has a line in each lane of its vectors


def _fast_length(least: int) -> int:
    """The next number that has no prime factor above 5."""
    odd = (3**i * 5**j for i in range(6) for j in range(5))
    return min(factor << (ceil_div(least, factor) - 1).bit_length() for factor in odd)


def whole_length(size: int, taps: int, part: Span) -> int:
    """The length of a transform that takes a whole axis."""
    return _fast_length(max(size, taps, part.first + part.count, size + taps - 1 - part.first))


def block_length(taps: int, part: Span) -> int | None:
    """The length of a block, if the axis is long enough for blocks to pay."""
    length = _fast_length(max(_KERNELS_IN_A_BLOCK * taps, _LEAST_BLOCK))
    return length if part.count >= _LEAST_BLOCKS * length and taps > 1 else None


@functools.cache
def _transforms() -> Any:
    try:
        import scipy.fft
    except ImportError:
        return np.fft
    return scipy.fft


def _along(axis: int, part: slice) -> tuple:
    """An index for an axis that is counted from the end."""
    return ..., part, *[slice(None)] * (-1 - axis)


def _cropped(y: np.ndarray, axis: int, part: Span) -> np.ndarray:
    return y[_along(axis, slice(part.first, part.first + part.count))]


def _in_slices(function: Callable[..., np.ndarray], axes: Iterable[int], *arrays: np.ndarray) -> np.ndarray:
    """`function(*arrays)`, on all our threads, in slices that fit the cache. It must leave these axes as they are."""
    shape = np.max([array.shape for array in arrays], 0).tolist()
    axis = max(axes, key=shape.__getitem__, default=None)
    if axis is None or (cells := math.prod(shape)) < _LEAST_SLICES * _SLICE_CELLS:
        return function(*arrays)
    step = max(_LEAST_LINES, _SLICE_CELLS * shape[axis] // cells)

    def of_slice(start: int) -> np.ndarray:
        part = _along(axis, slice(start, start + step))
        return function(*(array[part] if array.shape[axis] > 1 else array for array in arrays))

    def fill(start: int) -> None:
        y[_along(axis, slice(start, start + step))] = of_slice(start) if start else first

    extents = list((first := of_slice(0)).shape)
    extents[axis] = shape[axis]
    y = np.empty(extents, first.dtype)
    with ThreadPool(options.current.get().threads or default_threads()) as pool:
        for future in [pool.submit(functools.partial(fill, start)) for start in range(0, shape[axis], step)]:
            future.result()
    return y


class _Spectra:
    """The transforms along some axes. If the data are real, so is the transform along the last of them."""

    def __init__(self, lengths: dict[int, int], parts: Parts, is_real: bool) -> None:
        self._lengths, self._parts, self._real_axis = lengths, parts, max(lengths) if is_real else None

    def forward(self, x: np.ndarray) -> np.ndarray:
        for axis, length in reversed(self._lengths.items()):
            x = getattr(_transforms(), "rfft" if axis == self._real_axis else "fft")(x, length, axis)
        return x

    def back(self, y: np.ndarray) -> np.ndarray:
        for axis, length in self._lengths.items():
            y = getattr(_transforms(), "irfft" if axis == self._real_axis else "ifft")(y, length, axis)
            y = _cropped(y, axis, self._parts[axis])
        return y

    def convolve(self, x: np.ndarray, kernel: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.back(self.forward(x) * self.forward(kernel))


def _in_one_piece(x: np.ndarray, kernel: np.ndarray, parts: Parts) -> np.ndarray:
    """The first convolved axis goes there and back within each slice, so the kernel's whole spectrum is never stored.

    Along an axis on which either array has size 1, convolving is the same as broadcasting.
    """
    sizes = {axis: (x.shape[axis], kernel.shape[axis]) for axis in sorted(parts)}
    lengths = {axis: whole_length(*pair, parts[axis]) for axis, pair in sizes.items() if min(pair) > 1}
    axes, is_real = range(-x.ndim, 0), x.dtype.kind == "f"
    if len(lengths) > 1:
        first, later = min(lengths), _Spectra(dict([*lengths.items()][1:]), parts, is_real)
        untouched = [axis for axis in axes if axis == first or axis not in lengths]
        x, kernel = (_in_slices(later.forward, untouched, each) for each in (x, kernel))
        y = _in_slices(later.back, untouched, _in_one_piece(x, kernel, {first: parts[first]}))
    elif lengths:
        y = _in_slices(_Spectra(lengths, parts, is_real).convolve, sorted(set(axes) - set(lengths)), x, kernel)
    else:
        y = x * kernel
    for axis in parts.keys() - lengths:
        y = _cropped(y, axis, parts[axis])
    return y


def _in_blocks(x: np.ndarray, kernel: np.ndarray, parts: Parts, axis: int, length: int) -> np.ndarray:
    """The blocks overlap by the kernel's reach, and lie along a new first axis."""
    (first, count), reach = parts[axis], kernel.shape[axis] - 1
    step, start = length - reach, first - reach
    stop = start + ceil_div(count, step) * step + reach
    pads = [(0, 0)] * x.ndim
    pads[axis] = max(-start, 0), max(stop - x.shape[axis], 0)
    windows = sliding_window_view(np.pad(x[_along(axis, slice(max(start, 0), stop))], pads), length, axis)
    blocks = np.moveaxis(windows[_along(axis - 1, slice(None, None, step))], (axis - 1, -1), (0, axis))
    y = np.moveaxis(convolution(blocks, kernel[None], {**parts, axis: Span(reach, step)}), 0, axis - 1)
    return y.reshape(*y.shape[: axis - 1], -1, *y.shape[y.ndim + axis + 1 :])[_along(axis, slice(count))]


def convolution(x: np.ndarray, kernel: np.ndarray, parts: Parts) -> np.ndarray:
    """The arrays have one rank and one dtype, of floats. The axes count from the end, and the others broadcast."""
    for axis, part in parts.items():
        smaller, larger = sorted((kernel, x), key=lambda array: array.shape[axis])
        if length := block_length(smaller.shape[axis], part):
            return _in_blocks(larger, smaller, parts, axis, length)
    return _in_one_piece(x, kernel, parts)
