"""What the convolution algorithms share: packed weights, and the matrix product's job and costs."""

import math
from collections.abc import Callable

import numpy as np

from ...._codegen.cpu import LINE_BYTES, vector_path
from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._microkernels.matrix import BLOCKS_PER_CARRY, Multipliers, Panels, Product, multiply_vectors
from ...._microkernels.prefetch import MAX_K_BLOCK, PREFETCH_LIST_SIZE
from ...._microkernels.window import Window
from ...._operations.convolution import Convolution
from ...._operations.dtypes import INT32, INT64, work_type
from ...._operations.geometry import ceil_div, even_share, extent, round_up
from ...._runtime.program import Builder, Scratch, assign
from ...._runtime.sizes import larger, smaller, varies
from ...._runtime.tables import Offsets, lattice
from ...._runtime.view import View
from ... import cost
from ...machine import caches, rates
from ...window import converter_for, is_native, merged, strides_of, unit_of, window_job
from ..requantization import add_requantization
from .kernel import Packing, Weights, pack_panels, transpose_kernels

Band = tuple[int, int]
_WORTH_CUTTING = 1.03
_FEW_SETS, _LINES_PER_SET = 16, 6
_DRAGGED_BYTES_PER_OPERATION = 12  # into the nearest cache, by strided reads


def sum_elements(dtype: np.dtype) -> list[Element]:
    """What a convolution of arrays of this dtype can sum in."""
    work = work_type(dtype)
    return list(map(Element.of, [work] if work.kind == "f" else [INT32, INT64] if work.itemsize == 1 else [INT64]))


def as_one_row(conv: Convolution) -> Convolution:
    """Flattens a pointwise layer's image into one row. Images of one pixel count as having their channels last."""
    geometry = conv.geometry
    if geometry.pixels == geometry.out_pixels == geometry.images and geometry.channels > 1:
        geometry = geometry._replace(planar=False)
    geometry, x, y, residual = merged(geometry, conv.x, conv.y, conv.residual)
    return conv._replace(geometry=geometry, x=x, y=y, residual=residual)


def _widest_tile(element: Element, depth_group: int = 1) -> int:
    """Under AVX2, a tile of 4 x 3 beats one of 6 x 2 and one of 6 x 1. Integers lack a register for it."""
    path = vector_path()
    return 3 if path.isa == "avx2" and element.work.kind == "f" and depth_group == 1 else path.tile_vectors


def panels_of(conv: Convolution, depth_group: int = 1) -> Panels:
    """Whole vectors, and no wider than a register tile. Over several panels the widest tile gains nothing."""
    columns, widest = conv.group_out * depth_group, _widest_tile(conv.element, depth_group)
    needed = ceil_div(columns, conv.element.lanes)
    vectors = needed if needed == widest else even_share(needed, vector_path().tile_vectors)
    return Panels(conv.groups, columns, ceil_div(needed, vectors), vectors * conv.element.lanes)


def convolution_job(conv: Convolution, band: tuple[int, int]) -> Window:
    job = window_job(
        conv.element, conv.geometry, band, conv.x, conv.y, conv.fill, conv.bias, conv.residual, conv.activation
    )
    if conv.requantization:
        add_requantization(job, conv, conv.requantization)
    return job


def multiplier_variants(element: Element, depth_group: int = 1, terms: int = 0) -> list[Variant]:
    widths = range(1, _widest_tile(element, depth_group) + 1)
    return [
        Variant.of(multiply_vectors, element, known_vectors=n, known_depth=depth_group, known_terms=terms)
        for n in widths
    ]


def part_sizes(total: int, most: int) -> list[int]:
    """The size of a full part and that of the rest, which may be 0, when `total` is split into parts of `most`."""
    return [smaller(total, most), total % most]


