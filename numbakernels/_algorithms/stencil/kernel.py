"""The job and the helpers that the three stencils share."""

from ..._codegen.jit import kernel
from ..._codegen.types import Constant, Pointer, Table, Work
from ..._microkernels.shapes import Destination
from ..._microkernels.stencil import NEIGHBOURS, Outputs
from ..._microkernels.window import Box, Window
from ..._operations.geometry import Axis, cell, steps_within


class Stencil(Window):
    weights: Work
    multiplier: int  # output channels per group
    chunk: int  # channels in an item
    strip: Pointer
    source_lead: int  # how far ahead to prefetch
    result_lead: int
    # For an average.
    averages: int
    count_padding: int
    divisor: int  # 0 unless it is overridden
    column_counts: Work  # the divisors of a band
    row_counts: Work
    # For the register tiles in `_microkernels/stencil.py`.
    lines: int  # in a window
    offsets: Table
    strip_row: int
    neighbours_in_pairs: int  # in a tile that takes pairs of vectors
    area: int  # input cells per output, or 0 to prefetch nothing


class KnownStencil(Stencil):
    reduction: Constant
    known_taps: Constant  # in a line, or 0
    known_stride: Constant
    masked_lanes: Constant  # of the vectors for channels in place that are too few to fill one, or 0
    in_pairs: Constant  # of vectors of channels
    is_short: Constant  # or else a sum goes in blocks, and its taps are not known


@kernel
def counted_cells(axis: Axis, output: int, count_padding: int) -> int:
    """The cells along one axis that count in a window's divisor. Overhang beyond the padding never counts."""
    start, size = cell(axis, output, 0), axis.size
    if count_padding:
        start, size = start + axis.before, axis.before + size + axis.after
    return steps_within(start, axis.dilation, axis.kernel, size).count


@kernel
def count_cells(job: Stencil, band: Box) -> None:
    """Fills in the counts of a band's rows and columns. A window's divisor is the product of its two."""
    for j in range(band.columns):
        column = band.left + j
        job.column_counts[j] = job.divisor if job.divisor else counted_cells(job.width, column, job.count_padding)
    planes = counted_cells(job.depth, band.plane, job.count_padding)
    for i in range(band.rows):
        job.row_counts[i] = 1 if job.divisor else planes * counted_cells(job.height, band.top + i, job.count_padding)


@kernel
def tile_size(remaining: int) -> int:
    """The outputs in the next register tile. Tiles of 7 are used where they make the rest a multiple of 8."""
    if 0 < 7 * (-remaining % NEIGHBOURS) <= remaining:
        return 7
    return NEIGHBOURS if remaining >= NEIGHBOURS else 4 if remaining >= 4 else 2 if remaining >= 2 else 1


@kernel
def outputs_to(job: Stencil, destination: Destination, final: int, upcoming: Pointer) -> Outputs:
    data, residual, stride, channel = destination
    return Outputs(data, residual, stride, channel, final, job.column_counts, job.row_counts, upcoming)


@kernel
def advanced(job: Stencil, outputs: Outputs, elements: int, stride: int, columns: int, rows: int) -> Outputs:
    data, residual = outputs.data + elements, outputs.residual + elements
    divisors, factors = outputs.divisors + columns, outputs.factors + rows
    upcoming = outputs.upcoming + elements * job.area
    return Outputs(data, residual, stride, outputs.channel, outputs.final, divisors, factors, upcoming)
