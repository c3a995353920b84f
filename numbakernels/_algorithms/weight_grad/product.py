"""What the im2col and Winograd gradients share: a product of input channels and taps (rows) by output channels."""

from typing import NamedTuple

from ..._codegen.jit import kernel
from ..._codegen.types import Pointer
from ..._microkernels.matrix import Product
from ..._microkernels.runs import transpose
from ..._microkernels.shapes import Matrix
from ..._microkernels.window import Box, Window
from ..._operations.geometry import Span, ceil_div, cell, piece_of
from .parts import Order, carry, share_of


class GradientProduct(Product):
    """`y` is `[part, O, I, tap]`, and `weights` is scratch for the right operand, which comes from the gradient."""

    gradient: Window
    order: Order
    group_channels: int
    taps: int
    item_channels: int
    item_taps: int  # all of them, unless an item has one channel
    item_panels: int
    left: Pointer
    sums: Pointer


class Share(NamedTuple):
    """The work of one item. Its channels and panels count from the start of the group."""

    part: int
    group: int
    bands: Span
    channels: Span
    taps: Span
    panels: Span


@kernel
def locate_share(job: GradientProduct, item: int) -> Share:
    rest, panels = divmod(item, ceil_div(job.panels.number, job.item_panels))
    rest, taps = divmod(rest, ceil_div(job.taps, job.item_taps))
    rest, channels = divmod(rest, ceil_div(job.group_channels, job.item_channels))
    part, group = divmod(rest, job.panels.groups)
    return Share(
        part,
        group,
        share_of(Span(0, job.order.bands), part, job.order.parts),
        piece_of(job.group_channels, channels, job.item_channels),
        piece_of(job.taps, taps, job.item_taps),
        piece_of(job.panels.number, panels, job.item_panels),
    )


@kernel
def input_channels(job: GradientProduct, share: Share) -> Span:
    return Span(share.group * job.group_channels + share.channels.first, share.channels.count)


@kernel
def output_channels(job: GradientProduct, group: int, panels: Span) -> Span:
    first = panels.first * job.panels.width
    return Span(group * job.panels.channels + first, min(panels.count * job.panels.width, job.panels.channels - first))


@kernel
def cells_under(job: GradientProduct, band: Box, tap: int) -> Box:
    line, column = divmod(tap, job.width.kernel)
    plane, row = divmod(line, job.height.kernel)
    top, left = cell(job.height, band.top, row), cell(job.width, band.left, column)
    return Box(band.image, cell(job.depth, band.plane, plane), top, left, band.rows, band.columns)


@kernel
def carry_sums(job: GradientProduct, place: int, rows: int, columns: int, done: int, blocks: int) -> None:
    carry(job.carries + place, Matrix(job.sums + place, job.panels.width), rows, columns, done, blocks)


@kernel
def write_weights(job: GradientProduct, share: Share, outputs: Span, first: int, rows: int, sums: Pointer) -> None:
    """Writes `rows` of the share's rows, starting at `first`, for one panel."""
    size = job.group_channels * job.taps
    row = share.channels.first * job.taps + share.taps.first + first
    filters = Matrix(job.y + ((share.part * job.out_channels + outputs.first) * size + row), size)
    transpose(job, Matrix(sums, job.panels.width), rows, outputs.count, filters)
