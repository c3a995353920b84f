"""Vector averages over large or uneven windows: adaptive and global pooling.

Short runs are summed in the work type, and their sums in float64.
"""

from ..._codegen.jit import kernel
from ..._codegen.types import Pointer
from ..._codegen.vectors import lanes, load, splat, store, total, zero
from ..._codegen.wide import load_wide, narrow, store_wide, widen
from ..._microkernels.window import Box, locate_chunk, offset_of
from ..general_pool.kernel import Pool, Region, cells_of, divisor_of, each_window, line_start

_RUN = 8  # vectors


@kernel
def _plane_mean(job: Pool, x: Pointer, region: Region, offset: int) -> None:
    lines, count = region.planes.inside * region.rows.inside, region.columns.inside
    if count == job.width.size and region.rows.step == 1 and region.planes.inside == 1:  # the rows join up
        lines, count = 1, lines * count
    sums = widen(zero(job))
    for line in range(lines):
        start = x + line_start(job, region, line)
        for first in range(0, count, _RUN * lanes(job)):
            run = zero(job)
            for j in range(first, min(count, first + _RUN * lanes(job)), lanes(job)):
                run = run + load(start + j, count - j)
            sums = sums + widen(run)
    job.y[offset] = total(sums) / divisor_of(job, region)


def average_planes(job: Pool, item: int, previous: int) -> None:
    each_window(job, item, _plane_mean)


@kernel
def _pixel_mean(job: Pool, x: Pointer, region: Region, channels: int, y: Pointer, sums: Pointer) -> None:
    for i in range(0, channels, lanes(job)):
        store_wide(sums, i, widen(zero(job)))
    for line in range(region.planes.inside * region.rows.inside):
        pixel = x + line_start(job, region, line) * job.channels
        for first in range(0, region.columns.inside, _RUN):
            for i in range(0, channels, lanes(job)):
                run = zero(job)
                for j in range(first, min(region.columns.inside, first + _RUN)):
                    run = run + load(pixel + (j * job.channels + i), channels - i)
                store_wide(sums, i, load_wide(sums, i) + widen(run))
    for i in range(0, channels, lanes(job)):
        partial = load_wide(sums, i)
        store(y + i, narrow(job, partial / splat(partial, divisor_of(job, region))), channels - i)


def average_pixels(job: Pool, item: int, previous: int) -> None:
    """An item is one chunk of channels of one band."""
    band, channels = locate_chunk(job, item, job.chunk)
    x, planes = job.x + (band.image * job.source.image + channels.first), cells_of(job, job.depth, band.plane)
    for row in range(band.top, band.top + band.rows):
        for column in range(band.left, band.left + band.columns):
            region = Region(planes, cells_of(job, job.height, row), cells_of(job, job.width, column))
            offset = offset_of(job.result, Box(band.image, band.plane, row, column, 1, 1), channels.first)
            _pixel_mean(job, x, region, channels.count, job.y + offset, job.partial)
