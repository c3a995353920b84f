"""The job that most tasks extend, which describes a window sliding over an image, and helpers that locate its items."""

from typing import NamedTuple

from .._codegen.jit import kernel
from .._codegen.job import Job
from .._codegen.types import Leaf, Pointer, Scalar, Table
from .._operations.geometry import Axis, Span, Strides, ceil_div, cell, count_bands, extent, piece_of
from .conversion import Access
from .shapes import Destination

STAGE_ELEMENTS = 1024


class Requantizer(NamedTuple):
    """From integer sums to `round(clamp(((sum + bias) * unit + offset) / step)) + zero_point`.

    With a residual, that result without its zero point is a term of another sum, which is clamped and rounded in turn.
    """

    scaling: Pointer = None  # float32: the unit of each channel, and then their offsets
    in_place: int = 0  # whether the result and the residual need no converter
    step: float = 1
    low: float = 0
    high: float = 0
    zero_point: int = 0
    own_factor: float = 0
    residual_factor: float = 0
    residual_flip: int = 0  # what makes its bytes unsigned
    residual_zero: int = 0
    sum_low: float = 0
    sum_high: float = 0


class Window(Job):
    """The job that nearly every other extends: an input, a result, the windows between them, and the epilogue.

    The result has a converter if it needs one or the residual does, and then the residual has one too.
    """

    x: Pointer
    source: Strides
    reader: Access
    y: Pointer
    result: Strides
    writer: Access
    residual: Pointer
    residual_strides: Strides
    residual_reader: Access
    rows_join: int  # whether each row of the result, and of the residual, starts where the one before it ends
    stage: Pointer  # two blocks of STAGE_ELEMENTS, for what is being converted
    gather_converted: Leaf  # these two are compiled only for calls that need them
    scatter_converted: Leaf
    watch: Table  # for `is_interrupted`
    planar: int  # whether channels come first
    mode: int
    channels: int
    out_channels: int
    depth: Axis
    height: Axis
    width: Axis
    fill: Scalar
    band_rows: int  # an item covers one band of the result
    band_columns: int
    # The epilogue. A chain is a list of element-wise functions, for any activation that is not a clamp.
    bias: Pointer  # null if there is none
    clamps: int
    low: Scalar
    high: Scalar
    chain: Table
    chain_length: int
    variables: Table  # the bits of those that the chain reads
    registers: Pointer  # the chain's scratch
    operands: Table  # of each of the chain's but the first: its address, and its steps along rows and columns
    streams: int  # of the first operand, the result and the others, so many are worth prefetching
    run_chain: Leaf
    requantizer: Requantizer  # for a quantised layer, whose `scatter_converted` reads it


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
def bands_of(job: Window, images: int) -> int:
    return count_bands(images * job.depth.out, job.height, job.width, job.band_rows, job.band_columns)


@kernel
def band_at(job: Window, index: int) -> Box:
    rest, left = divmod(index, ceil_div(job.width.out, job.band_columns))
    rest, top = divmod(rest, ceil_div(job.height.out, job.band_rows))
    image, plane = divmod(rest, job.depth.out)
    rows, columns = piece_of(job.height.out, top, job.band_rows), piece_of(job.width.out, left, job.band_columns)
    return Box(image, plane, rows.first, columns.first, rows.count, columns.count)


@kernel
def locate_chunk(job: Window, item: int, chunk: int) -> tuple[Box, Span]:
    """An item's band and channels, where items go through all the bands of one chunk of channels before the next."""
    bands = bands_of(job, 1)
    rest, band = divmod(item, bands)
    image, index = divmod(rest, ceil_div(job.channels, chunk))
    return band_at(job, image * bands + band), piece_of(job.channels, index, chunk)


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


@kernel
def destination_at(job: Window, box: Box, channel: int, stride: int) -> Destination:
    offset = offset_of(job.result, box, channel)
    return Destination(job.y + offset, job.residual + offset, stride, channel)
