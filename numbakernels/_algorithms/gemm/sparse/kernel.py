"""The product that multiplies only the non-zero values of its left operand.

The dense product keeps several pixels in its register tile, and they rarely have a zero in the same channel. So this
tile is one pixel high, and several panels wide. K is cut into *runs*, each of which is some adjacent channels under one
tap. A bit mask lists the non-zero values of each pixel in each run. A run's weights stay in the nearest cache while all
the pixels of a band pass over them.
"""

from typing import NamedTuple

import numpy as np
from numba import types

from ...._codegen.code import I1, Code, Value
from ...._codegen.cpu import LINE_BYTES, vector_path
from ...._codegen.jit import kernel
from ...._codegen.job import Job, JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Constant, Pointer, Table
from ...._codegen.vectors import count_ones, lanes, larger_magnitude, largest_lane, line_elements, load, prefetch, zero
from ...._microkernels.epilogue import activate_block, moved
from ...._microkernels.matrix import prefetch_result, write_sums
from ...._microkernels.scatter import scatter_pixels
from ...._microkernels.shapes import Destination, Matrix
from ...._microkernels.window import Strip, band_at, box_under, destination_at, offset_of
from ...._operations.geometry import Span, ceil_div, piece_of
from ..direct.kernel import Direct, gather_band, is_one_run

SHORT_RUN = 32
_PIXELS_AHEAD = 4  # at which the result is prefetched
_ALL_BITS = -1


class Scan(Job):
    weights: Pointer
    panel_size: int
    is_finite: Table  # for each panel


def scan_weights(job: Scan, item: int, previous: int) -> None:
    """Zero times infinity is NaN, so a layer with any weight that is not finite must multiply its zeros too."""
    panel, largest = job.weights + item * job.panel_size, zero(job)
    for i in range(0, job.panel_size, lanes(job)):
        largest = larger_magnitude(load(panel + i), largest)
    job.is_finite[item] = largest_lane(largest) < np.inf


class Sparse(Direct):
    """`weights` holds the panels of the dense product, and `sums` is `[pixel, channel]` for the panels of one item."""

    runs: int
    first_steps: Table  # of K, for each run
    # A mask for each run. Every run is whole, so the last may overlap the one before it, and masks out those channels.
    own_channels: Table
    masks: Table  # `[run, pixel]`
    unions: Table  # of each run's masks
    is_finite: Table
    taps: int
    run_channels: int  # one or two times SHORT_RUN
    panel_vectors: Constant
    tile_panels: Constant


class RunWeights(NamedTuple):
    """The start of one run in the first panel of a tile. A tile that lacks panels repeats its last one."""

    data: Pointer
    last_panel: int


@primitive(types.int64)
def _nonzeros(code: Code, values: Value) -> Value:
    """A bit for each of `SHORT_RUN` values, which is set unless that value is zero."""
    run = Code(code.builder, code.element, SHORT_RUN, fixed=True)
    return run.nonzero_lanes(run.load(values))


@primitive(types.int64)
def _lowest_bit(code: Code, mask: Value) -> Value:
    return code.builder.cttz(mask, I1(True))


def _vectors_of(code: Code, job: JobReader, weights: RunWeights, channel: Value) -> list[Value]:
    """The addresses of the tile's weights for one channel of a run."""
    size, width = code.times(job.k, job.panels.width), job.panel_vectors * code.lanes
    panels = [code.at(weights.data, code.least(i, weights.last_panel), size) for i in range(job.tile_panels)]
    rows = [code.at(panel, channel, code.times(job.taps, width)) for panel in panels]
    return [code.at(row, column) for row in rows for column in range(0, width, code.lanes)]


