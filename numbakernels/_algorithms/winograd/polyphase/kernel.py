"""Copies the input of a dilated layer into a mosaic, and the result back out of one.

Along a dilated axis, the cells that are equal modulo the dilation form a phase, and a window lies within one phase. The
mosaic has the phases side by side, each with its padding and with channels last, so a dense kernel can run over it.
"""

from typing import NamedTuple

from ...._codegen.jit import kernel
from ...._codegen.types import Pointer
from ...._codegen.vectors import lanes, move
from ...._microkernels.gather import gather_pixels
from ...._microkernels.scatter import scatter_pixels
from ...._microkernels.window import Box, Strip, Window, box_under, locate_chunk
from ...._operations.geometry import Span


class Phases(NamedTuple):
    """The places of one axis's phases in the mosaic."""

    number: int
    length: int  # from one's start to the next one's
    longer: int  # so many at the start have one cell more
    stride: int  # of the mosaic


class Mosaic(Window):
    """Its axes are those of the padded input, or of the result."""

    mosaic: Pointer
    image_stride: int
    planes: Phases
    rows: Phases
    columns: Phases
    chunk: int  # channels in an item
    strip: Pointer


@kernel
def _place(phases: Phases, position: int) -> int:
    index, phase = divmod(position, phases.number)
    return (phase * phases.length + min(phase, phases.longer) + index) * phases.stride


@kernel
def _exchange(job: Mosaic, band: Box, channels: Span, fills_mosaic: bool) -> None:
    plane = job.mosaic + (band.image * job.image_stride + _place(job.planes, band.plane) + channels.first)
    for row in range(band.rows):
        line = plane + _place(job.rows, band.top + row)
        for column in range(band.columns):
            source = line + _place(job.columns, band.left + column)
            target = job.strip + (row * band.columns + column) * job.chunk
            if fills_mosaic:
                source, target = target, source
            for i in range(0, channels.count, lanes(job)):
                move(target + i, source + i, channels.count - i)


def to_mosaic(job: Mosaic, item: int, previous: int) -> None:
    band, channels = locate_chunk(job, item, job.chunk)
    gather_pixels(job, box_under(job, band, 0), 1, 1, channels, Strip(job.strip, band.columns * job.chunk, job.chunk))
    _exchange(job, band, channels, True)


def from_mosaic(job: Mosaic, item: int, previous: int) -> None:
    band, channels = locate_chunk(job, item, job.chunk)
    _exchange(job, band, channels, False)
    scatter_pixels(job, band, channels, Strip(job.strip, band.columns * job.chunk, job.chunk))
