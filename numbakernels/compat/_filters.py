"""Filters over any axes of an array, as calls on the host. They convert a strip at a time."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._backends import host
from .._codegen.types import Element
from .._operations.convolution import ConvolutionArguments
from .._operations.filters import FootprintArguments, LineFilterArguments
from .._operations.geometry import NUMPY_PAD_MODES
from .._runtime import memory
from .._runtime.view import Buffer, View


class Border(NamedTuple):
    pads: tuple[tuple[int, int], ...]  # for every axis
    mode: str  # as np.pad names it
    fill: float = 0.0

    def result_shape(self, shape: Sequence[int], kernel: Sequence[int]) -> tuple[int, ...]:
        return tuple(size + sum(pad) - taps + 1 for size, pad, taps in zip(shape, self.pads, kernel, strict=True))


class Types(NamedTuple):
    """A filter computes in `work`, and casts to `result` as C does."""

    work: np.dtype
    result: np.dtype


def _readable(x: np.ndarray) -> np.ndarray:
    return x.astype(float) if x.dtype.char == "g" else x  # no kernel reads long doubles


def new_result(shape: Sequence[int], dtype: np.dtype) -> np.ndarray:
    return memory.allocator(tuple(shape), dtype)()


def with_channels_last(x: np.ndarray, y: np.ndarray, first: int, stop: int) -> list[np.ndarray]:
    """Views of both as (*batch, the axes from `first` to `stop`, channels).

    The later axes are the channels, as far as the strides of `x` let them merge. The rest join the batch.
    """
    split = stop
    while not x.flags.c_contiguous and len(View.of(Buffer("input", 0), x).runs(split)) > 1:
        split += 1
    order = (*range(first), *range(stop, split), *range(first, stop), *range(split, x.ndim))
    moved = [array.transpose(order) for array in (x, y)]
    return [array.reshape(*array.shape[:split], math.prod(x.shape[split:])) for array in moved]


def _plane_filter(
    planar: bool, pads: tuple[tuple[int, int], ...], mode: str, fill: float, dtype: str
) -> ConvolutionArguments:
    ones = (1,) * len(pads)
    return ConvolutionArguments(
        len(pads), planar, ones, pads, ones, mode=NUMPY_PAD_MODES.index(mode), fill=fill, result_dtype=dtype
    )


def correlate(x: np.ndarray, kernel: np.ndarray, border: Border, types: Types) -> np.ndarray | None:
    """On the depthwise kernels, which take up to three adjacent axes. None for any other kernel."""
    spanned = [axis for axis, taps in enumerate(kernel.shape) if taps > 1] or [x.ndim - 1]
    first, stop = spanned[0], spanned[-1] + 1
    if stop - first > 3:
        return None
    y = new_result(border.result_shape(x.shape, kernel.shape), types.result)
    image, out = with_channels_last(_readable(x), y, first, stop)
    taps, pads, channels = kernel.shape[first:stop], border.pads[first:stop], image.shape[-1]
    planar = channels == 1 or (len(taps) < 3 and channels >= Element.of(types.work).lanes)
    if channels == 1:
        image, out = image[..., 0], out[..., 0]
    elif planar:  # the channels are one more axis of the plane
        taps, pads = (*taps, 1), (*pads, (0, 0))
    operands = {"x": image, "weight": kernel.astype(types.work).reshape(taps), "bias": None, "residual": None}
    host.run(_plane_filter, (planar, pads, border.mode, border.fill, types.result.str), operands, out)
    return y


def reduce_cells(
    x: np.ndarray,
    window: tuple[int, ...],
    border: Border,
    types: Types,
    reduction: int,
    cells: np.ndarray,
    weights: np.ndarray | None = None,
    partner_sign: int = 0,
) -> np.ndarray:
    """Reduce, in their order, the window's cells with these flat indices. A cell's partner lies opposite it."""
    mode = NUMPY_PAD_MODES.index(border.mode)
    arguments = window, border.pads, mode, border.fill, reduction, cells.astype(np.int64).tobytes(), partner_sign
    weights = None if weights is None else weights.astype(types.work)
    return host.run(
        FootprintArguments,
        (*arguments, types.work.str, types.result.str),
        {"x": _readable(x), "weights": weights},
        None,
    )


def slide(
    x: np.ndarray, axis: int, size: int, before: int, mode: str, fill: float, reduction: int, types: Types
) -> np.ndarray:
    """The mean, maximum or minimum of `size` cells along one axis, at a cost that does not depend on `size`."""
    arguments = axis, size, before, NUMPY_PAD_MODES.index(mode), fill, reduction, types.work.str, types.result.str
    return host.run(LineFilterArguments, arguments, {"x": _readable(x)}, None)
