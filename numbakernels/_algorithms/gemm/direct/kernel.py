"""Direct convolution: the product reads its patches straight from a padded strip, or from `x`."""

from ...._codegen.jit import kernel, routine
from ...._codegen.types import Pointer
from ...._codegen.vectors import lanes, tile_rows
from ...._microkernels.epilogue import moved
from ...._microkernels.gather import gather_pixels, gather_planes
from ...._microkernels.matrix import Product, later, multiply, panel_channels, product_steps, schedule_prefetches
from ...._microkernels.prefetch import list_input_lines, list_result_lines
from ...._microkernels.scatter import scatter_pixels
from ...._microkernels.shapes import Indexed, Matrix
from ...._microkernels.window import Box, Strip, band_at, box_under, destination_at, offset_of
from ...._operations.geometry import Span, Strides


class Direct(Product):
    in_place: int  # no window reaches the padding and nothing needs converting, so nothing is gathered
    strides: Strides  # of whatever the product reads
    strip: Pointer
    sums: Pointer


@kernel
def is_one_run(job: Product, band: Box) -> bool:
    """Whether the product can write the band's pixels itself, at one stride."""
    return not job.writer.converter and (job.rows_join != 0 or band.rows == 1)


@kernel
def _goes_row_by_row(job: Product, band: Box) -> bool:
    """Rows that do not join are written one by one, if the panel stays in the nearest cache meanwhile."""
    stays_near = job.k <= job.k_block and band.columns >= 2 * tile_rows()
    return stays_near and not job.writer.converter and job.rows_join == 0


@routine
def list_band_lines(job: Product, index: int, group: int, panel: int) -> int:
    """A panel that will be transposed needs its place in the result, and the last one the next band."""
    count, panels = 0, job.panels
    if job.scatters:
        count = list_result_lines(job, job.prefetches, count, band_at(job, index), panel_channels(panels, group, panel))
    if group == panels.groups - 1 and panel == panels.number - 1 and index + 1 < job.bands:
        following = box_under(job, band_at(job, index + 1), 0)
        count = list_input_lines(job, job.prefetches, count, following, Span(0, job.channels))
    return count


@routine
def multiply_band(job: Product, index: int, patches: Pointer, group: int, panel: int, sums: Pointer) -> None:
    """One panel of output channels for a band, which is whole rows or a part of one."""
    band, channels, width = band_at(job, index), panel_channels(job.panels, group, panel), job.panels.width
    weights = Matrix(job.weights + (group * job.panels.number + panel) * job.k * width, width)
    is_whole_vectors = not job.planar and channels.count % lanes(job) == 0
    runs = band.rows if is_whole_vectors and _goes_row_by_row(job, band) else 1
    fused = is_whole_vectors and (runs > 1 or is_one_run(job, band))
    pixels = band.rows * band.columns // runs
    destination = destination_at(job, band, channels.first, job.result.column if fused else 0)
    steps = product_steps(pixels, job.k)
    prefetches = schedule_prefetches(job, list_band_lines(job, index, group, panel), runs * steps)
    for run in range(runs):
        left = Indexed(patches, job.starts + run * pixels, pixels, job.offsets, job.k)
        here, due = moved(destination, run * job.result.row, 0), later(prefetches, run * steps)
        multiply(job, left, weights, channels.count, Matrix(sums, width), 0, here, due)
    if not fused:
        scatter_pixels(job, band, channels, Strip(sums, band.columns * width, width))


@kernel
def _gather_band(job: Direct, band: Box, channels: Span) -> None:
    for tap in range(job.depth.kernel):
        box, target = box_under(job, band, tap), job.strip + tap * job.strides.plane
        if job.planar and job.strides.channel > 1:  # or else the plan has given the strip its channels last
            gather_planes(job, box, 1, 1, channels, Strip(target, job.strides.row, job.strides.channel))
        else:
            gather_pixels(job, box, 1, 1, channels, Strip(target, job.strides.row, job.strides.column))


def direct(job: Direct, item: int, previous: int) -> None:
    """An item is one panel of one group of one band. From planar input a strip holds one group, and else all."""
    unit, panel = divmod(item, job.panels.number)
    index, group = divmod(unit, job.panels.groups)
    band, group_in = band_at(job, index), job.channels // job.panels.groups
    if job.in_place:
        patches = job.x + offset_of(job.source, box_under(job, band, 0), group * group_in)
    else:
        channels = Span(group * group_in, group_in) if job.planar else Span(0, job.channels)
        sharers = job.panels.number * (channels.count // group_in)
        if previous // sharers != item // sharers:
            _gather_band(job, band, channels)
        patches = job.strip + (group * group_in - channels.first)
    multiply_band(job, index, patches, group, panel, job.sums)
