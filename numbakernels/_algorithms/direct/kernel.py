"""Direct convolution: the product reads its patches straight from a padded strip, or from `x`."""

from ..._codegen.jit import kernel, routine
from ..._codegen.types import Pointer, Table
from ..._codegen.vectors import lanes
from ..._microkernels.gather import gather_pixels, gather_planes
from ..._microkernels.matrix import Product, multiply, panel_channels, product_steps, schedule_prefetches
from ..._microkernels.prefetch import list_input_lines, list_result_lines, split_scratch
from ..._microkernels.scatter import scatter_pixels
from ..._microkernels.shapes import Destination, Indexed, Matrix
from ..._microkernels.window import Box, Strip, band_at, box_under, offset_of
from ..._operations.geometry import Span, Strides


class Direct(Product):
    in_place: int  # no window reaches the padding, so nothing is gathered
    strip: Strides  # of whatever the product reads


@routine
def list_band_lines(job: Product, table: Table, index: int, group: int, panel: int) -> int:
    """A panel that will be transposed needs its place in the result, and the last one the next band."""
    count = 0
    if job.scatters:
        count = list_result_lines(job, table, count, band_at(job, index), panel_channels(job, group, panel))
    if group == job.groups - 1 and panel == job.panels - 1 and index + 1 < job.bands:
        count = list_input_lines(job, table, count, box_under(job, band_at(job, index + 1), 0), Span(0, job.channels))
    return count


@routine
def multiply_band(
    job: Product, index: int, patches: Pointer, group: int, panel: int, sums: Pointer, table: Table
) -> None:
    """One panel of output channels for a band, whose pixels are adjacent in the result."""
    band, channels, width = band_at(job, index), panel_channels(job, group, panel), job.panel_width
    left = Indexed(patches, job.starts, band.rows * band.columns, job.offsets, job.k)
    weights = Matrix(job.weights + (group * job.panels + panel) * job.k * width, width)
    fused = not job.planar and channels.count % lanes(job) == 0
    destination = Destination(
        offset_of(job.result, band, channels.first), job.out_channels if fused else 0, channels.first
    )
    prefetches = schedule_prefetches(
        job, table, list_band_lines(job, table, index, group, panel), product_steps(left.rows, left.k)
    )
    multiply(job, left, weights, channels.count, Matrix(sums, width), destination, prefetches)
    if not fused:
        scatter_pixels(job, band, channels, Strip(sums, band.columns * width, width))


@kernel
def _gather_band(job: Direct, band: Box, strip: Pointer) -> None:
    for tap in range(job.depth.kernel):
        box, channels, target = box_under(job, band, tap), Span(0, job.channels), strip + tap * job.strip.plane
        if job.planar:
            gather_planes(job, box, 1, 1, channels, Strip(target, job.strip.row, job.strip.channel))
        else:
            gather_pixels(job, box, 1, 1, channels, Strip(target, job.strip.row, job.strip.column))


def direct(job: Direct, item: int, previous: int, scratch: Pointer) -> int:
    """An item is one panel of one group of one band."""
    index, rest = divmod(item, job.groups * job.panels)
    group, panel = divmod(rest, job.panels)
    table, sums = split_scratch(job, scratch)
    band, strip = band_at(job, index), sums + job.band_rows * job.band_columns * job.panel_width
    if job.in_place:
        strip = job.x + offset_of(job.source, box_under(job, band, 0), 0)
    elif previous // (job.groups * job.panels) != index:
        _gather_band(job, band, strip)
    patches = strip + group * (job.channels // job.groups) * job.strip.channel
    multiply_band(job, index, patches, group, panel, sums, table)
    return 0
