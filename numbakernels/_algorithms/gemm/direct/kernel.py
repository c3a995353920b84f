"""Direct convolution: the product reads its patches straight from `x`, or from a padded copy of one band's input.

No patch matrix is written. Two tables say where each pixel's patch starts, and where each step of K lies in it.
"""

from ...._codegen.code import Code, Value
from ...._codegen.jit import kernel, leaf, routine
from ...._codegen.job import JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Constant, Leaf, Pointer
from ...._codegen.vectors import bytes_on, lanes, tile_rows
from ...._microkernels.epilogue import moved
from ...._microkernels.gather import gather_pixels, gather_planes
from ...._microkernels.matrix import (
    Product,
    later,
    multiply,
    nowhere,
    panel_channels,
    product_steps,
    schedule_prefetches,
)
from ...._microkernels.prefetch import list_input_lines, list_result_lines
from ...._microkernels.scatter import scatter_pixels
from ...._microkernels.shapes import Indexed, Matrix
from ...._microkernels.window import Box, Strip, band_at, box_under, destination_at, offset_of
from ...._operations.geometry import Span, Strides, ceil_div, piece_of


class Direct(Product):
    in_place: int  # no window reaches the padding and nothing needs converting, so nothing is gathered
    strides: Strides  # of whatever the product reads
    strip: Pointer  # the padded copy, in the type of the microkernel's left operand
    strip_groups: int  # how many it holds
    strip_items: int  # how many in a row share it
    group_bytes: int  # between groups in it
    flips: int  # whether its bytes have the wrong sign for the CPU's dot product, so that they are moved by 128
    sums: Pointer
    gather_band: Leaf
    # Under a depth group, an item takes all the panels of several groups, and writes their results together.
    multiply_narrow: Leaf
    item_groups: int
    results: Pointer
    result_pitch: int


class Narrow(Direct):
    """The job under a depth group (see `Microkernel`). Its panels count lanes, not channels."""

    depth_group: Constant


@kernel
def is_one_run(job: Product, band: Box) -> bool:
    """Whether the product can write the band's pixels itself, at one stride."""
    return not job.writer.converter and (job.rows_join != 0 or band.rows == 1)


@kernel
def _goes_row_by_row(job: Product, band: Box) -> bool:
    """Whether to multiply row by row. That suits rows with gaps between them, if the panel stays in the L1 cache."""
    stays_near = job.k <= job.k_block and band.columns >= 2 * tile_rows()
    return stays_near and not job.writer.converter and job.rows_join == 0


@routine
def list_band_lines(job: Product, index: int, group: int, panel: int) -> int:
    """Lists what to prefetch: the result if the sums are transposed, and for the last panel the next band's input."""
    count, panels = 0, job.panels
    if job.scatters:
        count = list_result_lines(job, job.prefetches, count, band_at(job, index), panel_channels(panels, group, panel))
    if group == panels.groups - 1 and panel == panels.number - 1 and index + 1 < job.bands:
        following = box_under(job, band_at(job, index + 1), 0)
        count = list_input_lines(job, job.prefetches, count, following, Span(0, job.channels))
    return count


@routine
def multiply_band(job: Product, index: int, patches: Pointer, group: int, panel: int, sums: Pointer) -> None:
    """Computes one panel of output channels for a band, which is whole rows or a part of one row."""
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


@primitive()
def _add_up_lanes(code: Code, job: JobReader, sums: Matrix, rows: Value, columns: Value, results: Matrix) -> None:
    fewer = Code(code.builder, code.element, code.lanes // job.depth_group, fixed=True)
    with code.loop(code.vectors_for(columns)) as vector, code.loop(rows) as row:
        value = code.load(code.at(code.at(sums.data, row, sums.stride), vector, code.lanes))
        while (count := value.type.count) > fewer.lanes:
            value = code.add(*(code.shuffle(value, value, range(parity, count, 2)) for parity in (0, 1)))
        fewer.store(code.at(code.at(results.data, row, results.stride), vector, fewer.lanes), value)


@kernel
def _multiply_group(job: Narrow, patches: Pointer, pixels: int, group: int, results: Pointer) -> None:
    """Computes one group. Its spare lanes overwrite the next group's results, which are written afterwards."""
    left, width = Indexed(patches, job.starts, pixels, job.offsets, job.k), job.panels.width
    sums, prefetches = Matrix(job.sums, width), schedule_prefetches(job, 0, 0)
    for panel in range(job.panels.number):
        weights = Matrix(job.weights + (group * job.panels.number + panel) * job.k * width, width)
        columns = min(width, job.panels.channels - panel * width)
        multiply(job, left, weights, columns, sums, 0, nowhere(job), prefetches)
        _add_up_lanes(job, sums, pixels, columns, Matrix(results + panel * width // job.depth_group, job.result_pitch))


@leaf
def multiply_narrow(job: Narrow, band: Box, patches: Pointer, groups: Span) -> None:
    inputs, outputs = job.channels // job.panels.groups, job.out_channels // job.panels.groups
    pixels = band.rows * band.columns
    for i in range(groups.count):
        _multiply_group(job, patches + i * inputs, pixels, groups.first + i, job.results + i * outputs)
    results = Strip(job.results, band.columns * job.result_pitch, job.result_pitch)
    scatter_pixels(job, band, Span(groups.first * outputs, groups.count * outputs), results)


@primitive()
def _flip_signs(code: Code, data: Value, count: Value) -> None:
    """Flips the top bit of `count` bytes, rounded up to whole vectors."""
    if code.element.work.itemsize == 1:
        with code.loop(code.vectors_for(count)) as vector:
            place = code.at(data, vector, code.lanes)
            code.store(place, code.builder.xor(code.load(place), code.splat(code.scalar(-128))))


@leaf
def gather_band(job: Direct, band: Box, channels: Span) -> None:
    """Fills the strip. It is compiled apart, since the strip's type may differ from that of the sums."""
    for tap in range(job.depth.kernel):
        box, target = box_under(job, band, tap), job.strip + tap * job.strides.plane
        if job.strides.channel > 1:  # the strip holds planes
            gather_planes(job, box, 1, 1, channels, Strip(target, job.strides.row, job.strides.channel))
        else:
            gather_pixels(job, box, 1, 1, channels, Strip(target, job.strides.row, job.strides.column))
    if job.flips:
        _flip_signs(job.strip, job.depth.kernel * job.strides.plane)


def direct(job: Direct, item: int, previous: int) -> None:
    """An item is one panel of one group of one band, unless it is narrow."""
    unit, panel = divmod(item, 1 if job.multiply_narrow else job.panels.number)
    index, share = divmod(unit, ceil_div(job.panels.groups, job.item_groups))
    band, groups = band_at(job, index), piece_of(job.panels.groups, share, job.item_groups)
    inputs = job.channels // job.panels.groups
    if job.in_place:
        patches = job.x + offset_of(job.source, box_under(job, band, 0), groups.first * inputs)
    else:
        held = piece_of(job.panels.groups, groups.first // job.strip_groups, job.strip_groups)
        if previous // job.strip_items != item // job.strip_items:
            gather_band(job, band, Span(held.first * inputs, held.count * inputs))
        patches = bytes_on(job.strip, (groups.first - held.first) * job.group_bytes)
    if job.multiply_narrow:
        multiply_narrow(job, band, patches, groups)
    else:
        multiply_band(job, index, patches, groups.first, panel, job.sums)
