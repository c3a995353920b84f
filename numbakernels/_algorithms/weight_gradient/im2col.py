"""The plain sum: a block's patches are copied out, tap by tap, and multiplied by the gradient at their pixels."""

from ..._codegen.jit import kernel
from ..._microkernels.gather import gather_pixels, gather_planes
from ..._microkernels.matrix import later, panel_channels, product_steps, schedule_prefetches
from ..._microkernels.prefetch import list_input_lines
from ..._microkernels.shapes import Indexed, Matrix, PrefetchList
from ..._microkernels.window import Box, Strip, band_at, box_under
from ..._operations.geometry import Span, ceil_div, cell
from ..._runtime.watch import is_interrupted
from .parts import share_of
from .product import GradientProduct, Share, add_product, carry_sums, input_channels, locate_share, write_weights


class PatchProduct(GradientProduct):
    """`left` is `[channel, tap, pixel]` if planar, and else `[tap, pixel, channel]`. `sums` is `[panel, row, O]`."""

    tap_step: int
    pitch: int  # between channels if planar, and else between pixels
    flags: int  # in `smeared`. If there are any, this task only mends what Winograd got wrong.


@kernel
def _is_needed(job: PatchProduct) -> bool:
    raised = 0
    for i in range(job.flags):
        raised += job.smeared[i]
    return raised > 0 or not job.flags


@kernel
def _cells_under(job: PatchProduct, band: Box, tap: int) -> Box:
    line, column = divmod(tap, job.width.kernel)
    plane, row = divmod(line, job.height.kernel)
    top, left = cell(job.height, band.top, row), cell(job.width, band.left, column)
    return Box(band.image, cell(job.depth, band.plane, plane), top, left, band.rows, band.columns)


@kernel
def _gather_patches(job: PatchProduct, share: Share, bands: Span) -> int:
    """Returns the count of pixels."""
    pixels, channels, down, across = 0, input_channels(job, share), job.height.stride, job.width.stride
    for index in range(bands.first, bands.first + bands.count):
        band = band_at(job, index)
        for i in range(share.taps.count):
            box, start = _cells_under(job, band, share.taps.first + i), job.left + i * job.tap_step
            if job.planar:
                gather_planes(job, box, down, across, channels, Strip(start + pixels, band.columns, job.pitch))
            else:
                strip = Strip(start + pixels * job.pitch, band.columns * job.pitch, job.pitch)
                gather_pixels(job, box, down, across, channels, strip)
        pixels += band.rows * band.columns
    return pixels


@kernel
def _gather_panel(job: PatchProduct, bands: Span, outputs: Span) -> None:
    target, width = job.weights, job.panels.width
    for index in range(bands.first, bands.first + bands.count):
        band = band_at(job, index)
        gather_pixels(job.gradient, band, 1, 1, outputs, Strip(target, band.columns * width, width))
        target = target + band.rows * band.columns * width


@kernel
def _list_lines(job: PatchProduct, share: Share, bands: Span, following: Span, panel: int) -> int:
    """Those of the next panel, and this panel's portion of the following block's input."""
    count, is_last = 0, panel == share.panels.count - 1
    outputs = panel_channels(job.panels, share.group, share.panels.first + (0 if is_last else panel + 1))
    upcoming = following if is_last else bands
    for index in range(upcoming.first, upcoming.first + upcoming.count):
        count = list_input_lines(job.gradient, job.prefetches, count, band_at(job, index), outputs)
    channels = share_of(input_channels(job, share), panel, share.panels.count)
    for index in range(following.first, following.first + following.count):
        box = box_under(job, band_at(job, index), job.depth.kernel - 1)
        count = list_input_lines(job, job.prefetches, count, box, channels)
    return count


@kernel
def _multiply_panel(
    job: PatchProduct, share: Share, pixels: int, columns: int, place: int, block: int, ahead: PrefetchList
) -> None:
    """With channels last, a register tile should lie within a cache line, so each tap is a product of its own."""
    products, width = 1 if job.planar else share.taps.count, job.panels.width
    rows = share.channels.count * share.taps.count // products
    for i in range(products):
        left = Indexed(job.left + i * job.tap_step, job.starts, rows, job.offsets, pixels)
        sums = Matrix(job.sums + (place + i * width), products * width)
        add_product(job, left, job.weights, columns, sums, block, later(ahead, i * product_steps(rows, pixels)))


def im2col_gradient(job: PatchProduct, item: int, previous: int) -> None:
    if not _is_needed(job):
        return
    share = locate_share(job, item)
    rows, blocks = share.channels.count * share.taps.count, ceil_div(share.bands.count, job.order.block)
    for block in range(blocks):
        if is_interrupted(job.watch):
            return
        bands = share_of(share.bands, block, blocks)
        following = share_of(share.bands, block + 1, blocks) if block + 1 < blocks else Span(0, 0)
        pixels = _gather_patches(job, share, bands)
        for panel in range(share.panels.count):
            outputs = panel_channels(job.panels, share.group, share.panels.first + panel)
            _gather_panel(job, bands, outputs)
            lines, place = _list_lines(job, share, bands, following, panel), panel * rows * job.panels.width
            ahead = schedule_prefetches(job, lines, product_steps(rows, pixels))
            _multiply_panel(job, share, pixels, outputs.count, place, block, ahead)
            carry_sums(job, place, rows, outputs.count, block + 1, blocks)
    for panel in range(share.panels.count):
        outputs = panel_channels(job.panels, share.group, share.panels.first + panel)
        write_weights(job, share, outputs, 0, rows, job.sums + panel * rows * job.panels.width)
