"""The stencil takes most kernels, a long line has a kernel of its own, and `passes` takes the rest."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.convolution import ConvolutionArguments
from ...._operations.dtypes import work_type
from ...._operations.filters import WEIGHTED, Correlation, Filter, Footprint, Pass
from ...._operations.geometry import round_up
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.view import View
from ... import cost
from ...algorithm import KernelPlan
from ...stencil import depthwise
from ..separable import plan as passes
from ..tiling import Tiling, has_short_rows, tile_variants
from .kernel import BLOCK_TAPS, BLOCK_VECTORS, SHARING_TAPS, Line, correlate_line


def declines(operation: Correlation, options: Options) -> str | None:
    return None


def _by_stencil(operation: Correlation, options: Options) -> list[KernelPlan]:
    """It takes the last three axes at most."""
    kernel, before, mode, fill, _, x, y = operation
    filtered = (i for i in range(x.ndim) if kernel.shape[i] > 1 or x.shape[i] != y.shape[i])
    first = next(filtered, x.ndim - 1)
    if x.ndim - first > 3 or has_short_rows(y.shape):
        return []
    pads = tuple((before[i], y.shape[i] + kernel.shape[i] - 1 - x.shape[i] - before[i]) for i in range(first, x.ndim))
    ones = (1,) * len(pads)
    arguments = ConvolutionArguments(
        len(pads),
        True,
        ones,
        pads,
        ones,
        mode=mode,
        fill=fill.real,
        sum_dtype=kernel.dtype.str,
        result_dtype=y.dtype.str,
    )
    image, out = (view.reshaped((*view.shape[:first], 1, *view.shape[first:])) for view in (x, y))  # one channel
    conv = arguments.describe(image, kernel.reshaped(kernel.shape[first:]), None, None, out)
    return [] if depthwise.declines(conv, options) else depthwise.plans(conv, options)


def _line_cycles(taps: int, tiling: Tiling) -> float:
    lanes = tiling.element.lanes
    operations = 1.3 * taps + 2 * (taps % (SHARING_TAPS // 2 * lanes))  # what is left over waits for its loads
    arithmetic = cost.operations(round_up(tiling.span(tiling.sides), BLOCK_VECTORS * lanes) / lanes * operations)
    return tiling.cycles(arithmetic, 1 + taps // BLOCK_TAPS, 2 * tiling.element.work.itemsize)


def _as_line(operation: Correlation) -> list[KernelPlan]:
    kernel, before, mode, fill, _, x, y = operation
    line, lanes = Footprint(kernel.shape, before, mode), Element.of(kernel.dtype).lanes
    if kernel.dtype.kind != "f" or len(line.spanned) != 1 or not lanes <= line.area <= BLOCK_TAPS**2:
        return []
    whole = Tiling.whole(x, y, [line], kernel.dtype)
    if whole.steps[whole.index_of(line.spanned[0])] != 1:
        return []
    tiling, cycles = whole.cheapest(partial(_line_cycles, line.area))

    def build(builder: Builder) -> None:
        span = round_up(tiling.span(tiling.sides), BLOCK_VECTORS * lanes)
        tiles = tiling.job(fill.real, max(tiling.size, span + line.area))
        job = Line(**vars(tiles), weights=kernel, taps=line.area, results=Scratch(span), span=span)
        builder.task(correlate_line, job, tiling.items, cycles)

    return [KernelPlan(correlate_line, cycles, build)]


def _in_tiles(operation: Correlation, options: Options) -> KernelPlan:
    """These sums are not taken in blocks, so floats get all the digits there are."""
    kernel, before, mode, fill, _, x, y = operation
    work = np.promote_types(kernel.dtype, np.float64) if kernel.dtype.kind == "f" else kernel.dtype

    def plan_for(weights: View) -> KernelPlan:
        only_pass = Pass(WEIGHTED, Footprint(kernel.shape, before, mode), weights)
        return passes.plans(Filter((only_pass,), work, fill.real, x, y), options)[0]

    return plan_for(kernel)._replace(build=lambda builder: plan_for(builder.dense(kernel, work)).build(builder))


def _real_plan(operation: Correlation, options: Options) -> KernelPlan:
    offered = _as_line(operation) or _by_stencil(operation, options) or [_in_tiles(operation, options)]
    return min(offered, key=lambda plan: plan.cycles)


def _complex_plan(operation: Correlation, options: Options) -> KernelPlan:
    """Real correlations of the parts."""
    work, results, fills = work_type(operation.kernel.dtype), operation.y.parts(), operation.fill
    images = [*zip(operation.x.parts(), (fills.real, fills.imag), strict=False)]

    def real_plan(image: int, kernel: View, y: View) -> KernelPlan:
        return _real_plan(operation._replace(x=images[image][0], fill=images[image][1], kernel=kernel, y=y), options)

    def build(builder: Builder) -> None:
        kernels = [builder.dense(part, work) for part in operation.kernel.parts()]
        for kernel, result in zip(kernels, results, strict=False):
            real_plan(0, kernel, result).build(builder)
        if len(images) > 1 and len(kernels) == 1:
            real_plan(1, kernels[0], results[1]).build(builder)
        elif len(images) > 1:
            product = builder.temporary(operation.y.shape, work)
            for kernel, result, combine in zip(kernels[::-1], results, (np.subtract, np.add), strict=True):
                real_plan(1, kernel, product).build(builder)
                builder.numpy(combine, result, product, result)

    one = real_plan(0, View.dense(operation.kernel.buffer, operation.kernel.shape, work), results[0])
    return one._replace(cycles=one.cycles * len(images) * len(operation.kernel.parts()), build=build)


def plans(operation: Correlation, options: Options) -> list[KernelPlan]:
    return [(_complex_plan if operation.y.dtype.kind == "c" else _real_plan)(operation, options)._replace(tile=None)]


def variants(dtype: np.dtype) -> Iterable[Variant]:
    """The stencil's are those of `depthwise`, and floats in tiles those of `passes`."""
    if dtype.kind != "f":
        return passes.integer_sum_variants(dtype)
    return tile_variants(correlate_line, Element.of(work_type(dtype)), dtype)
