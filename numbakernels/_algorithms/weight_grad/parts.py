"""Fixes the order of a weight gradient's sum over the pixels. It depends on the shapes alone, not on the threads.

The bands of all images are split into *parts*, and each part into *blocks*, which are summed in registers. An item sums
one part for some of the weights, block after block. A last task adds up the parts.
"""

from typing import NamedTuple

from ..._codegen.jit import kernel
from ..._codegen.job import Job
from ..._codegen.types import Pointer
from ..._microkernels.matrix import BLOCKS_PER_CARRY
from ..._microkernels.runs import add_run, copy_run
from ..._microkernels.shapes import Matrix
from ..._microkernels.summation import bank, withdraw
from ..._operations.geometry import Span, piece_of

RUN = 2048  # weights that one item adds up


class Order(NamedTuple):
    parts: int
    bands: int
    block: int  # the most bands in one


class Parts(Job):
    parts: Pointer  # `[part, weight]`
    number: int
    y: Pointer
    size: int


@kernel
def share_of(whole: Span, index: int, shares: int) -> Span:
    first = index * whole.count // shares
    return Span(whole.first + first, (index + 1) * whole.count // shares - first)


@kernel
def carry(carries: Pointer, sums: Matrix, rows: int, columns: int, done: int, blocks: int) -> None:
    """Called after each block, it makes the sum a compensated one, so that its error does not grow with the blocks."""
    if done % BLOCKS_PER_CARRY == 0:
        bank(carries, sums, rows, columns, done == BLOCKS_PER_CARRY)
    if done == blocks >= BLOCKS_PER_CARRY:
        withdraw(carries, sums, rows, columns)


def add_parts(job: Parts, item: int, previous: int) -> None:
    first, count = piece_of(job.size, item, RUN)
    copy_run(job.y + first, job.parts + first, 1, count)
    for part in range(1, job.number):
        add_run(job.y + first, job.parts + (part * job.size + first), count)
