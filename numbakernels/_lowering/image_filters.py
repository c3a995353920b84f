"""Filters over any axes of a float array, for the drop-ins. A result has its input's dtype."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._algorithms.filters import kernel as kernels
from .._codegen.types import Element
from .._operations import geometry as geometry_
from .._operations import options
from .._operations.arrays import dense
from .._operations.geometry import Axis, Geometry, ceil_div, even_share, round_up
from .._runtime import memory
from .._runtime.task import Task
from .convolution import ROUTES_KEPT, Settings, convolve
from .filters import Filter

# By the names that np.pad gives them.
PAD_MODES = {
    "constant": geometry_.CONSTANT,
    "reflect": geometry_.REFLECT,
    "edge": geometry_.REPLICATE,
    "wrap": geometry_.CIRCULAR,
    "symmetric": geometry_.SYMMETRIC,
}
_SLIDE_BYTES = 96 << 10


class Border(NamedTuple):
    pads: tuple[tuple[int, int], ...]  # for every axis
    mode: str
    fill: float = 0.0

    def result_shape(self, shape: Sequence[int], kernel: Sequence[int]) -> tuple[int, ...]:
        return tuple(size + sum(pad) - taps + 1 for size, pad, taps in zip(shape, self.pads, kernel, strict=True))


def correlate(x: np.ndarray, kernel: np.ndarray, border: Border) -> np.ndarray | None:
    """On the depthwise kernels, which take up to three adjacent axes. None for any other kernel."""
    spanned = np.flatnonzero(np.array(kernel.shape) > 1).tolist() or [x.ndim - 1]
    first, stop, shape = spanned[0], spanned[-1] + 1, border.result_shape(x.shape, kernel.shape)
    if stop - first > 3:
        return None
    sizes, taps, pads, inner = (
        x.shape[first:stop],
        kernel.shape[first:stop],
        border.pads[first:stop],
        math.prod(x.shape[stop:]),
    )
    planar = inner == 1 or (len(sizes) < 3 and inner >= Element.of(x.dtype).lanes)
    image = (-1, *sizes) if inner == 1 else (-1, *sizes, inner)
    if planar and inner > 1:
        taps, pads = (*taps, 1), (*pads, (0, 0))
    ones = (1,) * len(taps)
    settings = Settings(len(taps), planar, ones, pads, ones, mode=PAD_MODES[border.mode], fill=border.fill)
    return convolve(settings, Filter(kernel.astype(x.dtype).reshape(taps), None, len(taps)), x.reshape(image)).reshape(
        shape
    )


def reduce_cells(
    x: np.ndarray,
    kernel: tuple[int, ...],
    border: Border,
    reduction: int,
    cells: np.ndarray,
    weights: Any = None,
    partner_sign: int = 0,
) -> np.ndarray:
    """Reduce, in their order, the window's cells with these flat indices. A cell's partner lies opposite it."""
    fill: dict[str, Any] = {"constant_values": border.fill} if border.mode == "constant" else {}
    padded = dense(np.pad(x, border.pads, border.mode, **fill), x.dtype)  # type: ignore[call-overload]
    offsets = np.ravel_multi_index(np.unravel_index(cells, kernel), padded.shape).astype(np.int64)
    reach = int(np.ravel_multi_index([taps - 1 for taps in kernel], padded.shape))
    y, size, element = memory.empty(padded.shape, x.dtype), padded.size - reach, Element.of(x.dtype)
    fields = {
        "reduction": reduction,
        "size": size,
        "cells": len(cells),
        "offsets": offsets,
        "partners": reach - offsets,
    }
    items, cycles = ceil_div(size, kernels.RUN_ELEMENTS), 3 * size * len(cells) / element.lanes
    task = Task(kernels.sparse, element, items, 0, cycles, partner_sign=partner_sign, **fields)
    task(options.current.get().threads, padded, y, None if weights is None else dense(weights, x.dtype))
    return y[tuple(map(slice, border.result_shape(x.shape, kernel)))]


@functools.lru_cache(ROUTES_KEPT)
def _slide_task(outer: int, axis: Axis, inner: int, dtype: np.dtype, mode: str, fill: float, reduction: int) -> Task:
    """Along the last axis, the rows take the place of channels and are transposed into the lanes."""
    element, planar = Element.of(dtype), inner == 1
    images, channels = (1, outer) if planar else (outer, inner)
    geometry = Geometry(images, channels, channels, planar, Axis(), Axis(), axis, PAD_MODES[mode])
    columns = even_share(axis.out, max(256 if planar else 32, 6 * axis.kernel))
    vectors = (
        1
        if planar
        else even_share(ceil_div(channels, element.lanes), _SLIDE_BYTES // (columns * element.lanes * dtype.itemsize))
    )
    band, chunk = (1, round_up(columns, element.lanes if planar else 1)), vectors * element.lanes
    items, scratch = (
        geometry.bands(*band) * ceil_div(channels, chunk),
        2 * (band[1] + axis.kernel) * chunk * dtype.itemsize,
    )
    fields = geometry.fields(dtype, band, fill=fill, reduction=reduction, chunk=chunk)
    return Task(kernels.slide, element, items, scratch, outer * axis.size * inner, **fields)


def slide(x: np.ndarray, axis: int, size: int, before: int, mode: str, fill: float, reduction: int) -> np.ndarray:
    """The mean, maximum or minimum of `size` cells along one axis, at a cost that does not depend on `size`."""
    windows = Axis(x.shape[axis], x.shape[axis], size, 1, 1, before, size - 1 - before)
    task = _slide_task(
        math.prod(x.shape[:axis]), windows, math.prod(x.shape[axis + 1 :]), x.dtype, mode, fill, reduction
    )
    y = memory.empty(x.shape, x.dtype)
    task(options.current.get().threads, dense(x, x.dtype), y)
    return y
