"""Rewrites a direct correlation as a depthwise convolution, or else as a filter. Long 1-D kernels need neither."""

from collections.abc import Iterator

import numpy as np

from ..._algorithms.filter.correlation import plan as line_correlation
from ..._algorithms.filter.tiling import has_short_rows
from ..._algorithms.stencil import depthwise
from ..._operations.convolution import Convolution, ConvolutionArguments
from ..._operations.dtypes import work_type
from ..._operations.filters import Correlation, Filter, Footprint, Pass
from ..._operations.options import Options
from ..._operations.reductions import WEIGHTED
from ..._runtime.program import Builder
from ..._runtime.view import View
from ..rows import Rewrite
from .complex_numbers import unless_complex


def _of_parts(builder: Builder, operation: Correlation) -> Iterator[Correlation]:
    """Real correlations of the real and imaginary parts."""
    work, results, fills = work_type(operation.kernel.dtype), operation.y.parts(), operation.fill
    images = [*zip(operation.x.parts(), (fills.real, fills.imag), strict=False)]

    def part(image: int, kernel: View, y: View) -> Correlation:
        return operation._replace(x=images[image][0], fill=images[image][1], kernel=kernel, y=y, algorithm="direct")

    kernels = [builder.dense(each, work) for each in operation.kernel.parts()]
    for kernel, result in zip(kernels, results, strict=False):
        yield part(0, kernel, result)
    if len(images) > 1 and len(kernels) == 1:
        yield part(1, kernels[0], results[1])
    elif len(images) > 1:
        product = builder.temporary(operation.y.shape, work)
        for kernel, result, combine in zip(kernels[::-1], results, (np.subtract, np.add), strict=True):
            yield part(1, kernel, product)
            builder.numpy(combine, result, product, result)


def _first_filtered_axis(operation: Correlation) -> int:
    kernel, x, y = operation.kernel, operation.x, operation.y
    return next((i for i in range(x.ndim) if kernel.shape[i] > 1 or x.shape[i] != y.shape[i]), x.ndim - 1)


def _as_convolution(operation: Correlation) -> Convolution:
    (kernel, before, mode, fill, _, x, y), first = operation, _first_filtered_axis(operation)
    pads = tuple((before[i], y.shape[i] - x.shape[i] + kernel.shape[i] - 1 - before[i]) for i in range(first, x.ndim))
    ones = (1,) * len(pads)
    arguments = ConvolutionArguments(len(pads), True, ones, pads, ones, mode=mode, algorithm="depthwise")
    arguments = arguments._replace(fill=fill.real, sum_dtype=kernel.dtype.str, result_dtype=y.dtype.str)
    image, out = (view.reshaped((*view.shape[:first], 1, *view.shape[first:])) for view in (x, y))  # one channel
    return arguments.describe(image, kernel.reshaped(kernel.shape[first:]), None, None, out)


def _unless_real_and_left_over(operation: Correlation, options: Options) -> str | None:
    is_left_over = operation.y.dtype.kind != "c" and line_correlation.declines(operation, options)
    return None if is_left_over else "needs a real kernel that is no long line"


def _stencil_fault(operation: Correlation, options: Options) -> str | None:
    if fault := _unless_real_and_left_over(operation, options):
        return fault
    if operation.x.ndim - _first_filtered_axis(operation) > 3 or has_short_rows(operation.y.shape):
        return "needs a kernel along the last three axes at most, and long rows"
    return depthwise.scratch_fault(_as_convolution(operation))


def _filter_fault(operation: Correlation, options: Options) -> str | None:
    fault = _unless_real_and_left_over(operation, options)
    return fault or (None if _stencil_fault(operation, options) else "leaves the call to a stencil")


def _as_filter(builder: Builder, operation: Correlation) -> Iterator[Filter]:
    """A filter's sums are not compensated, so floats are summed in at least float64."""
    kernel, before, mode, fill, _, x, y = operation
    work = np.promote_types(kernel.dtype, np.float64) if kernel.dtype.kind == "f" else kernel.dtype
    only_pass = Pass(WEIGHTED, Footprint(kernel.shape, before, mode), builder.dense(kernel, work))
    yield Filter((only_pass,), work, fill.real, x, y)


REWRITES = [
    Rewrite(Correlation, ("direct",), unless_complex, _of_parts),
    Rewrite(Correlation, ("direct",), _stencil_fault, lambda _, operation: [_as_convolution(operation)]),
    Rewrite(Correlation, ("direct",), _filter_fault, _as_filter),
]
