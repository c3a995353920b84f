"""The task that follows Winograd's: it sums the tiles that fail the test in `error.py` again, as `direct` would.

It works on the caller's own layer, so it knows nothing of filters that were padded with zeros.
"""

from ..._codegen.jit import kernel
from ..._codegen.types import Pointer, Scalar, Table
from ..._microkernels.gather import gather_pixels
from ..._microkernels.matrix import Product, multiply, nowhere, panel_channels, product_steps, schedule_prefetches
from ..._microkernels.scatter import scatter_pixels
from ..._microkernels.shapes import Indexed, Matrix
from ..._microkernels.window import Box, Strip, box_under
from ..._operations.geometry import Span, ceil_div, extent, piece_of
from ..gemm.packing.kernel import Weights, list_weight_lines, pack_rows
from .guard import allowance_at, block_of, peak_at
from .job import Record
from .spreading import run_at


class Mending(Product):
    """A band is one tile. `weights` is scratch for one block of K, and `starts` for the pixels to sum again."""

    record: Record
    per_peak: Scalar
    block: int  # tiles in an item
    runs: Table  # the number of runs of adjacent tiles that failed, and then the first tile and the length of each
    strip: Pointer  # `[plane, row, column, channel]`, with those runs side by side
    strip_row: int
    strip_pitch: int
    sums: Pointer
    oihw: Weights


@kernel
def _has_failed(job: Mending, group: int, tile: int) -> bool:
    """Whether the tile fails the test. One with a negative allowance does, and its sums may not have been taken."""
    allowance = allowance_at(job.record, group, tile)[0]
    passes = allowance >= 0
    for slot in range(job.record.slots if passes else 0):
        passes = passes and allowance - job.per_peak * peak_at(job.record, group, slot, tile)[0] >= 0
    return not passes


@kernel
def _list_runs(job: Mending, tiles: Span, group: int) -> None:
    count, following, per_row = 0, -1, ceil_div(job.width.out, job.band_columns)
    for tile in range(tiles.first, tiles.first + tiles.count):
        if _has_failed(job, group, tile):
            if tile != following or tile % per_row == 0:
                count += 1
                job.runs[2 * count - 1] = tile
            job.runs[2 * count], following = tile + 1 - job.runs[2 * count - 1], tile + 1
    job.runs[0] = count


@kernel
def _run(job: Mending, number: int) -> Box:
    return run_at(job, job.runs[2 * number + 1], job.runs[2 * number + 2])


@kernel
def _gather_runs(job: Mending, group: int) -> None:
    group_in, plane_step = job.channels // job.panels.groups, extent(job.height, job.band_rows) * job.strip_row
    place, pixel = 0, 0
    for number in range(job.runs[0]):
        run = _run(job, number)
        for plane in range(job.depth.kernel):
            strip = Strip(job.strip + (plane * plane_step + place), job.strip_row, job.strip_pitch)
            gather_pixels(job, box_under(job, run, plane), 1, 1, Span(group * group_in, group_in), strip)
        for row in range(run.rows):
            for column in range(run.columns):
                corner = row * job.height.stride * job.strip_row + column * job.width.stride * job.strip_pitch
                job.starts[pixel] = place + corner
                pixel += 1
        place += extent(job.width, run.columns) * job.strip_pitch


@kernel
def _sum_runs(job: Mending, outputs: Span) -> None:
    pixels, width = 0, job.panels.width
    for number in range(job.runs[0]):
        run = _run(job, number)
        pixels += run.rows * run.columns
    weights, sums = Matrix(job.weights, width), Matrix(job.sums, width)
    for block in range(ceil_div(job.k, job.k_block)):
        rows = piece_of(job.k, block, job.k_block)
        pack_rows(job, job.oihw, outputs, rows, weights)
        patches = Indexed(job.strip, job.starts, pixels, job.offsets + rows.first, rows.count)
        lines = list_weight_lines(job, job.oihw, outputs, Span(rows.first + rows.count, job.k_block))
        prefetches = schedule_prefetches(job, lines, product_steps(pixels, rows.count))
        multiply(job, patches, weights, outputs.count, sums, block, nowhere(job), prefetches)
    first = job.sums
    for number in range(job.runs[0]):
        run = _run(job, number)
        scatter_pixels(job, run, outputs, Strip(first, run.columns * width, width))
        first = first + run.rows * run.columns * width


def mend_tiles(job: Mending, item: int, previous: int) -> None:
    """An item is one panel of one group of one block."""
    unit, panel = divmod(item, job.panels.number)
    block, group = divmod(unit, job.panels.groups)
    if previous // job.panels.number != unit:
        _list_runs(job, block_of(job.record, block, job.block), group)
        _gather_runs(job, group)
    if job.runs[0]:
        _sum_runs(job, panel_channels(job.panels, group, panel))
