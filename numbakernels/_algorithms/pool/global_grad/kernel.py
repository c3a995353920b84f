"""Fills whole planes. They are often tiny, and transposing them from vectors of channels costs several times more."""

from ...._codegen.job import Job
from ...._codegen.types import Pointer
from ...._codegen.vectors import lanes, splat, store
from ...._operations.geometry import piece_of


class Planes(Job):
    """Both arrays are dense, and `x` has one number for each plane of `y`."""

    x: Pointer
    y: Pointer
    planes: int
    cells: int  # in a plane
    divisor: int
    item_planes: int


def fill_planes(job: Planes, item: int, previous: int) -> None:
    first, count = piece_of(job.planes, item, job.item_planes)
    for plane in range(first, first + count):
        share, cells = splat(job, job.x[plane]) / splat(job, job.divisor), job.y + plane * job.cells
        for i in range(0, job.cells, lanes(job)):
            store(cells + i, share, job.cells - i)
