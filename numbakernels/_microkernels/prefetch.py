"""Lists the cache lines that a task will want next, for its matrix product to prefetch.

The product leaves the memory system idle, and a gather or scatter waits on little else.
"""

from .._codegen.jit import kernel, routine
from .._codegen.types import Pointer, Table
from .._codegen.vectors import address_of, line_elements
from .._operations.geometry import Span, Strides, steps_within
from .window import Box, Window, offset_of

MAX_PREFETCHES = 4096
MAX_K_BLOCK = 512
PREFETCH_LIST_SIZE = MAX_PREFETCHES + MAX_K_BLOCK  # the product reads on to the end of a block of K


@kernel
def list_run_lines(job: Window, table: Table, count: int, start: Pointer, length: int) -> int:
    """Appends the lines of `length` adjacent elements to the `count` addresses in `table`. Returns the new count."""
    for i in range(0, min(length, (MAX_PREFETCHES - count) * line_elements(job)), line_elements(job)):
        table[count] = address_of(start + i)
        count += 1
    return count


@kernel
def _list_lines(
    job: Window, table: Table, count: int, array: Pointer, strides: Strides, box: Box, channels: Span
) -> int:
    if count >= MAX_PREFETCHES:
        return count
    runs, step, length = channels.count, strides.channel, box.columns
    if not job.planar:
        runs, step, length = box.columns, strides.column, channels.count
        if length == step:
            runs, length = 1, runs * length
    for run in range(runs):
        for row in range(box.rows):
            start = array + (offset_of(strides, box, channels.first) + run * step + row * strides.row)
            count = list_run_lines(job, table, count, start, length)
    return count


@routine
def list_input_lines(job: Window, table: Table, count: int, box: Box, channels: Span) -> int:
    """Appends to the `count` addresses in `table`, and returns the new count."""
    if job.reader.converter:
        return count
    top, rows = steps_within(box.top, 1, box.rows, job.height.size)
    left, columns = steps_within(box.left, 1, box.columns, job.width.size)
    inside = Box(box.image, max(box.plane, 0), box.top + top, box.left + left, rows, columns)
    return _list_lines(job, table, count, job.x, job.source, inside, channels)


@routine
def list_result_lines(job: Window, table: Table, count: int, box: Box, channels: Span) -> int:
    if job.writer.converter:
        return count
    return _list_lines(job, table, count, job.y, job.result, box, channels)