def _multipliers(variants: list[Variant], columns: list[int]) -> Multipliers:
    """Only the widths that are used are compiled. A count of columns that varies may use any."""
    lanes = variants[0].element.lanes
    needed = range(len(variants)) if any(map(varies, columns)) else [(n - 1) // lanes for n in columns]
    return Multipliers._make(variants[i] if i in needed else None for i in range(len(Multipliers._fields)))


def can_read_in_place(conv: Convolution) -> bool:
    return conv.geometry.stays_inside and is_native(conv.x, conv.work, conv.geometry.planar)


def crowds_the_cache(conv: Convolution) -> bool:
    """Whether reading the input in place would thrash the L1 cache, because a tile's pixels share few of its sets."""
    (depth, height, width), rows, planar = conv.geometry.axes, vector_path().tile_rows, conv.geometry.planar
    pixels = depth.kernel * height.kernel * min(rows * width.kernel, extent(width, rows))
    sets = cost.cache_sets(strides_of(conv.x, planar).column * conv.work.itemsize)
    return not planar and sets <= _FEW_SETS and pixels > _LINES_PER_SET * sets


def product_job(
    conv: Convolution,
    band: tuple[int, int],
    panels: Panels,
    weights: View | None,
    starts: Offsets,
    offsets: Offsets,
    k_block: int = MAX_K_BLOCK,
    pixel_runs: list[int] | None = None,
    depth_group: int = 1,
    terms: int = 0,
) -> Product:
    """The product's columns are a panel's channels. Given `pixel_runs`, they are runs of pixels of those lengths.

    Such sums are planar already, so they need no scatter.
    """
    k_block = even_share(offsets.size, k_block)
    carries = Scratch(larger(starts.size, band[0] * band[1]) * _widest_tile(conv.element) * conv.element.lanes)
    variants = multiplier_variants(conv.element, depth_group, terms)
    return Product(
        **vars(convolution_job(conv, band)),
        weights=weights,
        panels=panels,
        k=offsets.size,
        k_block=k_block,
        carries=carries if offsets.size > BLOCKS_PER_CARRY * k_block else None,
        peaks=None,
        peak_step=None,
        starts=starts,
        offsets=offsets,
        left_lead=0,
        prefetches=Scratch(PREFETCH_LIST_SIZE),
        bands=conv.geometry.bands(*band),
        scatters=conv.geometry.planar and not pixel_runs,
        multiply_vectors=_multipliers(variants, pixel_runs or part_sizes(panels.channels, panels.width)),
    )


def strided_weights(weight: View, converter: Variant) -> Weights:
    taps = lattice(*zip(weight.shape[2:], weight.strides[2:], strict=True))
    k = weight.size // weight.shape[0]
    return Weights(weight, k, converter, weight.strides[0], weight.strides[1], taps.size, taps)


def _can_transpose(conv: Convolution) -> bool:
    return conv.weight.dtype == conv.work and unit_of(conv.weight) == conv.work.itemsize


def _tap_step(conv: Convolution) -> int:
    """1 if each kernel is dense, and -1 if it is dense but flipped. Tiny kernels are quicker to copy one by one."""
    taps, size = conv.geometry.taps, conv.work.itemsize
    offsets = np.indices(conv.weight.shape[2:]).reshape(-1, taps).T @ conv.weight.strides[2:]
    is_usable = _can_transpose(conv) and taps >= conv.element.block // 2
    return next((step for step in (1, -1) if is_usable and (offsets == step * size * np.arange(taps)).all()), 0)


def _has_input_runs(conv: Convolution) -> bool:
    """Whether to transpose each tap's weights. Runs of a few input channels are quicker to copy one by one."""
    is_run = conv.weight.strides[1] == conv.work.itemsize
    return _can_transpose(conv) and is_run and conv.group_in >= conv.element.block // 2


def weights_of(conv: Convolution) -> Weights:
    if conv.weight.is_dense(conv.work):
        return Weights(conv.weight, conv.weight.size // conv.weight.shape[0], None, 0, 0, 0, None)
    weights = strided_weights(conv.weight, converter_for(conv.element, conv.weight.dtype, writes=False))
    if step := _tap_step(conv):
        return weights._replace(tap_step=step, transposer=Variant.of(transpose_kernels, conv.element))
    return weights._replace(has_input_runs=_has_input_runs(conv))


def as_weights(builder: Builder, view: View, dtype: np.dtype) -> View:
    """A dense form of the weight or the bias."""
    if view.is_dense(dtype):
        return view
    return builder.from_weights(view, view.shape, dtype, lambda maker, target: maker.numpy(assign, target, view))


def copying_cycles(conv: Convolution) -> float:
    """The cycles of `as_weights`, for a kernel that reads dense OIHW weights without packing them."""
    return 0 if conv.prepacked or conv.weight.is_dense(conv.work) else cost.numpy_copy(conv.weight.size)


def packed_weights(builder: Builder, conv: Convolution, panels: Panels) -> View:
    def pack(builder: Builder, packed: View) -> None:
        block = even_share(conv.k, MAX_K_BLOCK // 2)
        job = Packing(element=conv.element, source=weights_of(conv), y=packed, panels=panels, k=conv.k, k_block=block)
        items = panels.groups * panels.number * ceil_div(conv.k, block)
        builder.task(pack_panels, job, items, packing_cycles(conv, panels, conv.k))

    shape = panels.groups, panels.number, conv.k, panels.width
    return builder.from_weights(("panels", conv.weight), shape, conv.work, pack)


def packing_cycles(conv: Convolution, panels: Panels, k: int) -> float:
    """The cycles of packing panels of `k` rows."""
    size = panels.groups * panels.number * panels.width * k * conv.work.itemsize
    source = conv.weight_count * conv.work.itemsize
    transposing = cost.transposes(panels.groups * panels.number, panels.width, conv.k, conv.element)
    if not conv.weight.is_dense(conv.work) and not (_has_input_runs(conv) or _tap_step(conv)):
        gap = min(LINE_BYTES, *map(abs, conv.weight.strides[:2]))  # what each weight drags into the nearest cache
        transposing = cost.operations((3 + gap / _DRAGGED_BYTES_PER_OPERATION) * conv.weight_count)
        if conv.weight.strides[0] == conv.weight.dtype.itemsize:  # the output channels are adjacent already
            transposing = cost.runs(conv.weight_count / panels.width, panels.width, conv.element)
    return transposing + cost.streaming(source + 2 * size, source + size) + 10_000


def band_pixels(bytes_per_pixel: int, dilation: int = 1) -> int:
    """The pixels in a band: enough to reuse each weight many times, and few enough to stay in the L2 cache."""
    return min(max(caches().l2 // 4 // bytes_per_pixel, 56), 224 * dilation)


def best_band(
    conv: Convolution,
    largest: Band,
    multiple: int,
    panels: int,
    cycles: Callable[[Band], tuple[float, float]],
    workers: int,
    gathers: int = 1,
) -> Band:
    """The band with which the workers finish soonest, given that each band has so many `panels` and `gathers`.

    `cycles` gives, for a band, the cycles of all the gathers and those of everything else.
    """
    geometry = conv.geometry
    planes, plane = max(1, geometry.images * geometry.depth.out), geometry.height.out * geometry.width.out
    fewest = max(1, geometry.bands(*largest))
    counts = cost.counts_that_divide([fewest, fewest + workers // panels, 2 * fewest], panels, workers)
    sizes = {ceil_div(plane, ceil_div(count, planes)) for count in counts if count > fewest}
    rounded = {each for size in sizes for each in (size, round_up(size, min(size, geometry.width.out)))}
    bands = [geometry.run_band(size, multiple) for size in sorted(rounded, reverse=True) if size < math.prod(largest)]

    def makespan(band: Band) -> float:
        fill = gathers * geometry.out_pixels / math.prod(band)
        units = cost.Units(gathers * geometry.bands(*band), panels // gathers, fill)
        return units.makespan(*cycles(band), workers) * (1 if band == largest else _WORTH_CUTTING)

    return min([largest, *(band for band in bands if math.prod(band) < math.prod(largest))], key=makespan)


def band_cycles(conv: Convolution, panels: Panels, band: Band, k: int) -> float:
    """The cycles of multiplying every band by packed panels of `k` steps, and of writing the result."""
    geometry, element, pixels = conv.geometry, conv.element, band[0] * band[1]
    calls = geometry.out_pixels / pixels * conv.groups * panels.number
    size = conv.groups * panels.number * panels.width * k * conv.work.itemsize
    arithmetic = calls * cost.product(pixels, panels.width // element.lanes, k)
    cycles = cost.overlapped(arithmetic, cost.streaming(geometry.bands(*band) * size, size))
    return cycles + rates().band * geometry.bands(*band) + scatter_cycles(conv, panels, band)


def scatter_cycles(conv: Convolution, panels: Panels, band: Band) -> float:
    """The cycles of writing those sums to the result that the product cannot write itself."""
    pixels = band[0] * band[1]
    calls = conv.geometry.out_pixels / pixels * conv.groups * panels.number
    if conv.geometry.planar:
        return cost.transposes(calls, pixels, panels.width, conv.element)
    return cost.runs(calls * pixels, panels.width, conv.element) if conv.group_out % conv.element.lanes else 0
