"""Every function that a call can compile. Shapes are run-time values, so the list is finite."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from .._algorithms.direct import kernel as direct
from .._algorithms.filters import kernel as filters
from .._algorithms.general_pool import kernel as pool
from .._algorithms.im2col import kernel as im2col
from .._algorithms.panels import kernel as product
from .._algorithms.patches import kernel as patches
from .._algorithms.stencils import across_channels, along_rows
from .._algorithms.stencils.plan import known_windows, stencil_constants
from .._algorithms.vector_pool import kernel as regions
from .._algorithms.winograd import kernel as winograd
from .._algorithms.winograd.plan import TILES, tile_constants
from .._codegen.types import Element
from .._microkernels.stencil import MAX, MEAN, MIN, WEIGHTED
from .._operations.arrays import FLOAT32, FLOAT64, INT32, INT64, real_work_type


class Entry(NamedTuple):
    function: Callable[..., int]
    element: Element
    constants: tuple[tuple[str, int], ...] = ()


def _entries(element: Element, *functions: Callable[..., int], **constants: int) -> list[Entry]:
    return [Entry(function, element, tuple(constants.items())) for function in functions]


def _stencils(element: Element, reduction: int) -> Iterator[Entry]:
    yield from _entries(element, across_channels.across_channels, along_rows.along_rows)
    for known in (None, *known_windows(element, reduction)):
        yield from _entries(
            element, across_channels.reduce_row, along_rows.reduce_plane, **stencil_constants(reduction, known)
        )


def _convolutions(element: Element) -> Iterator[Entry]:
    yield from _entries(
        element, product.pack_panels, direct.direct, im2col.im2col_pixels, im2col.im2col_planes, patches.fold
    )
    yield from _stencils(element, WEIGHTED)
    if element.work.kind == "f":
        yield from _entries(element, winograd.winograd, winograd.pack_winograd)
        leaves = winograd.transform_inputs, winograd.transform_weights, winograd.transform_outputs
        for kernel, tiles in TILES.items():
            for tile in tiles:
                yield from _entries(element, *leaves, **tile_constants(kernel, tile))


def _pools(element: Element) -> Iterator[Entry]:
    yield from _entries(element, pool.pool_extremes)
    yield from _stencils(element, MAX)
    yield from _stencils(element, MIN)
    if element.work.kind == "f":
        yield from _entries(element, pool.pool_power_sums, regions.average_pixels, regions.average_planes)
        yield from _stencils(element, MEAN)
        for reduction in (MEAN, MAX, MIN):
            yield from _entries(element, filters.slide, filters.sparse, reduction=reduction)
        return
    yield from _entries(element, pool.pool_exact_means)
    yield from _entries(Element.of(FLOAT64), pool.pool_power_sums)
    if element.work.itemsize == 1:
        yield from _stencils(Element(element.work, FLOAT32), MEAN)


def entries_for(dtype: np.dtype) -> Iterator[Entry]:
    """What calls need whose arrays all have this real dtype."""
    work = real_work_type(dtype)
    for sums in [work] if work.kind == "f" else [INT32, INT64] if work.itemsize == 1 else [INT64]:
        yield from _convolutions(Element.of(sums))
    yield from _pools(Element.of(work))
    yield from _entries(Element.of(f"u{dtype.itemsize}"), patches.unfold, patches.unfold_3x3)
