"""Direct convolution: no patch matrix is written."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ...._codegen.cpu import vector_path
from ...._codegen.jit import Variant
from ...._operations.convolution import Convolution
from ...._operations.geometry import Strides, extent, skewed
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import representative
from ... import cost
from ...offer import Offer
from ...window import strides_of
from .. import requantization
from ..packing.kernel import pack_panels
from ..packing.plan import (
    Band,
    as_one_row,
    band_cycles,
    band_pixels,
    best_band,
    can_read_in_place,
    crowds_the_cache,
    multiplier_variants,
    packed_weights,
    panels_of,
    patch_tables,
    product_job,
    sum_elements,
)
from .kernel import Direct, direct

_OUTPUTS_WORTH_A_TRANSPOSE = 64


class _Strip(NamedTuple):
    """The input under one band. With a size of 0, it is read where it lies."""

    band: tuple[int, int]
    strides: Strides
    size: int


def _strips_per_band(conv: Convolution) -> int:
    return conv.groups if conv.geometry.planar else 1


def _strip_channels(conv: Convolution) -> int:
    return conv.geometry.channels // _strips_per_band(conv)


def _largest_band(conv: Convolution) -> Band:
    """A dilation multiplies the rows that two bands both gather, and so their height."""
    geometry = conv.geometry
    per_pixel = _strip_channels(conv) * geometry.depth.kernel * geometry.height.stride * geometry.width.stride
    pixels = band_pixels(per_pixel * conv.work.itemsize, geometry.height.dilation)
    return geometry.run_band(pixels, vector_path().tile_rows)


def _transposes(conv: Convolution) -> bool:
    """In planes, each step of a 1x1 layer's K opens another cache line. For many outputs it pays to transpose them."""
    geometry = conv.geometry
    skips_little = max(geometry.height.stride, geometry.width.stride) <= 2
    return geometry.planar and geometry.taps == 1 and skips_little and conv.group_out >= _OUTPUTS_WORTH_A_TRANSPOSE


def _gathered(conv: Convolution, band: Band) -> _Strip:
    geometry, lanes, channels = conv.geometry, conv.element.lanes, _strip_channels(conv)
    rows, columns = extent(geometry.height, band[0]), extent(geometry.width, band[1])
    if geometry.planar and not _transposes(conv):
        channel = skewed(rows * columns, lanes)
        strides = Strides(0, channel, channels * channel, columns, 1)
    else:
        pitch = skewed(channels, lanes) if channels > 4 * lanes else channels
        strides = Strides(0, 1, rows * columns * pitch, columns * pitch, pitch)
    return _Strip(band, strides, geometry.depth.kernel * strides.plane)


def _strip(conv: Convolution, band: Band) -> _Strip:
    gathered = _gathered(conv, band)
    is_quicker = crowds_the_cache(conv) and not cost.beyond_scratch(gathered.size * conv.work.itemsize)
    if can_read_in_place(conv) and not is_quicker and not _transposes(conv):
        return _Strip(band, strides_of(conv.x, conv.geometry.planar), 0)
    return gathered


def declines(conv: Convolution, options: Options) -> str | None:
    flat = as_one_row(representative(conv))
    return cost.beyond_scratch(_strip(flat, _largest_band(flat)).size * conv.work.itemsize)


def _gather_cycles(conv: Convolution, strip: _Strip) -> float:
    geometry, element = conv.geometry, conv.element
    if not strip.size:  # the cache lines that `_transposes` saves
        return geometry.out_pixels * conv.weight_count / 1000 if geometry.planar else 0
    rows = geometry.bands(*strip.band) * geometry.depth.kernel * extent(geometry.height, strip.band[0])
    columns = extent(geometry.width, strip.band[1])
    if _transposes(conv):
        return cost.transposes(rows, geometry.channels, columns, element)
    if geometry.planar:
        return cost.runs(rows * geometry.channels, columns, element)
    return cost.runs(rows, columns * geometry.channels, element)


def _cycles(conv: Convolution, band: Band) -> tuple[float, float]:
    return _gather_cycles(conv, _strip(conv, band)), band_cycles(conv, panels_of(conv), band)


def choose(conv: Convolution, options: Options) -> list[Offer]:
    flat = as_one_row(conv)
    return [Offer(direct, sum(_cycles(flat, _largest_band(flat))))]


def bind(builder: Builder, conv: Convolution, offer: Offer) -> None:
    conv, panels, rows = as_one_row(conv), panels_of(conv), vector_path().tile_rows
    typical, per_band = representative(conv)._replace(prepacked=True), conv.groups * panels.number
    costs, strips = partial(_cycles, typical), _strips_per_band(conv)
    band = best_band(typical, _largest_band(typical), rows, per_band, costs, builder.workers, strips)
    band = conv.geometry.fitted_band(band, rows)
    _, strides, size = _strip(conv, band)
    starts, offsets = patch_tables(conv, band, strides, not size)
    job = Direct(
        **vars(product_job(conv, band, panels, packed_weights(builder, conv, panels), starts, offsets)),
        in_place=not size,
        strides=strides,
        strip=Scratch(size),
        sums=Scratch(starts.size * panels.width),
    )
    builder.task(direct, job, job.bands * per_band, offer.cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    yield from requantization.variants(dtype)
    for element in sum_elements(dtype):
        yield from (Variant.of(task, element) for task in (pack_panels, direct))
        yield from multiplier_variants(element)
