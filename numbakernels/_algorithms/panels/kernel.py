"""Packs weights into the panels that the matrix product reads.

Packed weights are `[group, panel, depth, panel_width]`: a panel holds some output channels side by
side, padded with zeros, and its depth runs in the order of OIHW.
"""

from ..._codegen.jit import kernel
from ..._codegen.types import Pointer
from ..._microkernels.matrix import Product, panel_channels
from ..._microkernels.runs import fill_run, transpose
from ..._microkernels.shapes import Matrix
from ..._operations.geometry import ceil_div


@kernel
def pack_rows(job: Product, source: Matrix, channels: int, depth: int, target: Pointer) -> None:
    if channels < job.panel_width:
        fill_run(job, target, depth * job.panel_width)
    transpose(job, source, channels, depth, Matrix(target, job.panel_width))


def pack_panels(job: Product, item: int, previous: int, scratch: Pointer) -> int:
    """From OIHW weights in `x`. An item is one block of one panel."""
    index, block = divmod(item, ceil_div(job.k, job.k_block))
    channels, first = panel_channels(job, index // job.panels, index % job.panels), block * job.k_block
    source = Matrix(job.x + (channels.first * job.k + first), job.k)
    target = job.y + (index * job.k + first) * job.panel_width
    pack_rows(job, source, channels.count, min(job.k_block, job.k - first), target)
    return 0
