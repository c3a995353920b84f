"""max_pool2d, avg_pool2d and im2col in compiled code."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numba import TypingError, types

from ..._algorithms.pool.general.kernel import pool_exact_means, pool_extremes, pool_power_sums
from ..._algorithms.tensor.im2col.kernel import Patches, unfold
from ..._codegen.jit import kernel
from ..._codegen.job import JobType
from ..._codegen.standalone import JOB_SLOTS, data_of, job_maker, keep_alive
from ..._codegen.types import Element
from ..._codegen.vectors import as_table
from ..._operations.dtypes import value_range, work_type
from ..._operations.geometry import Strides, has_empty_window
from ..._operations.reductions import MAXIMUM, MEAN
from .geometry import (
    by_types,
    constant,
    deliver,
    dense,
    describe,
    dtype_of,
    is_absent,
    is_planar,
    jitable,
    new_result,
    place,
    shape_functions,
)
from .pool_by_taps import TapPool, pool_by_taps

_RUN_ELEMENTS, _MOST_VECTOR_TAPS = 2048, 64
for _task in (unfold, pool_exact_means, pool_extremes, pool_power_sums):
    kernel(_task)


def _pooling(x: Any, layout: Any, reduction: int, with_indices: bool) -> Callable[..., Any]:
    """A compilable pool. Large windows, indices and integer means take a general task, and others `pool_by_taps`."""
    planar, given = is_planar(layout), dtype_of("x", x, 2 if is_planar(layout) else 3)
    if given.kind == "b" and reduction == MEAN:
        raise TypingError("x of dtype bool has max pooling only")
    work, dtype, floating = work_type(given), given.type, given.kind == "f"
    job_in = job_maker(JobType(TapPool, Element.of(work), {"reduction": reduction}, standalone=True))
    general = pool_extremes if reduction == MAXIMUM else pool_power_sums if floating else pool_exact_means
    vector = general if with_indices or (reduction == MEAN and not floating) else pool_by_taps
    fill = work.type(value_range(work)[0] if reduction == MAXIMUM else 0)
    split, shaped = shape_functions(x.ndim, planar)

    @jitable
    def pool(
        x: Any, size: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool, count_padding: bool, divisor: int
    ) -> Any:
        channels, sizes = split(x.shape)
        axes = place(sizes, size, stride, dilation, padding, ceil_mode)
        source, y = dense(x, dtype), new_result(shaped(x.shape, channels, axes[0].out, axes[1].out), dtype)
        if not channels or (not floating and (has_empty_window(axes[0]) or has_empty_window(axes[1]))):
            raise ValueError("a window lies entirely outside the input, and only floats have a value for that.")
        slots, indices = np.zeros(JOB_SLOTS, np.int64), np.empty(y.size if with_indices else 0, np.int64)
        job, chunk = job_in(slots), 1 if planar else channels
        items = describe(job, x.size, planar, channels, channels, axes, _RUN_ELEMENTS // chunk) * channels // chunk
        job.x, job.y = data_of(job, source), data_of(job, y)
        job.fill, job.chunk = fill, chunk
        job.largest = job.averages = 1
        job.count_padding, job.divisor = count_padding, divisor
        if with_indices:
            job.indices, job.index_strides = as_table(data_of(job, indices)), job.result
        scratch = np.empty(_RUN_ELEMENTS + channels, dtype)
        job.partial = data_of(job, scratch)
        for item in range(items):
            if axes[0].kernel * axes[1].kernel <= _MOST_VECTOR_TAPS:
                vector(job, item, item - 1)
            else:
                general(job, item, item - 1)
        keep_alive((source, slots, scratch))
        return y, indices

    return pool


@by_types
def _or_else(value: Any, default: Any) -> Any:
    return (lambda value, default: default) if is_absent(value) else lambda value, default: value


def max_pool2d_for(x: Any, return_indices: Any, layout: Any, **_: Any) -> Any:
    with_indices = bool(constant("return_indices", return_indices))
    pool = _pooling(x, layout, MAXIMUM, with_indices)
    returned = jitable((lambda y, indices: (y, indices.reshape(y.shape))) if with_indices else lambda y, indices: y)

    def max_pool2d(
        x: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        ceil_mode: Any = False,
        return_indices: Any = False,
        layout: Any = "NCHW",
        out: Any = None,
    ) -> Any:
        y, indices = pool(x, kernel_size, _or_else(stride, kernel_size), padding, dilation, ceil_mode, True, 0)
        return returned(deliver(y, out), indices)

    return max_pool2d


def avg_pool2d_for(x: Any, divisor_override: Any, layout: Any, **_: Any) -> Any:
    if not is_absent(divisor_override) and not isinstance(divisor_override, types.Integer):
        raise TypingError(f"divisor_override must be an integer, got {divisor_override}")
    pool = _pooling(x, layout, MEAN, False)

    def avg_pool2d(
        x: Any,
        kernel_size: Any,
        stride: Any = None,
        padding: Any = 0,
        ceil_mode: Any = False,
        count_include_pad: Any = True,
        divisor_override: Any = None,
        layout: Any = "NCHW",
        out: Any = None,
    ) -> Any:
        if _or_else(divisor_override, 1) == 0:
            raise ValueError("avg_pool2d: divisor_override must not be 0.")
        steps, divisor = _or_else(stride, kernel_size), _or_else(divisor_override, 0)
        y, _ = pool(x, kernel_size, steps, padding, 1, ceil_mode, count_include_pad, divisor)
        return deliver(y, out)

    return avg_pool2d


def im2col_for(x: Any, layout: Any, **_: Any) -> Any:
    planar, given = is_planar(layout), dtype_of("x", x, 3)
    job_in = job_maker(JobType(Patches, Element.of(f"u{given.itemsize}"), {}, standalone=True))
    dtype, split = given.type, shape_functions(x.ndim, planar)[0]

    def im2col(
        x: Any,
        kernel_size: Any,
        dilation: Any = 1,
        padding: Any = 0,
        stride: Any = 1,
        layout: Any = "NCHW",
        out: Any = None,
    ) -> Any:
        channels, sizes = split(x.shape)
        height, width = place(sizes, kernel_size, stride, dilation, padding, False)
        taps, count = height.kernel * width.kernel, height.out * width.out
        if not 0 < float(channels) * taps * height.out * width.out < 2.0**40:
            raise ValueError("im2col: the result would be empty or too large. Check padding and sizes.")
        length = channels * taps
        source, y = dense(x, dtype), new_result(x.shape[:-3] + ((length, count) if planar else (count, length)), dtype)
        slots = np.zeros(JOB_SLOTS, np.int64)
        job = job_in(slots)
        items = describe(job, x.size, planar, channels, length, (height, width), _RUN_ELEMENTS)
        job.x, job.y = data_of(job, source), data_of(job, y)
        job.chunk, job.tap_stride = channels, count if planar else channels
        if planar:
            job.result = Strides(length * count, taps * count, count, width.out, 1)
        for item in range(items):
            unfold(job, item, item - 1)
        keep_alive((source, slots))
        return deliver(y, out)

    return im2col
