"""Pooling one window at a time: every dtype, option and placement of the window."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..._codegen.jit import kernel
from ..._codegen.types import Pointer, Scalar, Table
from ..._codegen.vectors import present
from ..._codegen.wide import rounded_quotient, wide
from ..._microkernels.window import Box, locate_chunk, offset_of
from ..._operations.geometry import Axis, cell, steps_within
from ..stencils.kernel import Averaging, counted_cells


class Pool(Averaging):
    indices: Table
    partial: Pointer  # scratch for a chunk
    adaptive: int
    omit_nan: int
    largest: int  # for an extreme: the maximum, not the minimum
    power: float  # for a sum: 0 adds the values themselves, p the powers of their magnitudes
    averages: int
    zero_point: Scalar
    chunk: int


class Cells(NamedTuple):
    """The part of a window that lies inside one axis."""

    start: int
    stop: int
    step: int
    inside: int
    counted: int


class Region(NamedTuple):
    planes: Cells
    rows: Cells
    columns: Cells


@kernel
def cells_of(job: Pool, axis: Axis, output: int) -> Cells:
    if job.adaptive:
        whole, part = divmod(axis.size, axis.out)  # keeps the products within 64 bits
        start = output * whole + output * part // axis.out
        stop = (output + 1) * whole - (-(output + 1) * part) // axis.out
        return Cells(start, stop, 1, stop - start, stop - start)
    taps = steps_within(cell(axis, output, 0), axis.dilation, axis.kernel, axis.size)
    start = cell(axis, output, taps.first)
    return Cells(start, start + taps.count * axis.dilation, axis.dilation, taps.count, counted_cells(job, axis, output))


@kernel
def divisor_of(job: Pool, region: Region) -> float:
    """A float, since padding of any size may count."""
    return job.divisor if job.divisor else float(region.planes.counted) * region.rows.counted * region.columns.counted


@kernel
def _inside(region: Region) -> int:
    return region.planes.inside * region.rows.inside * region.columns.inside


@kernel
def line_start(job: Pool, region: Region, line: int) -> int:
    """The index within a plane at which one of the region's rows begins."""
    plane, row = divmod(line, region.rows.inside) if region.planes.inside > 1 else (0, line)
    plane, row = region.planes.start + plane * region.planes.step, region.rows.start + row * region.rows.step
    return (plane * job.height.size + row) * job.width.size + region.columns.start


@kernel
def _extreme(job: Pool, x: Pointer, region: Region, offset: int) -> None:
    best, where = job.fill, -1
    for line in range(region.planes.inside * region.rows.inside):
        index = line_start(job, region, line)
        for _ in range(region.columns.inside):
            value = x[index * job.source.column]
            if value != value:
                if not job.omit_nan:
                    best, where = value, index
                elif where < 0:
                    best = value
            elif where < 0 or (value > best if job.largest else value < best):
                best, where = value, index
            index += region.columns.step
    job.y[offset] = best
    if present(job.indices):
        job.indices[offset] = where


@kernel
def _magnitudes(job: Pool, x: Pointer, region: Region, power: float, scale: float) -> tuple[float, float, int]:
    """The sum of the terms, the largest magnitude, and the count of NaN."""
    total, peak, missing = 0.0, 0.0, 0
    for line in range(region.planes.inside * region.rows.inside):
        index = line_start(job, region, line)
        for _ in range(region.columns.inside):
            value = np.float64(x[index * job.source.column])
            if value != value:
                missing += 1
            else:
                peak, size = max(peak, abs(value)), abs(value) * scale
                total += value if power == 0 else size if power == 1 else size * size if power == 2 else size**power
            index += region.columns.step
    return total, peak, missing


@kernel
def _power_sum(job: Pool, x: Pointer, region: Region, offset: int) -> None:
    power = 1.0 if math.isinf(job.power) else job.power
    total, peak, missing = _magnitudes(job, x, region, power, 1.0)
    scale = 1.0
    if power > 0 and not 1e-280 < total < 1e280 and 1e-300 < peak < math.inf:  # the powers left the range
        scale = peak
        total = _magnitudes(job, x, region, power, 1 / peak)[0]
    if missing and (not job.omit_nan or missing == _inside(region)):
        job.y[offset] = math.nan
    elif math.isinf(job.power):
        job.y[offset] = peak
    else:
        if job.averages:
            total /= divisor_of(job, region) - (0 if job.divisor else missing)
        job.y[offset] = scale * (
            total if power == 0 or power == 1 else math.sqrt(total) if power == 2 else total ** (1 / power)
        )


@kernel
def _exact_mean(job: Pool, x: Pointer, region: Region, offset: int) -> None:
    total = wide(job.zero_point) * wide(
        region.planes.counted * region.rows.counted * region.columns.counted - _inside(region)
    )
    for line in range(region.planes.inside * region.rows.inside):
        index = line_start(job, region, line)
        for _ in range(region.columns.inside):
            total = total + wide(x[index * job.source.column])
            index += region.columns.step
    divisor = job.divisor if job.divisor else region.planes.counted * region.rows.counted * region.columns.counted
    job.y[offset] = rounded_quotient(job, total, divisor)


@kernel
def each_window(job: Pool, item: int, reduce: Callable[[Pool, Pointer, Region, int], None]) -> None:
    """An item is one chunk of channels of one band."""
    band, channels = locate_chunk(job, item, job.chunk)
    x, planes = job.x + band.image * job.source.image, cells_of(job, job.depth, band.plane)
    for row in range(band.top, band.top + band.rows):
        rows = cells_of(job, job.height, row)
        for column in range(band.left, band.left + band.columns):
            region = Region(planes, rows, cells_of(job, job.width, column))
            offset = offset_of(job.result, Box(band.image, band.plane, row, column, 1, 1), 0)
            for channel in range(channels.first, channels.first + channels.count):
                reduce(job, x + channel * job.source.channel, region, offset + channel * job.result.channel)


def pool_extremes(job: Pool, item: int, previous: int) -> None:
    each_window(job, item, _extreme)


def pool_power_sums(job: Pool, item: int, previous: int) -> None:
    each_window(job, item, _power_sum)


def pool_exact_means(job: Pool, item: int, previous: int) -> None:
    each_window(job, item, _exact_mean)
