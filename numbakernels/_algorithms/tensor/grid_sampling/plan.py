"""Plans grid sampling. The kernel reads its input where it lies, so one that it cannot read is copied first.

Vectors run across the channels, or else they are picked cell by cell from a plane. The first way is several times as
fast for many channels, which can pay for a transposed copy of a planar input.
"""

import math
from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.dtypes import FLOAT64, work_type
from ...._operations.elementwise import Elementwise
from ...._operations.geometry import ceil_div, even_share, round_up, skewed
from ...._operations.grid_sampling import GridSampling
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import representative
from ...._runtime.tables import table
from ...._runtime.view import View
from ... import cost
from ...offer import Offer
from ...window import unit_of, window_job
from ..elementwise import plan as elementwise
from .kernel import sample_grid
from .taps import GridStrides, Sampler

_MOST_PIXELS, _MOST_TAPS, _STRIP_ELEMENTS = 256, 2048, 8192  # in an item
_MOST_CHANNELS, _MOST_PLANES = 256, 64
_TAP_CYCLES, _VECTOR_CYCLES, _PICK_CYCLES = 1, 4.5, 1.8  # to find a tap, and to apply it to a vector or to one cell
_TRANSPOSING_CYCLES = 9  # for a vector of channels


def _element(operation: GridSampling) -> Element:
    return Element.of(work_type(operation.result.dtype))


def _channel_axis(operation: GridSampling) -> int:
    return operation.x.ndim - max(operation.settings.rank, 3) - 1


def declines(operation: GridSampling, options: Options) -> str | None:
    return cost.beyond_scratch(math.prod(operation.settings.taps) * _element(operation).lanes * 24)


def choose(operation: GridSampling, options: Options) -> list[Offer]:
    (geometry, settings, x, grid, y, _), element = operation, _element(operation)
    taps, size = grid.size // settings.rank * math.prod(settings.taps), x.nbytes + y.nbytes
    shared, offers = taps * _TAP_CYCLES + cost.streaming(size, size), []
    if geometry.planar:
        offers.append(Offer(sample_grid, shared + taps * geometry.channels * _PICK_CYCLES, False, None, "planes"))
    if geometry.channels > 1:
        is_copied = x.strides[_channel_axis(operation)] != x.dtype.itemsize
        transposed = geometry.pixels * is_copied + geometry.out_pixels * geometry.planar
        cycles = ceil_div(geometry.channels, element.lanes) * (taps * _VECTOR_CYCLES + transposed * _TRANSPOSING_CYCLES)
        cycles += is_copied * (cost.streaming(2 * x.nbytes, size) + cost.fresh_pages(x.nbytes))
        offers.append(Offer(sample_grid, shared + cycles, True, None, "pixels"))
    return offers


def _copy(builder: Builder, source: View, target: View) -> View:
    copy = Elementwise.copy(source, target)
    elementwise.bind(builder, copy, elementwise.choose(representative(copy), Options())[0])
    return target


def _temporary(builder: Builder, shape: tuple[int, ...], dtype: np.dtype, innermost: int) -> View:
    order = [*range(innermost), *range(innermost + 1, len(shape)), innermost]
    return builder.temporary(tuple(shape[axis] for axis in order), dtype).transposed(np.argsort(order).tolist())


def _readable(builder: Builder, view: View, shape: tuple[int, ...], work: np.dtype, dense_axis: int | None) -> View:
    """The view or a copy, of the work type and in this shape. If there is a `dense_axis`, its cells are adjacent."""
    is_dense = dense_axis is None or view.strides[dense_axis] == work.itemsize
    if not (view.dtype == work and unit_of(view) == work.itemsize and is_dense and view.can_reshape(shape)):
        innermost = view.ndim - 1 if dense_axis is None else dense_axis
        view = _copy(builder, view, _temporary(builder, view.shape, work, innermost))
    return view.reshaped(shape)


def bind(builder: Builder, operation: GridSampling, offer: Offer) -> None:
    (geometry, settings, x, grid, y, _), element, by_pixels = operation, _element(operation), offer.setting
    work, lanes, axis, taps = element.work, element.lanes, _channel_axis(operation), math.prod(settings.taps)
    images, channels, pixels = geometry.images, geometry.channels, geometry.width.out
    x = _readable(builder, x, (images, channels, *x.shape[-settings.rank :]), work, axis if by_pixels else None)
    grid = _readable(builder, grid, (images, pixels, *grid.shape[-2:]), work, None)
    row = (*y.shape[:axis], channels, 1, 1, pixels)
    innermost = y.ndim - 1 if geometry.planar else axis
    target = y if y.can_reshape(row) else _temporary(builder, y.shape, y.dtype, innermost)
    chunk = even_share(channels, _MOST_PLANES if geometry.planar else _MOST_CHANNELS)
    chunk = round_up(chunk, lanes) if by_pixels else chunk
    columns = round_up(max(min(_MOST_PIXELS, _MOST_TAPS // taps, _STRIP_ELEMENTS // chunk), 1), lanes)
    pitch = skewed(columns, lanes)
    first_cells = x._replace(shape=(images, channels, 1, 1, 1), strides=(*x.strides[:2], 0, 0, 0))
    takes_maximum, strides = settings.pool == "max", [stride // work.itemsize for stride in x.strides[2:]]
    window = window_job(
        element, geometry._replace(mode=settings.padding), (1, columns), first_cells, target.reshaped(row),
        fill=-math.inf if takes_maximum else 0,
    )  # fmt: skip
    job = Sampler(
        **vars(window),
        grid=grid,
        grid_strides=GridStrides(*(stride // work.itemsize for stride in grid.strides)),
        samples=grid.shape[2],
        takes_maximum=takes_maximum,
        rank=settings.rank,
        axes=table([*zip(x.shape[2:], strides, settings.taps, strict=True)][::-1]),
        is_normalised=settings.is_normalised,
        aligns=settings.align_corners,
        reflects_places=settings.reflects_places,
        places=Scratch(pitch, zeroed=True),
        offsets=Scratch(taps * pitch),
        weights=Scratch(taps * pitch),
        picked=Scratch(0 if by_pixels else taps * pitch),
        pitch=pitch,
        by_pixels=by_pixels,
        chunk=chunk,
        strip=Scratch(chunk * pitch),
    )
    builder.task(sample_grid, job, geometry.bands(1, columns) * ceil_div(channels, chunk), offer.cycles)
    if target is not y:
        _copy(builder, target, y)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    work = work_type(dtype) if dtype.kind == "f" else FLOAT64
    yield Variant.of(sample_grid, Element.of(work))
    yield from elementwise.variants(work)
