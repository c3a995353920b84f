"""The geometry that all tasks share: a window sliding over dense arrays."""

from typing import NamedTuple

from .._runtime.jit import kernel
from .._simd.job import Job
from .._simd.shapes import Span
from .._simd.types import Pointer, Scalar

# What lies beyond the edge: the job's `fill`, or np.pad's reflect, edge, wrap and symmetric.
CONSTANT, REFLECT, REPLICATE, CIRCULAR, SYMMETRIC = range(5)


class Axis(NamedTuple):
    """Output `o` reads the cells `o * stride - before + j * dilation` for `j` below `kernel`."""

    size: int = 1
    out: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0


class Strides(NamedTuple):
    image: int
    channel: int
    plane: int
    row: int
    column: int


class Window(Job):
    planar: int  # whether channels come first, in `x` and `y` alike
    mode: int
    channels: int
    out_channels: int
    depth: Axis
    height: Axis
    width: Axis
    source: Strides
    result: Strides
    fill: Scalar
    low: Scalar
    high: Scalar
    band_rows: int  # an item covers one band of the result
    band_columns: int


class Box(NamedTuple):
    """A rectangle in one plane of one image. In the input it may reach outside."""

    image: int
    plane: int
    top: int
    left: int
    rows: int
    columns: int


class Strip(NamedTuple):
    """A box's copy. `pitch` separates its pixels if channels come last, and otherwise its channels."""

    data: Pointer
    row: int
    pitch: int


@kernel
def ceil_div(a: int, b: int) -> int:
    return (a + b - 1) // b


@kernel
def extent(axis: Axis, outputs: int) -> int:
    """How many cells lie under so many adjacent windows."""
    return (outputs - 1) * axis.stride + (axis.kernel - 1) * axis.dilation + 1


@kernel
def cell(axis: Axis, output: int, tap: int) -> int:
    return output * axis.stride - axis.before + tap * axis.dilation


@kernel
def steps_within(start: int, step: int, count: int, size: int) -> Span:
    """The `j` below `count` for which `start + j * step` lies in `range(size)`."""
    first, stop = 0, count
    if start < 0:
        first = min(count, ceil_div(-start, step))
    if start + (count - 1) * step >= size:
        stop = max(first, min(count, ceil_div(size - start, step)))
    return Span(first, stop - first)


@kernel
def source_index(position: int, size: int, mode: int) -> int:
    """The cell that stands at `position` of a padded axis, or -1 for the fill."""
    if 0 <= position < size:
        return position
    if mode == CONSTANT:
        return -1
    if mode == REPLICATE or size == 1:
        return 0 if position < 0 else size - 1
    if mode == CIRCULAR:
        return position % size
    repeats_edge = 1 if mode == SYMMETRIC else 0
    period = 2 * (size - 1 + repeats_edge)
    position %= period
    return position if position < size else period - position - repeats_edge


@kernel
def band_at(job: Window, index: int) -> Box:
    rest, left = divmod(index, ceil_div(job.width.out, job.band_columns))
    rest, top = divmod(rest, ceil_div(job.height.out, job.band_rows))
    image, plane = divmod(rest, job.depth.out)
    top, left = top * job.band_rows, left * job.band_columns
    rows, columns = min(job.band_rows, job.height.out - top), min(job.band_columns, job.width.out - left)
    return Box(image, plane, top, left, rows, columns)


@kernel
def locate_chunk(job: Window, item: int, chunk: int) -> tuple[Box, Span]:
    """For items that go through all the bands of some channels before the next ones."""
    bands = job.depth.out * ceil_div(job.height.out, job.band_rows) * ceil_div(job.width.out, job.band_columns)
    rest, band = divmod(item, bands)
    image, index = divmod(rest, ceil_div(job.channels, chunk))
    return band_at(job, image * bands + band), Span(index * chunk, min(chunk, job.channels - index * chunk))


@kernel
def box_under(job: Window, band: Box, plane_tap: int) -> Box:
    """The input that a band's windows cover, in one of their planes."""
    top, left = cell(job.height, band.top, 0), cell(job.width, band.left, 0)
    rows, columns = extent(job.height, band.rows), extent(job.width, band.columns)
    return Box(band.image, cell(job.depth, band.plane, plane_tap), top, left, rows, columns)


@kernel
def offset_of(strides: Strides, box: Box, channel: int) -> int:
    corner = box.plane * strides.plane + box.top * strides.row + box.left * strides.column
    return box.image * strides.image + channel * strides.channel + corner
