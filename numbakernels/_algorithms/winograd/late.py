"""Transforms the weights late: a block of K at a time, in the cache, just before its products.

Transformed weights are up to seven times as large as the caller's. A plain call with few tiles would spend most of its
time on writing them to memory and reading them back. The kernel has one plane, so K counts channels.
"""

from ..._codegen.jit import kernel
from ..._codegen.types import Leaf
from ..._codegen.vectors import address_of, line_elements
from ..._microkernels.matrix import later, multiply, nowhere, panel_channels, product_steps, schedule_prefetches
from ..._microkernels.prefetch import MAX_PREFETCHES
from ..._microkernels.shapes import Grid, Indexed, Matrix
from ..._operations.geometry import Span
from ..panels.kernel import Weights, pack_rows
from .kernel import Winograd, block_at, collect, spread_inputs
from .transforms import transform_weights


class Late(Winograd):
    """`weights` is scratch for one block of K: `[point, K, width]`."""

    untransformed: Weights
    weight_step: int  # between points
    transform_weights: Leaf


@kernel
def _transform_block(job: Late, outputs: Span, inputs: Span) -> None:
    """It borrows the plain sum's panel."""
    width, taps = job.panels.width, job.height.kernel * job.width.kernel
    for first in range(0, inputs.count, job.plain_chunk):
        count = min(job.plain_chunk, inputs.count - first)
        rows = Span((inputs.first + first) * taps, count * taps)
        pack_rows(job, job.untransformed, outputs, rows, Matrix(job.plain_panel, width))
        for i in range(count):
            source = Grid(job.plain_panel + i * taps * width, job.width.kernel * width, width)
            points = Grid(job.weights + (first + i) * width, job.point_columns * job.weight_step, job.weight_step)
            transform_weights(job, source, points, width)


@kernel
def _list_weight_lines(job: Late, outputs: Span, first_input: int) -> int:
    """Of a block of K."""
    count, taps = 0, job.height.kernel * job.width.kernel
    length = 0 if job.untransformed.converter else min(job.k_block, job.k - first_input) * taps
    for output in range(outputs.first, outputs.first + outputs.count):
        row = job.untransformed.data + (output * job.untransformed.k + first_input * taps)
        for i in range(0, min(length, (MAX_PREFETCHES - count) * line_elements(job)), line_elements(job)):
            job.prefetches[count] = address_of(row + i)
            count += 1
    return count


def winograd_late(job: Late, item: int, previous: int) -> None:
    """An item is one panel of one group of one block."""
    unit, panel = divmod(item, job.panels.number)
    block, group = divmod(unit, job.panels.groups)
    tiles, outputs = block_at(job, block), panel_channels(job.panels, group, panel)
    points, width = job.point_rows * job.point_columns, job.panels.width
    if previous // job.panels.number != unit:
        spread_inputs(job, tiles, group, Span(0, job.k), job.inputs)
    for first in range(0, job.k, job.k_block):
        k = min(job.k_block, job.k - first)
        _transform_block(job, outputs, Span(first, k))
        steps = product_steps(tiles.count, k)
        prefetches = schedule_prefetches(job, _list_weight_lines(job, outputs, first + k), points * steps)
        for point in range(points):
            left = Indexed(job.inputs + point * job.input_step, job.starts, tiles.count, job.offsets + first, k)
            weights = Matrix(job.weights + point * job.weight_step, width)
            sums = Matrix(job.sums + point * job.sum_step, width)
            multiply(job, left, weights, outputs.count, sums, first, nowhere(job), later(prefetches, point * steps))
    collect(job, tiles, outputs, job.sums)
