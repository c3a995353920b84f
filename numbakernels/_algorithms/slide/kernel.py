"""A window along the width. Every other axis of the image is a batch or a channel."""

from ..._codegen.jit import kernel
from ..._codegen.types import Constant, Pointer, Vector
from ..._codegen.vectors import lanes, load, splat, store, zero
from ..._microkernels.gather import gather_pixels
from ..._microkernels.scatter import scatter_pixels
from ..._microkernels.stencil import MEAN, fold
from ..._microkernels.summation import FLOAT64_BLOCK, rounded_away
from ..._microkernels.window import Strip, Window, box_under, locate_chunk


class Slide(Window):
    reduction: Constant
    chunk: int
    cells: Pointer
    results: Pointer


@kernel
def _extended(job: Slide, running: Vector, carry: Vector, value: Vector, step: int) -> tuple[Vector, Vector]:
    if job.reduction == MEAN and step % FLOAT64_BLOCK == 0:
        running, carry = rounded_away(carry, running), carry + running
    return fold(job, running, value), carry


@kernel
def _whole(job: Slide, running: Vector, carry: Vector) -> Vector:
    return running + carry if job.reduction == MEAN else running


@kernel
def _slide_lane(job: Slide, cells: Pointer, results: Pointer, count: int) -> None:
    """Van Herk's method: a window is a suffix of one block of its size and a prefix of the next.

    That takes three steps a cell for any size, and no subtraction, so NaN stays in its own windows.
    """
    size, pitch = job.width.kernel, job.chunk
    divisor = splat(job, size)
    for block in range(0, count, size):
        source, target = cells + block * pitch, results + block * pitch
        suffix, carry = load(source + (size - 1) * pitch), zero(job)
        for i in range(size - 1, 0, -1):
            store(target + i * pitch, _whole(job, suffix, carry))
            suffix, carry = _extended(job, suffix, carry, load(source + (i - 1) * pitch), i)
        store(target, (suffix + carry) / divisor if job.reduction == MEAN else suffix)
        prefix, carry = load(source + size * pitch), zero(job)
        for i in range(1, min(size, count - block)):
            window = fold(job, load(target + i * pitch), _whole(job, prefix, carry))
            store(target + i * pitch, window / divisor if job.reduction == MEAN else window)
            prefix, carry = _extended(job, prefix, carry, load(source + (size + i) * pitch), i)


def slide(job: Slide, item: int, previous: int) -> None:
    """An item is one chunk of channels of one band."""
    band, channels = locate_chunk(job, item, job.chunk)
    gather_pixels(job, box_under(job, band, 0), 1, 1, channels, Strip(job.cells, 0, job.chunk))
    for lane in range(0, channels.count, lanes(job)):
        _slide_lane(job, job.cells + lane, job.results + lane, band.columns)
    scatter_pixels(job, band, channels, Strip(job.results, 0, job.chunk))
