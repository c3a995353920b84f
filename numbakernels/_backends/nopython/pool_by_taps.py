"""A vectorised pool that needs no planning. For each tap it copies the input under a band, and folds that into `y`."""

from ..._algorithms.pool.regions import Pool, cells_of, divisor_of
from ..._codegen.jit import kernel
from ..._codegen.types import Constant, Pointer
from ..._codegen.vectors import lanes, load, store
from ..._microkernels.gather import gather_pixels, gather_planes
from ..._microkernels.stencil import fold
from ..._microkernels.window import Box, Strip, locate_chunk, offset_of
from ..._operations.geometry import cell
from ..._operations.reductions import MEAN


class TapPool(Pool):
    reduction: Constant


@kernel
def _divide(job: TapPool, band: Box, channels: int, y: Pointer) -> None:
    planes = cells_of(job, job.depth, 0)
    for i in range(band.rows):
        rows = cells_of(job, job.height, band.top + i)
        for j in range(band.columns):
            divisor = divisor_of(job, planes, rows, cells_of(job, job.width, band.left + j))
            for channel in range(channels):
                y[(i * band.columns + j) * channels + channel] /= divisor


@kernel
def pool_by_taps(job: TapPool, item: int, previous: int) -> None:
    """An item is a contiguous part of the result: a band of one plane, or a band of pixels with all their channels."""
    band, channels = locate_chunk(job, item, job.chunk)
    y, count = job.y + offset_of(job.result, band, channels.first), band.rows * band.columns * channels.count
    strip = Strip(job.partial, band.columns * channels.count, channels.count)
    for tap in range(job.height.kernel * job.width.kernel):
        top = cell(job.height, band.top, tap // job.width.kernel)
        left = cell(job.width, band.left, tap % job.width.kernel)
        box = Box(band.image, 0, top, left, band.rows, band.columns)
        if job.planar:
            gather_planes(job, box, job.height.stride, job.width.stride, channels, strip)
        else:
            gather_pixels(job, box, job.height.stride, job.width.stride, channels, strip)
        for i in range(0, count, lanes(job)):
            value = load(job.partial + i, count - i)
            store(y + i, fold(job, load(y + i, count - i), value) if tap else value, count - i)
    if job.reduction == MEAN:
        _divide(job, band, channels.count, y)
