"""Values move as unsigned words. Of two with the same index, the later one stays."""

from ..._codegen.types import Table
from ..._microkernels.window import Box, Window, offset_of
from ..._operations.geometry import Strides, ceil_div


class Unpool(Window):
    indices: Table
    index_strides: Strides
    chunk: int


def unpool(job: Unpool, item: int, previous: int) -> None:
    """An item is one chunk of channels of one image, so no two threads write to a cell."""
    image, chunk = divmod(item, ceil_div(job.channels, job.chunk))
    for line in range(job.depth.size * job.height.size):
        for column in range(job.width.size):
            place = Box(image, line // job.height.size, line % job.height.size, column, 1, 1)
            for channel in range(chunk * job.chunk, min(job.channels, (chunk + 1) * job.chunk)):
                index = job.indices[offset_of(job.index_strides, place, channel)]
                if index >= 0:
                    rest, left = divmod(index, job.width.out)
                    target = Box(image, rest // job.height.out, rest % job.height.out, left, 1, 1)
                    job.y[offset_of(job.result, target, channel)] = job.x[offset_of(job.source, place, channel)]
