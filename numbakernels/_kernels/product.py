"""The blocked matrix product, and the packing of weights into its panels.

Packed weights are `[group, panel, depth, panel_width]`: a panel holds some output channels side by
side, padded with zeros, and its depth runs in the order of OIHW.
"""

from .._runtime.jit import kernel, routine
from .._simd.product import PREFETCHES_PER_STEP, multiply_tile
from .._simd.shapes import Ahead, Indexed, Matrix, Sink, Span, Wishes
from .._simd.types import Pointer, Table
from .._simd.vectors import address_of, lanes, line_elements, prefetch, tile_rows
from .runs import fill_run, transpose
from .window import Window, ceil_div


class Product(Window):
    bands: int
    scatters: int  # whether the sums are transposed into planes
    left_lead: int  # if the left operand lies in the order of its use, how far ahead to prefetch it
    groups: int
    product_depth: int
    depth_block: int
    panels: int  # per group
    panel_width: int
    starts: Table  # of the left operand
    offsets: Table


@kernel
def panel_channels(job: Product, group: int, panel: int) -> Span:
    per_group, first = job.out_channels // job.groups, panel * job.panel_width
    return Span(group * per_group + first, min(job.panel_width, per_group - first))


@kernel
def product_steps(rows: int, depth: int) -> int:
    return ceil_div(rows, tile_rows()) * depth


@kernel
def timed_wishes(job: Product, table: Table, count: int, steps: int) -> Wishes:
    """Wishes that are granted in the last of so many steps, so that they are not evicted again.

    A block of harmless ones follows, for the steps that have nothing to prefetch.
    """
    for i in range(count, count + job.depth_block):
        table[i] = address_of(table)
    return Wishes(table, min(0, count - steps), count)


@kernel
def later(wishes: Wishes, steps: int) -> Wishes:
    return Wishes(wishes.table, wishes.position + steps, wishes.size)


@routine
def multiply(
    job: Product, left: Indexed, panel: Matrix, columns: int, partial: Matrix, sink: Sink, wishes: Wishes
) -> None:
    """`left @ panel`, into `sink` if there is one and else into `partial`.

    A block of the panel stays in the nearest cache while the tiles of rows pass over it, and
    between them they prefetch the next block. The tiles share the rows evenly, so none is thin.
    """
    vectors, tiles = ceil_div(columns, lanes(job)), ceil_div(left.rows, tile_rows())
    height, taller = divmod(left.rows, tiles)
    share = min(ceil_div(panel.stride, tiles), PREFETCHES_PER_STEP * line_elements(job))
    for first in range(0, left.depth, job.depth_block):
        depth = min(job.depth_block, left.depth - first)
        block = Matrix(panel.data + first * panel.stride, panel.stride)
        sink_stride = sink.stride if first + depth == left.depth else 0
        row = 0
        for tile in range(tiles):
            rows = height + 1 if tile < taller else height
            if job.left_lead:
                upcoming = left.data + (left.offsets[first] + left.starts[row] + job.left_lead)
                for i in range(0, rows * depth, line_elements(job)):
                    prefetch(upcoming + i)
            position = wishes.position + first * tiles + tile * depth
            wish = wishes.table + (position if 0 <= position < wishes.size else wishes.size)
            multiply_tile(
                job,
                Indexed(left.data, left.starts + row, rows, left.offsets + first, depth),
                block,
                vectors,
                Ahead(block.data + depth * (panel.stride + tile * share), share, wish),
                Matrix(partial.data + row * partial.stride, partial.stride),
                first,
                Sink(sink.offset + row * sink.stride, sink_stride, sink.channel + (row if job.planar else 0)),
            )
            row += rows


@kernel
def pack_rows(job: Product, source: Matrix, channels: int, depth: int, target: Pointer) -> None:
    if channels < job.panel_width:
        fill_run(job, target, depth * job.panel_width)
    transpose(job, source, channels, depth, Matrix(target, job.panel_width))


def pack_panels(job: Product, item: int, previous: int, scratch: Pointer) -> int:
    """From OIHW weights in `x`. An item is one block of one panel."""
    index, block = divmod(item, ceil_div(job.product_depth, job.depth_block))
    channels, first = panel_channels(job, index // job.panels, index % job.panels), block * job.depth_block
    source = Matrix(job.x + (channels.first * job.product_depth + first), job.product_depth)
    target = job.y + (index * job.product_depth + first) * job.panel_width
    pack_rows(job, source, channels.count, min(job.depth_block, job.product_depth - first), target)
    return 0
