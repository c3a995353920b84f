"""Pools one window at a time, with a channel in each lane, from the input or a strip with channels last."""

from typing import NamedTuple

from ...._codegen.jit import kernel, leaf
from ...._codegen.types import Constant, Leaf, Table
from ...._codegen.vectors import present
from ...._microkernels.gather import gather_pixels
from ...._microkernels.runs import copy_run
from ...._microkernels.scatter import scatter_pixels
from ...._microkernels.window import Box, Strip, locate_chunk, offset_of
from ...._operations.geometry import Span
from ..regions import Pool, cells_of, cells_under
from .reductions import Cells, Outputs, reduce_cells


class Steps(NamedTuple):
    plane: int
    row: int
    column: int


class Windows(Pool):
    in_place: int  # the input and the results have whole vectors of channels last, and need no converting
    strip_strides: Steps  # or the input's
    steps: Steps  # between a window's cells, in the strip
    index_steps: Steps  # and in the input's plane
    band_cells: Table  # for each column of a band: where its cells start, how many are inside, and how many count
    found: Table  # one pixel's indices
    reduce_window: Leaf


class KnownWindows(Windows):
    reduction: Constant
    is_short: Constant  # a float32 mean of so few cells that it needs no float64
    gives_indices: Constant
    omits: Constant  # NaN
    whole_power: Constant  # or 0


@leaf
def reduce_window(job: KnownWindows, cells: Cells, channels: int, outputs: Outputs) -> None:
    reduce_cells(job, cells, channels, outputs)


@kernel
def _write_indices(job: Windows, pixel: Box, channels: Span) -> None:
    target, step = job.indices + offset_of(job.index_strides, pixel, channels.first), job.index_strides.channel
    if step == 1:
        copy_run(target, job.found, 1, channels.count)
    else:
        for i in range(channels.count):
            target[i * step] = job.found[i]


@kernel
def _gather_planes(job: Windows, first: Box, count: int, step: int, channels: Span) -> None:
    strides = job.strip_strides
    for i in range(count):
        box = Box(first.image, first.plane + i * step, first.top, first.left, first.rows, first.columns)
        gather_pixels(job, box, 1, 1, channels, Strip(job.strip + i * strides.plane, strides.row, strides.column))


def pool_windows(job: Windows, item: int, previous: int) -> None:
    """An item is one chunk of channels of one band."""
    band, channels = locate_chunk(job, item, job.chunk)
    planes, strides = cells_of(job, job.depth, band.plane), job.strip_strides
    rows = cells_under(job, job.height, band.top, band.rows)
    columns = cells_under(job, job.width, band.left, band.columns)
    cells, under = job.strip, Box(band.image, planes.start, rows.first, columns.first, rows.count, columns.count)
    if job.in_place:
        cells = job.x + offset_of(job.source, under, channels.first)
    else:
        _gather_planes(job, under, planes.inside, planes.step, channels)
    for j in range(band.columns):
        across, entry = cells_of(job, job.width, band.left + j), job.band_cells + 3 * j
        entry[0], entry[1], entry[2] = across.start, across.inside, across.counted
    for i in range(band.rows):
        down = cells_of(job, job.height, band.top + i)
        line = cells + (down.start - rows.first) * strides.row
        first_index = (planes.start * job.height.size + down.start) * job.width.size
        for j in range(band.columns):
            entry, pixel = job.band_cells + 3 * j, Box(band.image, band.plane, band.top + i, band.left + j, 1, 1)
            corner = line + (entry[0] - columns.first) * strides.column
            counted = planes.counted * down.counted * entry[2]
            window = Cells(corner, planes.inside, down.inside, entry[1], first_index + entry[0], counted)
            outputs = Outputs(job.results + (i * band.columns + j) * job.chunk, job.found)
            if job.in_place:
                indices = job.indices + offset_of(job.index_strides, pixel, channels.first)
                outputs = Outputs(job.y + offset_of(job.result, pixel, channels.first), indices)
            reduce_window(job, window, channels.count, outputs)
            if present(job.indices) and not job.in_place:
                _write_indices(job, pixel, channels)
    if not job.in_place:
        scatter_pixels(job, band, channels, Strip(job.results, band.columns * job.chunk, job.chunk))