@primitive()
def _prefetch_weights(code: Code, job: JobReader, weights: RunWeights, channel: Value) -> None:
    vectors_per_line = max(1, LINE_BYTES // vector_path().vector_bytes)
    for vector in _vectors_of(code, job, weights, channel)[::vectors_per_line]:
        code.prefetch(vector)


@primitive()
def _multiply_run(
    code: Code,
    job: JobReader,
    values: Value,
    mask: Value,
    weights: RunWeights,
    partial: Matrix,
    resume: Value,
    destination: Destination,
) -> None:
    """Sums one run of one pixel from zero. The last three arguments are those of `write_sums`."""
    builder, vectors = code.builder, job.tile_panels * job.panel_vectors
    sums = {(0, j): code.variable(code.vector(None)) for j in range(vectors)}
    with builder.if_then(code.holds(destination.stride, "!=", 0)):
        data, residual = (code.at(each, _PIXELS_AHEAD, destination.stride) for each in destination[:2])
        prefetch_result(code, job, destination._replace(data=data, residual=residual), 1, vectors)
    with code.set_bits(mask) as channel:
        factor = code.splat_of(code.at(values, channel))
        for total, vector in zip(sums.values(), _vectors_of(code, job, weights, channel), strict=True):
            builder.store(code.fma(code.load(vector), factor, builder.load(total)), total)
    write_sums(code, job, sums, [0], partial, resume, destination)


@kernel
def _list_nonzeros(job: Sparse, patches: Pointer, pixels: int) -> None:
    """Fills `masks` and `unions`. All panels share them, so one weight that is not finite sets every bit."""
    forced = 0
    for panel in range(job.panels.number):
        forced = forced if job.is_finite[panel] else _ALL_BITS
    for run in range(job.runs):
        job.unions[run] = 0
    for pixel in range(pixels):
        patch = patches + job.starts[pixel]
        for run in range(job.runs):
            values = patch + job.offsets[job.first_steps[run]]
            upper = _nonzeros(values + SHORT_RUN) if job.run_channels > SHORT_RUN else 0
            mask = (upper << SHORT_RUN | _nonzeros(values) | forced) & job.own_channels[run]
            job.masks[run * pixels + pixel] = mask
            job.unions[run] |= mask


@kernel
def _weights_of(job: Sparse, panels: Span, run: int) -> RunWeights:
    """The runs after a tile's last are those of the next tile."""
    tiles, run = divmod(run, job.runs)
    step = (panels.first + tiles * job.tile_panels) * job.k + job.first_steps[run]
    return RunWeights(job.weights + step * job.panels.width, panels.count - 1)


@kernel
def _multiply_band(job: Sparse, patches: Pointer, pixels: int, panels: Span, result: Destination, lead: int) -> None:
    """During one run, it prefetches those of the next run's weights that some pixel needs.

    If `lead` is not 0, it also prefetches the input that lies so many elements further on.
    """
    columns = job.tile_panels * job.panels.width
    for run in range(job.runs):
        values, masks = patches + job.offsets[job.first_steps[run]], job.masks + run * pixels
        weights, upcoming = _weights_of(job, panels, run), _weights_of(job, panels, run + 1)
        needed, stride = job.unions[(run + 1) % job.runs], result.stride if run + 1 == job.runs else 0
        share = ceil_div(count_ones(needed), pixels)
        for pixel in range(pixels):
            for _ in range(share):
                if needed:
                    _prefetch_weights(job, upcoming, _lowest_bit(needed))
                    needed &= needed - 1
            if lead:
                for i in range(0, job.run_channels, line_elements(job)):
                    prefetch(values + (job.starts[pixel] + lead + i))
            here, sums = moved(result, pixel * stride, 0), Matrix(job.sums + pixel * columns, 0)
            destination = Destination(here.data, here.residual, stride, here.channel)
            _multiply_run(job, values + job.starts[pixel], masks[pixel], weights, sums, run, destination)


@kernel
def _start_of_band(job: Sparse, index: int) -> int:
    return offset_of(job.source, box_under(job, band_at(job, index), 0), 0)


def sparse(job: Sparse, item: int, previous: int) -> None:
    """An item is the panels of one tile, for one band."""
    tiles = ceil_div(job.panels.number, job.tile_panels)
    index, tile = divmod(item, tiles)
    band, patches = band_at(job, index), job.x + _start_of_band(job, index) if job.in_place else job.strip
    pixels, columns = band.rows * band.columns, job.tile_panels * job.panels.width
    if previous // tiles != index:
        if not job.in_place:
            gather_band(job, band, Span(0, job.channels))
        _list_nonzeros(job, patches, pixels)
    panels, channels = piece_of(job.panels.number, tile, job.tile_panels), piece_of(job.out_channels, tile, columns)
    fused = not job.planar and channels.count == columns and is_one_run(job, band)
    result = destination_at(job, band, channels.first, job.result.column if fused else 0)
    lead = _start_of_band(job, index + 1) - _start_of_band(job, index) if job.in_place and tile + 1 == tiles else 0
    _multiply_band(job, patches, pixels, panels, result, lead)
    if fused:
        activate_block(job, Matrix(result.data, result.stride), pixels, columns)
    else:
        scatter_pixels(job, band, channels, Strip(job.sums, band.columns * columns, columns))
