"""Cuts the result into boxes whose input stays in the cache."""

import math
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from ..._codegen.cpu import vector_path
from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._microkernels.stencil import MAX, MEAN, MIN
from ..._operations.dtypes import FLOAT32, FLOAT64
from ..._operations.filters import Footprint
from ..._operations.geometry import Geometry, ceil_div, extent
from ..._operations.options import Options
from ..._runtime.program import Builder, Scratch
from ..._runtime.view import View
from .. import cost
from ..algorithm import KernelPlan
from ..window import unit_of, window_job
from .kernel import Cells, OuterAxis, reduce_cells


def declines(footprint: Footprint, options: Options) -> str | None:
    return None


def _box(footprint: Footprint) -> list[int]:
    """Halve the first axes first. A box stays several times as long as the window, unless memory forbids it."""
    axes, box = footprint.axes, [axis.out for axis in footprint.axes]
    for budget, windows in ((vector_path().l2_bytes // 4, 8), (cost.SCRATCH_LIMIT_BYTES // 4, 1)):
        for i, axis in enumerate(axes):
            least = max(1, windows * (axis.kernel - 1))
            while box[i] > least and math.prod(map(extent, axes, box)) * footprint.work.itemsize > budget:
                box[i] = ceil_div(box[i], 2)
    return box


def _with_long_rows(footprint: Footprint) -> Footprint:
    """A short last axis, such as that of colours, goes to the front, since each row has a cost of its own."""
    axes, x, y = footprint.axes, footprint.x, footprint.y
    if axes[-1].size >= min(axes[-2].size, 2 * Element.of(footprint.work).lanes):
        return footprint
    order, window = (-1, *range(len(axes) - 1)), [axis.kernel for axis in axes]
    places = np.unravel_index(np.frombuffer(footprint.cells, np.int64), window)
    cells = np.ravel_multi_index([places[i] for i in order], [window[i] for i in order]).astype(np.int64).tobytes()
    return footprint._replace(axes=(axes[-1], *axes[:-1]), x=x.transposed(order), y=y.transposed(order), cells=cells)


def _first_plane(view: View) -> View:
    aligned = unit_of(view) == view.dtype.itemsize
    return view._replace(shape=(1, 1, *view.shape[-2:]), strides=(0, 0, *view.strides[-2:]), aligned=aligned)


def _build(footprint: Footprint, cycles: float, builder: Builder) -> None:
    axes, element, box, x, y = footprint.axes, Element.of(footprint.work), _box(footprint), footprint.x, footprint.y
    strip, window_shape = list(map(extent, axes, box)), [axis.kernel for axis in axes]
    boxes = math.prod(ceil_div(axis.out, side) for axis, side in zip(axes[:-2], box, strict=False))
    geometry = Geometry.of(boxes, 1, 1, True, axes[-2:], footprint.mode)
    window = window_job(element, geometry, (box[-2], box[-1]), _first_plane(x), _first_plane(y), footprint.fill)
    # With images one element apart, the kernel can pass any offset as a box's image.
    window.source, window.result = window.source._replace(image=1), window.result._replace(image=1)
    outer = [
        OuterAxis(axis.size, axis.out, axis.kernel, axis.before, side, source // unit_of(x), result // unit_of(y))
        for axis, side, source, result in zip(axes[:-2], box, x.strides, y.strides, strict=False)
    ]
    cells, room = np.frombuffer(footprint.cells, np.int64), math.prod(strip) + element.lanes
    job = Cells(
        **vars(window),
        reduction=footprint.reduction,
        outer_axes=np.array(outer[::-1], np.int64),
        outer_count=len(outer),
        planes=math.prod(strip[:-2]),
        strip=Scratch(room, zeroed=True),
        results=Scratch(room),
        cells=len(cells),
        offsets=np.ravel_multi_index(np.unravel_index(cells, window_shape), strip).astype(np.int64),
        reach=int(np.ravel_multi_index([taps - 1 for taps in window_shape], strip)),
        weights=footprint.weights,
        partner_sign=footprint.partner_sign,
    )
    builder.task(reduce_cells, job, geometry.bands(box[-2], box[-1]), cycles)


def plans(footprint: Footprint, options: Options) -> list[KernelPlan]:
    cycles = 3 * footprint.y.size * (len(footprint.cells) // 8) / Element.of(footprint.work).lanes
    return [KernelPlan(reduce_cells, cycles, partial(_build, _with_long_rows(footprint), cycles))]


def filter_variants(task: Callable[..., None], dtype: np.dtype) -> Iterator[Variant]:
    """Sums are in float64. Extremes are in a float too, unless none holds the dtype."""
    yield Variant.of(task, Element.of(FLOAT64), reduction=MEAN)
    exact = dtype if dtype.itemsize == 8 else np.promote_types(dtype, FLOAT32)
    yield from (Variant.of(task, Element.of(exact), reduction=each) for each in (MAX, MIN))


def variants(dtype: np.dtype) -> Iterator[Variant]:
    return filter_variants(reduce_cells, dtype)
