"""Winograd for a call with few tiles, which transforms each block of weights just before it multiplies by them.

Transformed weights are up to seven times as large as the caller's. If they were all transformed first, such a call
would spend most of its time writing them to memory and reading them back. Here they stay in the cache. The filter must
be 2-D, so K counts channels.

The guard needs the largest weights, which are known only when this task ends. So a later task measures the tiles.
"""

from ..._codegen.jit import kernel
from ..._codegen.types import Leaf, Pointer
from ..._microkernels.matrix import later, multiply, nowhere, panel_channels, product_steps, schedule_prefetches
from ..._microkernels.runs import fill_run
from ..._microkernels.shapes import Grid, Indexed, Matrix
from ..._operations.geometry import Span
from ..gemm.packing.kernel import Weights, list_weight_lines, pack_rows
from .guard import clear_peaks, record_peaks
from .job import Winograd
from .kernel import TRANSFORM, block_at, collect, read_tiles
from .transforms import transform_weights

STAGED_CHANNELS = 16


class Late(Winograd):
    """`weights` is scratch for one block of K: `[point, K, width]`."""

    untransformed: Weights
    staged: Pointer  # `STAGED_CHANNELS` of those, with their output channels side by side
    weight_step: int  # between points
    transform_weights: Leaf


@kernel
def _transform_block(job: Late, outputs: Span, inputs: Span, largest: Pointer) -> None:
    """Other blocks of tiles may write the same `largest` meanwhile. Each ends by storing the same maxima there."""
    width, taps = job.panels.width, job.height.kernel * job.width.kernel
    fill_run(largest + inputs.first, 0, inputs.count)
    for first in range(0, inputs.count, STAGED_CHANNELS):
        count = min(STAGED_CHANNELS, inputs.count - first)
        rows = Span((inputs.first + first) * taps, count * taps)
        pack_rows(job, job.untransformed, outputs, rows, Matrix(job.staged, width))
        for i in range(count):
            source = Grid(job.staged + i * taps * width, job.width.kernel * width, width)
            points = Grid(job.weights + (first + i) * width, job.point_columns * job.weight_step, job.weight_step)
            transform_weights(job, source, points, width, largest + (inputs.first + first + i))


def winograd_late(job: Late, item: int, previous: int) -> None:
    """An item is one panel of one group of one block."""
    unit, panel = divmod(item, job.panels.number)
    block, group = divmod(unit, job.panels.groups)
    tiles, outputs = block_at(job, block), panel_channels(job.panels, group, panel)
    points, width = job.points, job.panels.width
    if previous // job.panels.number != unit:
        read_tiles(job, tiles, group, Span(0, job.k), job.inputs, TRANSFORM)
    clear_peaks(job, tiles)
    for first in range(0, job.k, job.k_block):
        k = min(job.k_block, job.k - first)
        _transform_block(job, outputs, Span(first, k), job.panel_largest + (group * job.panels.number + panel) * job.k)
        steps = product_steps(tiles.count, k)
        taps = job.height.kernel * job.width.kernel
        lines = list_weight_lines(job, job.untransformed, outputs, Span((first + k) * taps, job.k_block * taps))
        prefetches = schedule_prefetches(job, lines, points * steps)
        for point in range(points):
            left = Indexed(job.inputs + point * job.input_step, job.starts, tiles.count, job.offsets + first, k)
            weights = Matrix(job.weights + point * job.weight_step, width)
            sums = Matrix(job.sums + point * job.sum_step, width)
            job.peak_step[0] = job.peak_steps[point]
            multiply(job, left, weights, outputs.count, sums, first, nowhere(job), later(prefetches, point * steps))
    collect(job, tiles, group, panel, job.sums)
    record_peaks(job, tiles, group, panel)
