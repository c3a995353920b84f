"""Image filters that the convolution and pooling kernels do not cover."""

from ..._codegen.jit import kernel
from ..._codegen.job import Job
from ..._codegen.types import Constant, Pointer, Table, Vector
from ..._codegen.vectors import lanes, load, splat, store
from ..._microkernels.gather import gather_pixels
from ..._microkernels.scatter import scatter_pixels
from ..._microkernels.stencil import MEAN, fold
from ..._microkernels.window import Strip, Window, box_under, locate_chunk
from ..._operations.geometry import Span

RUN_ELEMENTS = 2048


class Slide(Window):
    """A window along the width. Every other axis of the image is a batch or a channel."""

    reduction: Constant
    chunk: int


@kernel
def _slide_lane(job: Slide, cells: Pointer, results: Pointer, count: int) -> None:
    """Van Herk's method: a window is a suffix of one block of its size and a prefix of the next.

    That takes three steps a cell for any size, and no subtraction, so NaN stays in its own windows.
    """
    size, pitch = job.width.kernel, job.chunk
    divisor = splat(job, size)
    for block in range(0, count, size):
        source, target = cells + block * pitch, results + block * pitch
        suffix = load(source + (size - 1) * pitch)
        for i in range(size - 1, 0, -1):
            store(target + i * pitch, suffix)
            suffix = fold(job, suffix, load(source + (i - 1) * pitch))
        store(target, suffix / divisor if job.reduction == MEAN else suffix)
        prefix = load(source + size * pitch)
        for i in range(1, min(size, count - block)):
            whole = fold(job, load(target + i * pitch), prefix)
            store(target + i * pitch, whole / divisor if job.reduction == MEAN else whole)
            prefix = fold(job, prefix, load(source + (size + i) * pitch))


def slide(job: Slide, item: int, previous: int, scratch: Pointer) -> int:
    """An item is one chunk of channels of one band."""
    band, channels = locate_chunk(job, item, job.chunk)
    cells = scratch + (job.band_columns + job.width.kernel) * job.chunk
    gather_pixels(job, box_under(job, band, 0), 1, 1, channels, Strip(cells, 0, job.chunk))
    for lane in range(0, channels.count, lanes(job)):
        _slide_lane(job, cells + lane, scratch + lane, band.columns)
    scatter_pixels(job, band, channels, Strip(scratch, 0, job.chunk))
    return 0


class Sparse(Job):
    """`y[i]` reduces `x[i + offset]` over the offsets: any footprint in any rank, on a padded, flat image."""

    reduction: Constant
    size: int
    cells: int
    offsets: Table
    partners: Table  # for a sum: a second cell that shares each weight
    partner_sign: int  # 0 if there are none


@kernel
def _term(job: Sparse, run: Span, cell: int, i: int) -> Vector:
    """Sums round each product on its own, as SciPy does, so that truncation to integers agrees."""
    value = load(job.x + (run.first + job.offsets[cell] + i), run.count - i)
    if job.reduction != MEAN:
        return value
    if job.partner_sign != 0 and cell > 0:
        value = value + load(job.x + (run.first + job.partners[cell] + i), run.count - i) * splat(job, job.partner_sign)
    return value * splat(job, job.weights[cell])


def sparse(job: Sparse, item: int, previous: int, scratch: Pointer) -> int:
    """An item is a run of the result, which stays in the nearest cache while the cells pass over it."""
    run = Span(item * RUN_ELEMENTS, min(RUN_ELEMENTS, job.size - item * RUN_ELEMENTS))
    for cell in range(job.cells):
        for i in range(0, run.count, lanes(job)):
            term, target = _term(job, run, cell, i), job.y + (run.first + i)
            store(target, fold(job, load(target, run.count - i), term) if cell else term, run.count - i)
    return 0
