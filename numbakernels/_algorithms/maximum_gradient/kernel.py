"""Adds each value to the cell that its index names. Neighbours may name the same one, so there are no vectors."""

from ..._codegen.jit import kernel
from ..._codegen.job import Job
from ..._codegen.types import Pointer, Table
from ..._microkernels.runs import fill_run
from ..._operations.geometry import Span, ceil_div, piece_of
from ..._runtime.watch import is_interrupted

_WINDOWS_PER_LOOK = 4096  # at the watch


class Routing(Job):
    """The arrays are dense `[image, pixel, channel]`. Planes count as images of one channel."""

    x: Pointer
    indices: Table
    y: Pointer
    strays: Table  # for each item, how many of its indices lie outside the plane
    watch: Table
    images: int
    windows: int
    cells: int
    channels: int
    item_images: int
    chunk: int  # channels in an item


@kernel
def _route(job: Routing, place: int, cells: Pointer) -> int:
    index = job.indices[place]
    if 0 <= index < job.cells:
        cells[index * job.channels] += job.x[place]
        return 0
    return 0 if index == -1 else 1


@kernel
def _route_windows(job: Routing, windows: Span, channels: Span, image: Pointer) -> int:
    strays = 0
    if job.channels == 1:
        for window in range(windows.first, windows.first + windows.count):
            strays += _route(job, window, image)
        return strays
    for window in range(windows.first, windows.first + windows.count):
        for channel in range(channels.first, channels.first + channels.count):
            strays += _route(job, window * job.channels + channel, image + channel)
    return strays


@kernel
def _clear(job: Routing, image: Pointer, channels: Span) -> None:
    runs = 1 if channels.count == job.channels else job.cells
    for run in range(runs):
        fill_run(image + (run * job.channels + channels.first), 0, channels.count * (job.cells // runs))


def route_maxima(job: Routing, item: int, previous: int) -> None:
    """An item owns a chunk of channels of some images, so no two threads add to a cell."""
    batch, chunk = divmod(item, ceil_div(job.channels, job.chunk))
    images, channels, strays = piece_of(job.images, batch, job.item_images), piece_of(job.channels, chunk, job.chunk), 0
    for number in range(images.first, images.first + images.count):
        image = job.y + number * job.cells * job.channels
        _clear(job, image, channels)
        for first in range(0, job.windows, _WINDOWS_PER_LOOK):
            if first and is_interrupted(job.watch):
                return
            windows = Span(number * job.windows + first, min(_WINDOWS_PER_LOOK, job.windows - first))
            strays += _route_windows(job, windows, channels, image)
    job.strays[item] = strays
