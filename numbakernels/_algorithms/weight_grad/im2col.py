"""The weight gradient by im2col: the patches of a block of pixels are copied out and multiplied by the gradient."""

from ..._codegen.jit import kernel
from ..._codegen.types import Table
from ..._codegen.vectors import present
from ..._microkernels.gather import gather_pixels, gather_planes
from ..._microkernels.matrix import multiply, nowhere, panel_channels
from ..._microkernels.runs import fill_run
from ..._microkernels.shapes import Indexed, Matrix, PrefetchList
from ..._microkernels.window import Strip, band_at
from ..._operations.geometry import Span, ceil_div
from ..._runtime.watch import is_interrupted
from .parts import share_of
from .product import (
    GradientProduct,
    Share,
    carry_sums,
    cells_under,
    input_channels,
    locate_share,
    output_channels,
    write_weights,
)


class PatchProduct(GradientProduct):
    """`left` is `[channel, tap, pixel]` if planar, and else `[tap, pixel, channel]`. `sums` is `[panel, row, O]`."""

    tap_step: int
    pitch: int  # between channels if planar, and else between pixels
    gathered_panels: int  # of the gradient, at a time
    gradient_pitch: int
    failed: Table  # if it is there, the task runs only when an item of Winograd's has failed its test
    flag_count: int


@kernel
def _is_needed(job: PatchProduct) -> bool:
    raised = 0
    for i in range(job.flag_count):
        raised += job.failed[i]
    return raised > 0 or not present(job.failed)


@kernel
def _gather_patches(job: PatchProduct, share: Share, bands: Span) -> int:
    """Returns the count of pixels."""
    pixels, channels, down, across = 0, input_channels(job, share), job.height.stride, job.width.stride
    for index in range(bands.first, bands.first + bands.count):
        band = band_at(job, index)
        for i in range(share.taps.count):
            box, start = cells_under(job, band, share.taps.first + i), job.left + i * job.tap_step
            if job.planar:
                gather_planes(job, box, down, across, channels, Strip(start + pixels, band.columns, job.pitch))
            else:
                strip = Strip(start + pixels * job.pitch, band.columns * job.pitch, job.pitch)
                gather_pixels(job, box, down, across, channels, strip)
        pixels += band.rows * band.columns
    return pixels


@kernel
def _gather_gradient(job: PatchProduct, bands: Span, outputs: Span) -> None:
    target, pitch = job.weights, job.gradient_pitch
    for index in range(bands.first, bands.first + bands.count):
        band = band_at(job, index)
        gather_pixels(job.gradient, band, 1, 1, outputs, Strip(target, band.columns * pitch, pitch))
        target = target + band.rows * band.columns * pitch


@kernel
def _multiply_panel(job: PatchProduct, share: Share, pixels: int, panel: int, columns: int, block: int) -> None:
    """With channels last, a register tile should lie within a cache line, so each tap is a product of its own."""
    products, width = 1 if job.planar else share.taps.count, job.panels.width
    rows = share.channels.count * share.taps.count // products
    right = Matrix(job.weights + panel % job.gathered_panels * width, job.gradient_pitch)
    for i in range(products):
        left = Indexed(job.left + i * job.tap_step, job.starts, rows, job.offsets, pixels)
        sums = Matrix(job.sums + (panel * rows * products + i) * width, products * width)
        multiply(job, left, right, columns, sums, block, nowhere(job), PrefetchList(0, 0))


def im2col_gradient(job: PatchProduct, item: int, previous: int) -> None:
    if not _is_needed(job):
        return
    share = locate_share(job, item)
    rows, blocks = share.channels.count * share.taps.count, ceil_div(share.bands.count, job.order.block)
    for block in range(blocks):
        if is_interrupted(job.watch):
            return
        bands = share_of(share.bands, block, blocks)
        pixels = _gather_patches(job, share, bands)
        for panel in range(share.panels.count):
            if panel % job.gathered_panels == 0:
                panels = Span(share.panels.first + panel, min(job.gathered_panels, share.panels.count - panel))
                _gather_gradient(job, bands, output_channels(job, share.group, panels))
            columns = panel_channels(job.panels, share.group, share.panels.first + panel).count
            _multiply_panel(job, share, pixels, panel, columns, block)
            carry_sums(job, panel * rows * job.panels.width, rows, columns, block + 1, blocks)
    if not blocks:  # Winograd's parts may be more than the bands here
        fill_run(job.sums, 0, share.panels.count * rows * job.panels.width)
    for panel in range(share.panels.count):
        outputs = panel_channels(job.panels, share.group, share.panels.first + panel)
        write_weights(job, share, outputs, 0, rows, job.sums + panel * rows * job.panels.width)
