"""Winograd's convolution is `y = A^T [(G w) * (B^T x)]`, so the gradient is `G^T [(A dy) * (B^T x)]`.

The sum over the tiles is taken inside the brackets, as a matrix product for each point.
"""

from ..._codegen.jit import kernel, routine
from ..._codegen.types import Leaf, Pointer
from ..._codegen.vectors import lanes
from ..._microkernels.matrix import multiply, nowhere, panel_channels, product_steps, schedule_prefetches
from ..._microkernels.prefetch import list_run_lines
from ..._microkernels.runs import copy_run
from ..._microkernels.shapes import Grid, Indexed, Matrix
from ..._microkernels.window import Window
from ..._operations.geometry import Span, ceil_div, piece_of
from ..._runtime.watch import is_interrupted
from ..winograd.spreading import Spreading, box_under_tiles, pixels_of, run_at, tiles_in, transform_run
from .guard import GuardedProduct, lower_faintest, mend_row
from .parts import share_of
from .product import Share, carry_sums, input_channels, locate_share, write_weights
from .samples import sample_gradients, sample_inputs
from .transforms import transform_sums

STAGED_ROWS = 16  # that are transformed back before they are written


class Points(GuardedProduct):
    """A band is a tile, and a row is an input channel in one plane of the kernel.

    `sums` is `[panel, point, row, O]`.
    """

    inputs: Spreading  # into `left`, where the planes follow each other
    gradients: Spreading  # into `weights`, for one panel
    points: int  # with the one for the exposures, which comes last
    plane_step: int
    sum_step: int  # between points
    prefetched_sums: int  # of the next point, or 0 if all the sums stay in the L2 cache
    staged: Pointer
    faintest_gradients: Pointer  # as in `Samples`, for each of the item's panels
    transform_sums: Leaf


@routine
def spread(job: Window, layout: Spreading, tiles: Span, plane: int, channels: Span, points: Pointer) -> None:
    """Transforms the tiles under one plane of the kernel. `points` is the place of the first tile and channel."""
    done = 0
    while done < tiles.count:
        run = run_at(job, tiles.first + done, min(layout.run, tiles.count - done))
        box = box_under_tiles(job, run, plane)
        for first in range(0, channels.count, layout.chunk):
            count = min(layout.chunk, channels.count - first)
            pixels = pixels_of(job, layout, box, Span(channels.first + first, count))
            transform_run(job, layout, pixels, Span(done, tiles_in(job, run)), Span(first, count), points)
        done += tiles_in(job, run)


@kernel
def _write_panel(job: Points, share: Share, panel: int, rows: int, sums: Pointer) -> bool:
    """Returns False, and stops, at a row that the guard cannot mend."""
    width, taps = job.panels.width, job.height.kernel * job.width.kernel
    outputs, top = panel_channels(job.panels, share.group, panel), share.channels.first * job.depth.kernel
    sample_gradients(job, share, outputs)
    copy_run(job.samples.faintest_gradients, job.faintest_gradients + (panel - share.panels.first) * width, 1, width)
    for index in range(ceil_div(rows, STAGED_ROWS)):
        first, count = piece_of(rows, index, STAGED_ROWS)
        for i in range(count):
            points = Grid(sums + (first + i) * width, job.inputs.point_columns * job.sum_step, job.sum_step)
            kernels = Grid(job.staged + i * taps * width, job.width.kernel * width, width)
            transform_sums(job, points, kernels, outputs.count)
            squares = points.data + (job.points - 1) * job.sum_step
            if not mend_row(job, share, top + first + i, outputs, squares, Matrix(kernels.data, width)):
                return False
        write_weights(job, share, outputs, first * taps, count * taps, job.staged)
    return True


@kernel
def _note_faintest_inputs(job: Points, channels: int, tiles: int, plane: int, is_first: bool) -> None:
    """The last point holds the tiles' squares, laid out as `Spreading` describes."""
    squares, slab = job.left + ((job.points - 1) * job.inputs.step + plane * job.plane_step), job.inputs.slab
    for i in range(0, channels, lanes(job)):
        first = squares + ((i - i % slab) * job.inputs.block + i % slab)
        lower_faintest(Matrix(first, slab), tiles, job.samples.faintest_inputs + i, is_first)


@kernel
def _note_faintest_gradients(job: Points, columns: int, tiles: int, panel: int, is_first: bool) -> None:
    squares, width = job.weights + (job.points - 1) * job.gradients.step, job.panels.width
    for i in range(0, columns, lanes(job)):
        lower_faintest(Matrix(squares + i, width), tiles, job.faintest_gradients + (panel * width + i), is_first)


def winograd_gradient(job: Points, item: int, previous: int) -> None:
    share = locate_share(job, item)
    rows, blocks = share.channels.count * job.depth.kernel, ceil_div(share.bands.count, job.order.block)
    job.guard.failed[item] = 0
    sample_inputs(job, share)
    for block in range(blocks):
        if is_interrupted(job.watch):
            return
        tiles = share_of(share.bands, block, blocks)
        for plane in range(job.depth.kernel):
            spread(job, job.inputs, tiles, plane, input_channels(job, share), job.left + plane * job.plane_step)
            _note_faintest_inputs(job, share.channels.count, tiles.count, plane, block + plane == 0)
        for panel in range(share.panels.count):
            outputs = panel_channels(job.panels, share.group, share.panels.first + panel)
            spread(job.gradient, job.gradients, tiles, 0, outputs, job.weights)
            _note_faintest_gradients(job, outputs.count, tiles.count, panel, block == 0)
            first = (panel if blocks > 1 else 0) * job.points * job.sum_step  # a lone block's are written at once
            for point in range(job.points):
                left = Indexed(job.left + point * job.inputs.step, job.starts, rows, job.offsets, tiles.count)
                right = Matrix(job.weights + point * job.gradients.step, job.panels.width)
                place = first + point * job.sum_step
                sums = Matrix(job.sums + place, job.panels.width)
                count = list_run_lines(job, job.prefetches, 0, sums.data + job.sum_step, job.prefetched_sums)
                upcoming = schedule_prefetches(job, count, product_steps(rows, tiles.count))
                multiply(job, left, right, outputs.count, sums, block, nowhere(job), upcoming)
                carry_sums(job, place, rows, outputs.count, block + 1, blocks)
            if block == blocks - 1 and not _write_panel(job, share, share.panels.first + panel, rows, job.sums + first):
                job.guard.failed[item] = 1
                return
