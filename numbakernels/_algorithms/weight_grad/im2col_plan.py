"""Plans the weight gradient by im2col, which accepts every layer."""

import math
from collections.abc import Iterator

import numpy as np

from ..._codegen.cpu import LINE_BYTES
from ..._codegen.jit import Variant
from ..._operations.convolution import Convolution
from ..._operations.geometry import ceil_div, even_share, skewed
from ..._operations.gradients import WeightGradient
from ..._operations.options import Options
from ..._runtime.program import Builder
from ..._runtime.sizes import representative
from ..._runtime.tables import lattice
from ..._runtime.view import View
from .. import cost
from ..gemm.packing.plan import as_one_row, panels_of
from ..machine import caches
from ..offer import Offer
from .im2col import PatchProduct, im2col_gradient
from .parts import Order
from .parts_plan import count_parts, float_variants, is_planar, summed_parts
from .product_plan import Cut, Work, efficient_items, gradient_product, in_wide_groups

_GATHERED_BYTES = 1024  # of each pixel of the gradient, if channels come last
_PART_PIXELS = 512  # at least, to pay for writing the part's weights


def _block_pixels(layer: Convolution) -> int:
    """The pixels in a block. With channels last, each takes a line of the L1 cache in both operands."""
    return 256 if layer.geometry.planar else 128


def _largest_cut(layer: Convolution) -> Cut:
    """The largest item. Its patches fill at most half of the L2 cache."""
    rows, taps = caches().l2 // 2 // (_block_pixels(layer) * layer.work.itemsize), layer.geometry.taps
    return Cut(max(1, min(rows // taps, layer.group_in)), even_share(taps, rows), 1)


def _arranged(layer: Convolution) -> Convolution:
    """With less than a vector of channels, patches are gathered along the rows, whatever the layout."""
    layer = as_one_row(layer)
    is_narrow = _largest_cut(layer).channels < layer.element.lanes
    return layer._replace(geometry=layer.geometry._replace(planar=True)) if is_narrow else layer


def _band(layer: Convolution) -> tuple[int, int]:
    geometry, lanes = layer.geometry, layer.element.lanes
    return geometry.fitted_band(representative(geometry).run_band(_block_pixels(layer), lanes), lanes)


def _order(layer: Convolution, parts: int | None) -> Order:
    bands, pixels = layer.geometry.bands(*_band(layer)), math.prod(representative(_band(layer)))
    parts = parts or count_parts(bands, ceil_div(_PART_PIXELS, pixels), efficient_items(layer))
    return Order(parts, bands, max(1, _block_pixels(layer) // pixels))


def _work(layer: Convolution, parts: int | None = None) -> Work:
    geometry, element, panels, (rows, columns) = layer.geometry, layer.element, panels_of(layer), _band(layer)
    parts, _, block = order = _order(layer, parts)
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
    return Work(layer, panels, order, inputs, outputs, products + writing)


def _best_cut(work: Work, workers: int) -> Cut:
    largest = _largest_cut(work.layer)
    return work.best_cut(largest, largest.taps, workers)


def add_task(builder: Builder, layer: Convolution, parts: View, failed: View | None) -> None:
    """Adds the task. Given the flags in `failed`, it does nothing unless one is set, and then rewrites all parts."""
    layer, count = _arranged(layer), parts.size // layer.weight_count
    typical = _work(representative(layer), count)
    work = typical._replace(layer=layer, order=_order(layer, count))
    cut, band = _best_cut(typical, builder.workers), _band(layer)
    pixels, line = work.order.block * band[0] * band[1], LINE_BYTES // layer.work.itemsize
    if layer.geometry.planar:
        tap_step = skewed(pixels, line)
        pitch, tables = cut.taps * tap_step, (lattice((cut.channels * cut.taps, tap_step)), lattice((pixels, 1)))
        left = cut.channels * pitch
    else:
        pitch = skewed(cut.channels, line)
        tap_step, tables = pixels * pitch, (lattice((cut.channels, 1)), lattice((pixels, pitch)))
        left = cut.taps * tap_step
    panel_bytes = work.panels.width * layer.work.itemsize
    gathered = 1 if is_planar(layer.y) else even_share(cut.panels, _GATHERED_BYTES // panel_bytes)
    gradient_pitch = skewed(gathered * work.panels.width, line) if gathered > 1 else work.panels.width
    sizes = left, pixels * gradient_pitch, cut.channels * cut.taps * cut.panels * work.panels.width
    job = PatchProduct(
        **vars(gradient_product(work, cut, band, parts, tables, sizes)),
        tap_step=tap_step,
        pitch=pitch,
        gathered_panels=gathered,
        gradient_pitch=gradient_pitch,
        failed=failed,
        flag_count=failed.size if failed else 0,
    )
    builder.task(im2col_gradient, job, work.items(cut), work.cycles(cut))


def choose(gradient: WeightGradient, options: Options) -> list[Offer]:
    work = _work(_arranged(in_wide_groups(gradient.layer)))
    return [Offer(im2col_gradient, work.cycles(_best_cut(work, cost.MODEL_WORKERS)))]


def bind(builder: Builder, gradient: WeightGradient, offer: Offer) -> None:
    layer = in_wide_groups(gradient.layer)
    with summed_parts(builder, layer, gradient.y, _order(_arranged(layer), None).parts) as parts:
        add_task(builder, layer, parts, None)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    return float_variants(dtype, im2col_gradient)
