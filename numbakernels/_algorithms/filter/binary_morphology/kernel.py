"""Erodes a padded binary image in place, round after round. A round visits only the blocks near the last changes.

Each cell is a byte of flags, and a block is a cache line of cells. The rounds depend on each other, so they are all one
item. The image is stored as a sequence of *slabs*, which are its slices along some axes. Each slab has its own list of
window offsets, so those axes need no padding.
"""

import numpy as np
from numba import types

from ...._codegen.code import Code, Value
from ...._codegen.cpu import LINE_BYTES
from ...._codegen.jit import kernel
from ...._codegen.job import Job, JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Pointer, Table
from ...._codegen.vectors import as_indices, lanes
from ...._operations.geometry import ceil_div
from ...._runtime.watch import is_interrupted

# A block's first cell alone is ever `_QUEUED`.
VALUE, MAY_CHANGE, _CHANGES, _QUEUED = 1, 2, 4, 8


class Frontier(Job):
    cells: Pointer  # from the image's first
    blocks: int
    slab_blocks: int
    windows: Table  # for each slab: the least value beyond the slabs, how many offsets stay inside, and `area` offsets
    area: int
    readers: Table  # the blocks that read one, counted from it
    reader_count: int
    repeats: int  # 0 goes on until nothing changes
    floods: int  # whether the order of the changes cannot matter, so that a block may run ahead of the others
    first_queue: Table  # room for two lists of blocks, as indices
    second_queue: Table
    watch: Table


@kernel
def block_cells(vector_lanes: int) -> int:
    """The cells in a block. They are whole vectors, and so many that the queues are small beside the image."""
    return ceil_div(LINE_BYTES, vector_lanes) * vector_lanes


@primitive(types.boolean)
def _mark_changes(code: Code, job: JobReader, cells: Value, window: Value) -> Value:
    """Flags the cells of one vector that this round will change, and returns whether there are any."""
    builder, eroded = code.builder, code.variable(code.splat_integer(code.read(window)))
    inside = code.read(window, 1)
    with builder.if_then(code.holds(inside, ">", 0), likely=True), code.loop(inside) as cell:
        code.update(eroded, builder.and_, code.load(code.at(cells, code.read(window, code.plus(cell, 2)))))
    own = builder.and_(code.load(cells), code.constant(VALUE | MAY_CHANGE))
    changes = code.compare(builder.xor(own, builder.load(eroded)), "==", code.constant(VALUE | MAY_CHANGE))
    code.store(cells, builder.select(changes, builder.or_(own, code.constant(_CHANGES)), own))
    return code.any(changes)


@primitive()
def _make_changes(code: Code, cells: Value) -> None:
    builder, own = code.builder, code.load(cells)
    changes = code.compare(builder.and_(own, code.constant(_CHANGES)), "!=", code.vector(None))
    code.store(cells, builder.select(changes, builder.xor(own, code.constant(VALUE | _CHANGES)), own))


@kernel
def _visit(job: Frontier, block: np.int64) -> bool:
    """Returns whether the block changes. A flood makes its changes at once, and goes on until the block has settled."""
    window, size, changes = job.windows + block // job.slab_blocks * (job.area + 2), block_cells(lanes(job)), False
    while True:
        has_marks = False
        for cell in range(block * size, (block + 1) * size, lanes(job)):
            has_marks |= _mark_changes(job, job.cells + cell, window)
        changes |= has_marks
        if not (has_marks and job.floods):
            return changes
        _change_block(job, block)


@kernel
def _change_block(job: Frontier, block: np.int64) -> None:
    size = block_cells(lanes(job))
    for cell in range(block * size, (block + 1) * size, lanes(job)):
        _make_changes(job.cells + cell)


@kernel
def _round(job: Frontier, queue: Pointer, count: int, following: Pointer) -> int:
    """Erodes the blocks in `queue` once. It lists the next round's in `following`, and returns their number."""
    changed, queued, size = 0, 0, block_cells(lanes(job))
    for i in range(count):
        if i % 256 == 255 and is_interrupted(job.watch):
            return 0
        if _visit(job, np.int64(queue[i])):
            queue[changed] = queue[i]
            changed += 1
    for i in range(changed):
        _change_block(job, np.int64(queue[i]))
        for j in range(job.reader_count):
            reader = queue[i] + job.readers[j]
            if 0 <= reader < job.blocks and not job.cells[reader * size] & _QUEUED:
                job.cells[reader * size] |= _QUEUED
                following[queued] = reader
                queued += 1
    return queued


def erode_repeatedly(job: Frontier, item: int, previous: int) -> None:
    queue, following, count, rounds = as_indices(job.first_queue), as_indices(job.second_queue), job.blocks, 0
    for i in range(count):
        queue[i] = i
    while count and (rounds < job.repeats or not job.repeats) and not is_interrupted(job.watch):
        count = _round(job, queue, count, following)
        queue, following, rounds = following, queue, rounds + 1
