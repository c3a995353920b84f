"""Winograd's convolution is `y = A^T [(G w) * (B^T x)]`, so the gradient is `G^T [(A dy) * (B^T x)]`.

The sum over the tiles is taken inside the brackets, as a matrix product for each point.
"""

from ..._codegen.jit import kernel
from ..._codegen.types import Leaf, Pointer
from ..._microkernels.matrix import multiply, nowhere, panel_channels
from ..._microkernels.shapes import Grid, Indexed, Matrix, PrefetchList
from ..._operations.geometry import Span, ceil_div, piece_of
from ..._runtime.watch import is_interrupted
from ..winograd.spreading import Spreading, spread
from ..winograd.transforms import transform_sums
from .parts import share_of
from .product import GradientProduct, Share, carry_sums, input_channels, locate_share, write_weights

STAGED_ROWS = 16  # that are transformed back before they are written


class Points(GradientProduct):
    """A band is a tile, and a row is an input channel in one plane of the kernel.

    `sums` is `[panel, point, row, O]`.
    """

    inputs: Spreading  # into `left`, where the planes follow each other
    gradients: Spreading  # into `weights`, for one panel
    points: int
    plane_step: int
    sum_step: int  # between points
    staged: Pointer
    transform_sums: Leaf


@kernel
def _write_panel(job: Points, share: Share, outputs: Span, rows: int, sums: Pointer) -> int:
    """Returns 1 if a weight is not finite."""
    width, taps, smeared = job.panels.width, job.height.kernel * job.width.kernel, 0
    for index in range(ceil_div(rows, STAGED_ROWS)):
        first, count = piece_of(rows, index, STAGED_ROWS)
        for i in range(count):
            points = Grid(sums + (first + i) * width, job.inputs.point_columns * job.sum_step, job.sum_step)
            kernels = Grid(job.staged + i * taps * width, job.width.kernel * width, width)
            smeared |= transform_sums(job, points, kernels, outputs.count)
        write_weights(job, share, outputs, first * taps, count * taps, job.staged)
    return smeared


def winograd_gradient(job: Points, item: int, previous: int) -> None:
    share, smeared = locate_share(job, item), 0
    rows, blocks = share.channels.count * job.depth.kernel, ceil_div(share.bands.count, job.order.block)
    for block in range(blocks):
        if is_interrupted(job.watch):
            return
        tiles = share_of(share.bands, block, blocks)
        for plane in range(job.depth.kernel):
            spread(job, job.inputs, tiles, plane, input_channels(job, share), job.left + plane * job.plane_step)
        for panel in range(share.panels.count):
            outputs = panel_channels(job.panels, share.group, share.panels.first + panel)
            spread(job.gradient, job.gradients, tiles, 0, outputs, job.weights)
            first = (panel if blocks > 1 else 0) * job.points * job.sum_step  # a lone block's are written at once
            for point in range(job.points):
                left = Indexed(job.left + point * job.inputs.step, job.starts, rows, job.offsets, tiles.count)
                right, place = (
                    Matrix(job.weights + point * job.gradients.step, job.panels.width),
                    first + point * job.sum_step,
                )
                sums = Matrix(job.sums + place, job.panels.width)
                multiply(job, left, right, outputs.count, sums, block, nowhere(job), PrefetchList(0, 0))
                carry_sums(job, place, rows, outputs.count, block + 1, blocks)
            if block == blocks - 1:
                smeared |= _write_panel(job, share, outputs, rows, job.sums + first)
    job.smeared[item] = smeared
