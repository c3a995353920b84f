"""Packs weights for a *depth group*, in which an output channel has several lanes, each for another input channel."""

from ...._codegen.job import Job
from ...._codegen.types import Pointer, Table
from ...._operations.geometry import ceil_div


class Interleaving(Job):
    """`y[panel, step, lane]` is `source[steps[step] + lanes[panel, lane]]`, in each group."""

    source: Pointer
    y: Pointer
    group_stride: int
    panels: int  # per group
    k: int
    k_block: int
    width: int
    steps: Table
    lanes: Table


def interleave_panels(job: Interleaving, item: int, previous: int) -> None:
    """An item is one block of K of one panel."""
    index, block = divmod(item, ceil_div(job.k, job.k_block))
    group, panel = divmod(index, job.panels)
    lanes = job.lanes + panel * job.width
    for step in range(block * job.k_block, min(job.k, (block + 1) * job.k_block)):
        source = job.source + (group * job.group_stride + job.steps[step])
        row = job.y + (index * job.k + step) * job.width
        for lane in range(job.width):
            row[lane] = source[lanes[lane]]
