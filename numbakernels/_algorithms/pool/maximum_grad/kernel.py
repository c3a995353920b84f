"""The gradient of max pooling: adds each value to the cell that its index names. Indices may repeat, so it is scalar.

Under a huge window thousands of values meet in one cell, and a plain sum of those would leave the error bound. A
compensated sum takes four times as long, so only a plane that a sample of its indices shows to be crowded gets one.
"""

from ...._codegen.jit import kernel
from ...._codegen.job import Job
from ...._codegen.types import Pointer, Table
from ...._codegen.vectors import is_within
from ...._microkernels.runs import fill_run
from ...._microkernels.summation import add_compensated
from ...._operations.geometry import Span, ceil_div, piece_of
from ...._runtime.watch import is_interrupted

_WINDOWS_PER_LOOK = 4096  # at the watch
_WINDOWS_PER_SAMPLE = 256
_MOST_SAMPLES = 3  # in one cell, which then has some 800 values. A plain sum of thrice as many is still in bounds.


class Routing(Job):
    """The arrays are dense `[image, pixel, channel]`. Planes count as images of one channel."""

    x: Pointer
    indices: Table
    y: Pointer
    carries: Pointer  # scratch, for each cell of a plane
    crowded: Table  # scratch, for each channel of a chunk
    strays: Table  # for each item, how many of its indices lie outside the plane
    watch: Table
    images: int
    windows: int
    cells: int
    channels: int
    item_images: int
    chunk: int  # channels in an item


@kernel
def _route(job: Routing, first: int, count: int, cells: Pointer, step: int) -> int:
    """Adds `count` adjacent values, whose planes lie `step` apart. Returns how many indices are out of range."""
    indices, x, pitch, size, strays = job.indices + first, job.x + first, job.channels, job.cells, 0
    for i in range(count):
        if is_within(indices[i], size):
            cells[indices[i] * pitch + i * step] += x[i]
        elif indices[i] != -1:
            strays += 1
    return strays


@kernel
def _route_windows(job: Routing, windows: Span, channels: Span, image: Pointer) -> int:
    if job.channels == 1:
        return _route(job, windows.first, windows.count, image, 0)
    strays = 0
    for window in range(windows.first, windows.first + windows.count):
        strays += _route(job, window * job.channels + channels.first, channels.count, image + channels.first, 1)
    return strays


@kernel
def _clear(job: Routing, image: Pointer, channels: Span) -> None:
    runs = 1 if channels.count == job.channels else job.cells
    for run in range(runs):
        fill_run(image + (run * job.channels + channels.first), 0, channels.count * (job.cells // runs))


@kernel
def _sampled_index(job: Routing, indices: Table, sample: int) -> int:
    """One index from a run of windows. Its place is hashed, so that no width or dilation hides a cell from it."""
    place = (sample * 2654435761 >> 24) % _WINDOWS_PER_SAMPLE  # Fibonacci hashing
    return min(max(indices[(sample * _WINDOWS_PER_SAMPLE + place) * job.channels], 0), job.cells - 1)


@kernel
def _is_crowded(job: Routing, indices: Table, counts: Pointer) -> bool:
    """Whether many windows of one plane name the same cell. The counts use that plane of the result as scratch."""
    samples, is_crowded = job.windows // _WINDOWS_PER_SAMPLE, False
    for sample in range(samples):
        counts[_sampled_index(job, indices, sample) * job.channels] = 0
    for sample in range(samples):
        cell = _sampled_index(job, indices, sample) * job.channels
        counts[cell] += 1
        is_crowded |= counts[cell] > _MOST_SAMPLES
    return is_crowded


@kernel
def _route_compensated(job: Routing, first: int, cells: Pointer) -> None:
    """Does one channel of an image again, with compensated sums. Its values start at `first`."""
    for index in range(job.cells):
        cells[index * job.channels] = job.carries[index] = 0
    for window in range(job.windows):
        place = first + window * job.channels
        index = job.indices[place]
        if 0 <= index < job.cells:
            total, carry = add_compensated(cells[index * job.channels], job.carries[index], job.x[place])
            cells[index * job.channels] = total
            job.carries[index] = carry


def route_maxima(job: Routing, item: int, previous: int) -> None:
    """An item owns a chunk of channels of some images, so no two threads add to a cell."""
    batch, chunk = divmod(item, ceil_div(job.channels, job.chunk))
    images, channels, strays = piece_of(job.images, batch, job.item_images), piece_of(job.channels, chunk, job.chunk), 0
    sampled = channels.count if job.windows // _WINDOWS_PER_SAMPLE > _MOST_SAMPLES else 0
    for number in range(images.first, images.first + images.count):
        image = job.y + number * job.cells * job.channels
        start = number * job.windows * job.channels + channels.first
        for c in range(sampled):
            job.crowded[c] = _is_crowded(job, job.indices + (start + c), image + (channels.first + c))
        _clear(job, image, channels)
        for first in range(0, job.windows, _WINDOWS_PER_LOOK):
            if first and is_interrupted(job.watch):
                return
            windows = Span(number * job.windows + first, min(_WINDOWS_PER_LOOK, job.windows - first))
            strays += _route_windows(job, windows, channels, image)
        for c in range(sampled):
            if job.crowded[c] and not is_interrupted(job.watch):
                _route_compensated(job, start + c, image + (channels.first + c))
    job.strays[item] = strays
