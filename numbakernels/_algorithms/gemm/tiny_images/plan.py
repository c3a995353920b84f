"""Plans convolution with an image in each lane, for images so small that one at a time would be mostly overhead."""

import math
from collections.abc import Iterator

import numpy as np

from ...._codegen.cpu import LINE_BYTES, vector_path
from ...._codegen.jit import Variant
from ...._microkernels.matrix import Panels
from ...._operations.convolution import Convolution
from ...._operations.geometry import Axis, Geometry, ceil_div, extent, source_index
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import pinned
from ...._runtime.tables import lattice
from ...._runtime.view import View
from ... import cost
from ...machine import caches
from ...offer import Offer
from ..packing.plan import as_weights, copying_cycles, product_job, sum_elements
from .kernel import AcrossImages, across_images

_MOST_LINES = 32  # their sums are added up without a carry


def _in_memory_order(view: View, planar: bool) -> View:
    return view if planar else view.transposed((*range(view.ndim - 4), -3, -2, -1, -4))


def _as_channels(view: View, geometry: Geometry) -> View:
    return _in_memory_order(view, geometry.planar).reshaped((geometry.images, 1, 1, math.prod(view.shape[-4:])))


def _extents(geometry: Geometry) -> list[int]:
    return [extent(axis, axis.out) for axis in geometry.axes]


def _cells(conv: Convolution) -> tuple[int, int, int]:
    """The elements of one image: in the input, in the padded input, and in the result."""
    padded = conv.geometry.channels * math.prod(_extents(conv.geometry))
    return math.prod(conv.x.shape[-4:]), padded, math.prod(conv.y.shape[-4:])


def _chunk(conv: Convolution) -> int:
    """The images in an item: as many vectors as fit the register tile and the cache. It is 0 if the layer is unfit."""
    geometry, path, lanes = conv.geometry, vector_path(), conv.element.lanes
    if conv.groups > 1 or geometry.images < lanes or (geometry.width.dilation > 1 and geometry.width.kernel > 1):
        return 0
    views = [_in_memory_order(view, geometry.planar) for view in (conv.x, conv.y, conv.residual) if view]
    are_dense = all(view.can_reshape((geometry.images, view.size // geometry.images)) for view in views)
    if geometry.taps > _MOST_LINES * geometry.width.kernel or not are_dense:
        return 0
    affordable = caches().l2 // 2 // (sum(_cells(conv)) * path.vector_bytes)
    return lanes * min(path.tile_vectors, affordable, ceil_div(geometry.images, 2 * lanes))


def _sources(geometry: Geometry) -> np.ndarray:
    """The input's cell for each padded one."""
    sizes = [axis.size for axis in geometry.axes]
    numbers = np.arange(geometry.channels * math.prod(sizes))
    cells = np.moveaxis(numbers.reshape(-1, *sizes), 0, -1) if geometry.planar else numbers.reshape(*sizes, -1)
    positions = [
        [source_index(i - axis.before, axis.size, geometry.mode) for i in range(length)]
        for axis, length in zip(geometry.axes, _extents(geometry), strict=True)
    ]
    return np.pad(cells, [(0, 1)] * 3 + [(0, 0)], constant_values=-1)[np.ix_(*positions)].ravel()


def bind(builder: Builder, conv: Convolution, offer: Offer) -> None:
    chunk, (depth, height, width) = offer.setting, pinned(conv.geometry.axes)  # the tables list each cell
    conv = conv._replace(geometry=conv.geometry._replace(depth=depth, height=height, width=width))
    geometry, (inputs, padded, outputs), filters = conv.geometry, _cells(conv), conv.geometry.out_channels
    _, rows, columns = _extents(geometry)
    steps = [count * geometry.channels * chunk for count in (rows * columns, columns, 1)]
    transposed = conv._replace(
        geometry=Geometry(1, geometry.images, geometry.images, True, Axis(), Axis(), Axis(inputs, outputs)),
        x=_as_channels(conv.x, geometry),
        y=_as_channels(conv.y, geometry),
        residual=conv.residual and _as_channels(conv.residual, geometry),
        bias=None,
    )
    starts, offsets = lattice((filters, conv.k)), lattice((width.kernel, 1), (geometry.channels, geometry.taps))
    weights, panels = as_weights(builder, conv.weight, conv.work), Panels(1, filters, 1, filters)
    job = AcrossImages(
        **vars(product_job(transposed, (1, 1), panels, weights, starts, offsets, pixel_runs=[chunk])),
        chunk=chunk,
        cells=Scratch(inputs * chunk, zeroed=geometry.images % chunk > 0),
        padded=Scratch(padded * chunk),
        sources=_sources(geometry) * chunk,
        padded_cells=padded,
        windows=lattice(*((axis.out, axis.stride * step) for axis, step in zip(geometry.axes, steps, strict=True))),
        pixels=outputs // filters,
        lines=lattice((depth.kernel, depth.dilation * steps[0]), (height.kernel, height.dilation * steps[1])),
        line_count=depth.kernel * height.kernel,
        line_length=width.kernel,
        filters=filters,
        filter_biases=conv.bias,
        sums=Scratch(outputs * chunk),
        filter_step=chunk * (outputs // filters if geometry.planar else 1),
        pixel_step=chunk * (1 if geometry.planar else filters),
    )
    builder.task(across_images, job, ceil_div(geometry.images, chunk), offer.cycles)


def declines(conv: Convolution, options: Options) -> str | None:
    fits = not conv.requantization and _chunk(conv)  # its scatter does not know the channels, as requantising must
    return None if fits else "needs a vector of small, dense images"


def choose(conv: Convolution, options: Options) -> list[Offer]:
    geometry, element, chunk, (inputs, padded, outputs) = conv.geometry, conv.element, _chunk(conv), _cells(conv)
    pixels = outputs // geometry.out_channels
    products = pixels * geometry.taps // geometry.width.kernel
    each = cost.product(geometry.out_channels, chunk // element.lanes, geometry.width.kernel * geometry.channels)
    copying = cost.transposes(1, chunk, inputs + outputs, element) + cost.runs(padded, chunk, element)
    size, items = conv.weight_count * conv.work.itemsize, ceil_div(geometry.images, chunk)
    # One line of the kernel drags in the weights of the others that share its cache lines.
    readings = min(products, pixels * ceil_div(LINE_BYTES, geometry.width.kernel * conv.work.itemsize))
    arithmetic = cost.overlapped(products * each, cost.streaming(readings * size, size))
    cycles = cost.MODEL_WORKERS * cost.makespan(items * (arithmetic + copying), items, cost.MODEL_WORKERS)
    return [Offer(across_images, cycles + copying_cycles(conv), chunk)]


def variants(dtype: np.dtype) -> Iterator[Variant]:
    return (Variant.of(across_images, element) for element in sum_elements(dtype))
