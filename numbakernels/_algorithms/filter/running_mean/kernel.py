"""Computes box means by a running sum down the rows of the strip, with one column in each lane.

An item is all the tiles down those columns. The window starts one cell early, at the cell that leaves the sum.
"""

from ...._codegen.jit import kernel
from ...._codegen.types import Pointer
from ...._codegen.vectors import lanes, load, splat, store, zero
from ...._microkernels.tiles import COLUMNS, ROWS, Tiles, gather_tile, scatter_tile, tile_axis
from ...._operations.geometry import ceil_div
from ...._runtime.watch import is_interrupted


class Running(Tiles):
    size: int  # of the box
    sums: Pointer  # a vector for every column of vectors in the strip, from one tile to the next
    means: Pointer


@kernel
def _run_down(job: Running, start: int, columns: int, carried: Pointer, is_first: bool) -> None:
    rows, cells, means = tile_axis(job, ROWS), job.strip + start, job.means + start
    total, size = zero(job) if is_first else load(carried), splat(job, job.size)
    for i in range(rows.side):
        if is_first and i == 0:
            for j in range(1, job.size + 1):
                total = total + load(cells + j * rows.step, columns)
        else:
            total = total + (load(cells + (i + job.size) * rows.step, columns) - load(cells + i * rows.step, columns))
        store(means + i * rows.step, total / size, columns)
    store(carried, total)


def running_means(job: Running, item: int, previous: int) -> None:
    rows, width = tile_axis(job, ROWS), tile_axis(job, COLUMNS).side
    outer, across = divmod(item, rows.items)
    tiles = ceil_div(rows.out, rows.side)
    for number in range(tiles):
        if is_interrupted(job.watch):
            return
        tile, carried = (outer * tiles + number) * rows.items + across, job.sums
        gather_tile(job, tile)
        for plane in range(job.planes):
            for j in range(0, width, lanes(job)):
                _run_down(job, plane * rows.extent * rows.step + j, width - j, carried, number == 0)
                carried = carried + lanes(job)
        scatter_tile(job, tile, job.means)
