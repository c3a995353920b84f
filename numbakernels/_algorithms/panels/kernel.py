"""Packs weights into the panels that the matrix product reads.

A panel holds some output channels side by side, padded with zeros, and its K runs in the order of OIHW.
"""

from ..._codegen.jit import kernel
from ..._codegen.job import Job
from ..._codegen.types import Pointer
from ..._microkernels.matrix import Panels, panel_channels
from ..._microkernels.runs import fill_run, transpose
from ..._microkernels.shapes import Matrix
from ..._operations.geometry import Span, ceil_div


class Packing(Job):
    x: Pointer  # OIHW
    y: Pointer
    panels: Panels
    k: int
    k_block: int


@kernel
def pack_rows(job: Job, source: Matrix, channels: int, k: int, panel: Matrix) -> None:
    if channels < panel.stride:
        fill_run(panel.data, 0, k * panel.stride)
    transpose(job, source, channels, k, panel)


@kernel
def locate_block(job: Packing, item: int) -> tuple[int, Span, Span]:
    """An item is one block of K of one panel: the panel's number in all the groups, its channels, and the block."""
    index, block = divmod(item, ceil_div(job.k, job.k_block))
    channels, first = (
        panel_channels(job.panels, index // job.panels.number, index % job.panels.number),
        block * job.k_block,
    )
    return index, channels, Span(first, min(job.k_block, job.k - first))


def pack_panels(job: Packing, item: int, previous: int) -> None:
    index, channels, block = locate_block(job, item)
    source, width = Matrix(job.x + (channels.first * job.k + block.first), job.k), job.panels.width
    pack_rows(job, source, channels.count, block.count, Matrix(job.y + (index * job.k + block.first) * width, width))
