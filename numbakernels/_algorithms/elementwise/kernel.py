"""The input takes the place of a strip of sums."""

from ..._codegen.types import Pointer
from ..._microkernels.conversion import Block, convert
from ..._microkernels.scatter import scatter_planes
from ..._microkernels.shapes import Matrix
from ..._microkernels.window import Strip, Window, band_at, offset_of
from ..._operations.geometry import Span


class Bands(Window):
    strip: Pointer  # if the input needs converting


def elementwise(job: Bands, item: int, previous: int) -> None:
    band = band_at(job, item)
    offset = offset_of(job.source, band, 0)
    strip = Strip(job.x + offset, job.source.row, 0)
    if job.reader.converter:
        block = Block(band.image, offset, band.rows, band.columns, job.source.row, job.source.column)
        convert(job, job.x, job.reader, block, Matrix(job.strip, band.columns))
        strip = Strip(job.strip, band.columns, 0)
    scatter_planes(job, band, Span(0, 1), strip)
