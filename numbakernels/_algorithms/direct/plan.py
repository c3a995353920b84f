"""Direct convolution: no patch matrix is written."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from ..._codegen.cpu import vector_path
from ..._codegen.jit import Variant
from ..._operations.convolution import Convolution
from ..._operations.geometry import Strides, extent, skewed
from ..._operations.options import Options
from ..._runtime.program import Builder, Scratch
from .. import cost, depthwise
from ..across_images import plan as across_images
from ..algorithm import KernelPlan
from ..dots import plan as dots
from ..panels.kernel import pack_panels
from ..panels.plan import (
    as_one_row,
    band_cycles,
    band_pixels,
    multiplier_variants,
    packed_weights,
    panels_of,
    product_job,
    sum_elements,
)
from ..window import is_native, lattice, strides_of
from .kernel import Direct, direct


class _Strip(NamedTuple):
    """The input under one band. With a size of 0, it is read where it lies."""

    band: tuple[int, int]
    strides: Strides
    size: int


def _strip(conv: Convolution) -> _Strip:
    geometry, lanes = conv.geometry, conv.element.lanes
    per_pixel = geometry.channels * geometry.depth.kernel * geometry.height.stride * geometry.width.stride
    band = geometry.run_band(band_pixels(per_pixel * conv.work.itemsize), vector_path().tile_rows)
    if geometry.stays_inside and is_native(conv.x, conv.work, geometry.planar):
        return _Strip(band, strides_of(conv.x, geometry.planar), 0)
    rows, columns = extent(geometry.height, band[0]), extent(geometry.width, band[1])
    if geometry.planar:
        channel = skewed(rows * columns, lanes)
        strides = Strides(0, channel, geometry.channels * channel, columns, 1)
    else:
        pitch = skewed(geometry.channels, lanes) if geometry.channels > 4 * lanes else geometry.channels
        strides = Strides(0, 1, rows * columns * pitch, columns * pitch, pitch)
    return _Strip(band, strides, geometry.depth.kernel * strides.plane)


def declines(conv: Convolution, options: Options) -> str | None:
    return cost.beyond_scratch(_strip(as_one_row(conv)).size * conv.work.itemsize)


def _gather_cycles(conv: Convolution, strip: _Strip) -> float:
    geometry, element = conv.geometry, conv.element
    if not strip.size:  # each step of K opens another cache line of a plane
        return geometry.out_pixels * conv.weight_count / 1000 if geometry.planar else 0
    rows = geometry.bands(*strip.band) * geometry.depth.kernel * extent(geometry.height, strip.band[0])
    columns = extent(geometry.width, strip.band[1])
    if geometry.planar:
        return cost.runs(rows * geometry.channels, columns, element)
    return cost.runs(rows, columns * geometry.channels, element)


def _build(conv: Convolution, strip: _Strip, cycles: float, builder: Builder) -> None:
    geometry, panels, (band, strides, size) = conv.geometry, panels_of(conv), strip
    steps = strides.plane, strides.row, strides.column
    gaps = (1 if size else geometry.depth.dilation), geometry.height.dilation, geometry.width.dilation
    taps = [(axis.kernel, gap * step) for axis, gap, step in zip(geometry.axes, gaps, steps, strict=True)]
    offsets = lattice((conv.group_in, strides.channel), *taps)
    starts = lattice((band[0], geometry.height.stride * strides.row), (band[1], geometry.width.stride * strides.column))
    job = Direct(
        **vars(product_job(conv, band, panels, packed_weights(builder, conv, panels), starts, offsets)),
        in_place=not size,
        strides=strides,
        strip=Scratch(size),
        sums=Scratch(starts.size * panels.width),
    )
    builder.task(direct, job, job.bands * conv.groups * panels.number, cycles)


def plans(conv: Convolution, options: Options) -> list[KernelPlan]:
    flat = as_one_row(conv)
    strip = _strip(flat)
    cycles = band_cycles(flat, panels_of(flat), strip.band) + _gather_cycles(flat, strip)
    # Groups too narrow to fill the lanes with channels can fill them with pixels.
    by_pixels = depthwise.along_rows(conv) if conv.group_in > 1 and conv.work.kind == "f" else []
    return [
        KernelPlan(direct, cycles, partial(_build, flat, strip, cycles)),
        *by_pixels,
        *dots.plans(conv),
        *across_images.plans(conv),
    ]


def variants(dtype: np.dtype) -> Iterator[Variant]:
    yield from dots.variants(dtype)
    yield from across_images.variants(dtype)
    for element in sum_elements(dtype):
        yield from (Variant.of(task, element) for task in (pack_panels, direct))
        yield from multiplier_variants(element)
