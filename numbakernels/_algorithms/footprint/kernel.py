"""An item gathers a padded box of the input. In that strip, each cell of the window is one offset.

The job's window covers the last two axes. Its images are single elements apart, so that a box's
`image` is simply the offset of its plane within the axes before those.
"""

from typing import NamedTuple

from ..._codegen.jit import kernel
from ..._codegen.types import Constant, Pointer, Table, Vector
from ..._codegen.vectors import lanes, load, splat, store
from ..._microkernels.gather import gather_planes
from ..._microkernels.scatter import scatter_planes
from ..._microkernels.stencil import MEAN, fold
from ..._microkernels.window import Box, Strip, Window, band_at, box_under
from ..._operations.geometry import Span, ceil_div, extent, source_index
from ..._runtime.watch import is_interrupted

_RUN_ELEMENTS = 2048


class OuterAxis(NamedTuple):
    size: int
    out: int
    kernel: int
    before: int
    box: int  # outputs in an item
    source_stride: int
    result_stride: int


_AXIS_SLOTS = len(OuterAxis._fields)


class Cells(Window):
    reduction: Constant
    outer_axes: Table  # the last first
    outer_count: int
    planes: int  # in the strip
    strip: Pointer
    results: Pointer  # laid out as the strip is
    cells: int
    offsets: Table
    reach: int  # from a window's first cell to its last
    weights: Pointer
    partner_sign: int


@kernel
def _outer_axis(job: Cells, number: int) -> OuterAxis:
    slots = job.outer_axes + number * _AXIS_SLOTS
    return OuterAxis(slots[0], slots[1], slots[2], slots[3], slots[4], slots[5], slots[6])


@kernel
def _locate_plane(job: Cells, box: int, plane: int) -> tuple[int, bool, int, bool]:
    """A plane of the strip: its offset in the input, whether it has one there, and the same in the result."""
    source, in_source, result, in_result = 0, True, 0, True
    for number in range(job.outer_count):
        axis = _outer_axis(job, number)
        box, index = divmod(box, ceil_div(axis.out, axis.box))
        plane, within = divmod(plane, axis.box + axis.kernel - 1)
        output = index * axis.box + within
        position = source_index(output - axis.before, axis.size, job.mode)
        source, in_source = source + position * axis.source_stride, in_source and position >= 0
        result, in_result = result + output * axis.result_stride, in_result and within < axis.box and output < axis.out
    return source, in_source, result, in_result


@kernel
def _term(job: Cells, windows: Pointer, cell: int) -> Vector:
    """Sums round each product on its own, as SciPy does, so that truncation to integers agrees."""
    value = load(windows + job.offsets[cell])
    if job.reduction != MEAN:
        return value
    if job.partner_sign != 0 and cell > 0:
        value = value + load(windows + (job.reach - job.offsets[cell])) * splat(job, job.partner_sign)
    return value * splat(job, job.weights[cell])


@kernel
def _reduce_strip(job: Cells, size: int) -> None:
    """A run of the results stays in the nearest cache while the cells pass over it.

    Sums are in float64 and in SciPy's order, so they are not taken in blocks.
    """
    for first in range(0, size, _RUN_ELEMENTS):
        for cell in range(job.cells):
            if cell % 64 == 63 and is_interrupted(job.watch):
                return
            for i in range(first, min(size, first + _RUN_ELEMENTS), lanes(job)):
                term = _term(job, job.strip + i, cell)
                store(job.results + i, fold(job, load(job.results + i), term) if cell else term)


def reduce_cells(job: Cells, item: int, previous: int) -> None:
    band = band_at(job, item)
    row, channel = extent(job.width, job.band_columns), Span(0, 1)
    area, under = extent(job.height, job.band_rows) * row, box_under(job, band, 0)
    for plane in range(job.planes):
        source, in_source, _, _ = _locate_plane(job, band.image, plane)
        box = Box(source, 0 if in_source else -1, under.top, under.left, under.rows, under.columns)
        gather_planes(job, box, 1, 1, channel, Strip(job.strip + plane * area, row, 0))
    _reduce_strip(job, job.planes * area - job.reach)
    for plane in range(job.planes):
        _, _, result, in_result = _locate_plane(job, band.image, plane)
        if in_result:
            box = Box(result, 0, band.top, band.left, band.rows, band.columns)
            scatter_planes(job, box, channel, Strip(job.results + plane * area, row, 0))
