"""A window along the width. Every other axis of the image is a batch or a channel."""

from ..._codegen.jit import kernel
from ..._codegen.types import Constant, Pointer
from ..._codegen.vectors import lanes, load, splat, store
from ..._microkernels.gather import gather_pixels
from ..._microkernels.scatter import scatter_pixels
from ..._microkernels.stencil import MEAN, fold
from ..._microkernels.window import Strip, Window, box_under, locate_chunk


class Slide(Window):
    reduction: Constant
    chunk: int
    cells: Pointer
    results: Pointer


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


def slide(job: Slide, item: int, previous: int) -> None:
    """An item is one chunk of channels of one band."""
    band, channels = locate_chunk(job, item, job.chunk)
    gather_pixels(job, box_under(job, band, 0), 1, 1, channels, Strip(job.cells, 0, job.chunk))
    for lane in range(0, channels.count, lanes(job)):
        _slide_lane(job, job.cells + lane, job.results + lane, band.columns)
    scatter_pixels(job, band, channels, Strip(job.results, 0, job.chunk))
