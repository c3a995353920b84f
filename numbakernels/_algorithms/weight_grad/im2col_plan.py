"""The weight gradient as a plain matrix product. It takes every call."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..._codegen.cpu import LINE_BYTES, vector_path
from ..._codegen.jit import Variant
from ..._operations.convolution import Convolution
from ..._operations.geometry import ceil_div, even_share, skewed
from ..._operations.gradients import WeightGradient
from ..._operations.options import Options
from ..._runtime.program import Builder
from ..._runtime.view import View
from .. import cost
from ..algorithm import KernelPlan
from ..gemm.packing.plan import as_one_row, panels_of
from ..window import lattice
from .im2col import PatchProduct, im2col_gradient
from .parts import Order
from .parts_plan import count_parts, float_variants, is_planar, summed_parts
from .product_plan import Cut, Work, efficient_items, gradient_product, in_wide_groups

_GATHERED_BYTES = 1024  # of each pixel of the gradient, if channels come last
_PART_PIXELS = 512  # at least, to pay for writing the part's weights


def declines(gradient: WeightGradient, options: Options) -> str | None:
    return None


def _block_pixels(layer: Convolution) -> int:
    """With channels last, each pixel takes a line of the nearest cache in both operands."""
    return 256 if layer.geometry.planar else 128


def _largest_cut(layer: Convolution) -> Cut:
    """Its patches take half of the L2 cache, or what a vector of channels needs for a small kernel."""
    rows, taps = vector_path().l2_bytes // 2 // (_block_pixels(layer) * layer.work.itemsize), layer.geometry.taps
    return Cut(max(1, min(rows // taps, layer.group_in)), even_share(taps, rows), 1)


def _arranged(layer: Convolution) -> Convolution:
    """With less than a vector of channels, patches are gathered along the rows, whatever the layout."""
    layer = as_one_row(layer)
    is_narrow = _largest_cut(layer).channels < layer.element.lanes
    return layer._replace(geometry=layer.geometry._replace(planar=True)) if is_narrow else layer


def _band(layer: Convolution) -> tuple[int, int]:
    return layer.geometry.run_band(_block_pixels(layer), layer.element.lanes)


def _work(layer: Convolution, parts: int | None = None) -> Work:
    geometry, element, panels, (rows, columns) = layer.geometry, layer.element, panels_of(layer), _band(layer)
    bands, block = geometry.bands(rows, columns), max(1, _block_pixels(layer) // (rows * columns))
    parts = parts or count_parts(bands, ceil_div(_PART_PIXELS, rows * columns), efficient_items(layer))
    lines, all_panels = geometry.out_pixels / columns, layer.groups * panels.number
    if geometry.planar:
        step = geometry.width.stride if is_planar(layer.x) else geometry.channels
        inputs = cost.strided_runs(lines * geometry.channels * geometry.taps, columns, step, element)
    else:
        inputs = cost.runs(geometry.out_pixels * layer.groups * geometry.taps, layer.group_in, element)
    outputs = cost.transposes(lines * all_panels, panels.width, columns, element)
    product = cost.product(layer.k, panels.width // element.lanes, block * rows * columns) + 500
    products = geometry.out_pixels / (block * rows * columns) * all_panels * product
    writing = cost.transposes(parts * all_panels, layer.k, panels.width, element)
    return Work(layer, panels, Order(parts, bands, block), inputs, outputs, products + writing)


def _best_cut(work: Work, workers: int) -> Cut:
    largest = _largest_cut(work.layer)
    return work.best_cut(largest, largest.taps, workers)


def _add_task(builder: Builder, work: Work, parts: View, failed: View | None) -> None:
    layer, cut, band = work.layer, _best_cut(work, builder.workers), _band(work.layer)
    pixels, line = work.order.block * band[0] * band[1], LINE_BYTES // layer.work.itemsize
    if layer.geometry.planar:
        tap_step = skewed(pixels, line)
        pitch, tables = cut.taps * tap_step, (lattice((cut.channels * cut.taps, tap_step)), lattice((pixels, 1)))
        left = cut.channels * pitch
    else:
        pitch = skewed(cut.channels, line)
        tap_step, tables = pixels * pitch, (lattice((cut.channels, 1)), lattice((pixels, pitch)))
        left = cut.taps * tap_step
    gathered = (
        1
        if is_planar(layer.y)
        else even_share(cut.panels, _GATHERED_BYTES // (work.panels.width * layer.work.itemsize))
    )
    gradient_pitch = skewed(gathered * work.panels.width, line) if gathered > 1 else work.panels.width
    sizes = left, pixels * gradient_pitch, cut.channels * cut.taps * cut.panels * work.panels.width
    product = gradient_product(work, cut, band, parts, tables, sizes)
    job = PatchProduct(
        **vars(product),
        tap_step=tap_step,
        pitch=pitch,
        gathered_panels=gathered,
        gradient_pitch=gradient_pitch,
        failed=failed,
        flag_count=failed.size if failed else 0,
    )
    builder.task(im2col_gradient, job, work.items(cut), work.cycles(cut))


def add_mending(builder: Builder, layer: Convolution, parts: View, failed: View) -> None:
    """A task that writes all parts anew, if any flag is raised."""
    _add_task(builder, _work(_arranged(layer), parts.size // layer.weight_count), parts, failed)


def _build(work: Work, y: View, builder: Builder) -> None:
    with summed_parts(builder, work.layer, y, work.order.parts) as parts:
        _add_task(builder, work, parts, None)


def plans(gradient: WeightGradient, options: Options) -> list[KernelPlan]:
    work = _work(_arranged(in_wide_groups(gradient.layer)))
    return [
        KernelPlan(im2col_gradient, work.cycles(_best_cut(work, cost.MODEL_WORKERS)), partial(_build, work, gradient.y))
    ]


def variants(dtype: np.dtype) -> Iterator[Variant]:
    return float_variants(dtype, im2col_gradient)
