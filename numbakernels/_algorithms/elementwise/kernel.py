"""The input takes the place of a strip of sums."""

from ..._microkernels.scatter import scatter_planes
from ..._microkernels.window import Strip, Window, band_at, offset_of
from ..._operations.geometry import Span


def elementwise(job: Window, item: int, previous: int) -> None:
    band = band_at(job, item)
    scatter_planes(job, band, Span(0, 1), Strip(job.x + offset_of(job.source, band, 0), job.source.row, 0))
