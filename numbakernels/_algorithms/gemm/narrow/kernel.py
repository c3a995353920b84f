"""Each output channel takes `depth_group` adjacent lanes, which sum that many adjacent input channels apart.

A step of the product broadcasts all of those at once. Afterwards the lanes of each output are added up.
"""

from ...._codegen.code import Code, Value
from ...._codegen.jit import kernel
from ...._codegen.job import Job, JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Constant, Pointer, Table
from ...._microkernels.gather import gather_pixels
from ...._microkernels.matrix import multiply, nowhere, schedule_prefetches
from ...._microkernels.scatter import scatter_pixels
from ...._microkernels.shapes import Indexed, Matrix
from ...._microkernels.window import Strip, band_at, box_under, offset_of
from ...._operations.geometry import Span, ceil_div
from ..direct.kernel import Direct


class Narrow(Direct):
    """The panels count lanes, not channels. The strip has its channels last."""

    bundle: int  # groups in an item
    results: Pointer  # of those, side by side
    pitch: int
    depth_group: Constant


class Interleaving(Job):
    """`y[panel, step, lane]` is `source[steps[step] + lanes[panel, lane]]`, in each group."""

    source: Pointer
    y: Pointer
    group_stride: int
    panels: int  # per group
    k: int
    k_block: int
    width: int
    steps: Table
    lanes: Table


def interleave_panels(job: Interleaving, item: int, previous: int) -> None:
    """An item is one block of K of one panel."""
    index, block = divmod(item, ceil_div(job.k, job.k_block))
    group, panel = divmod(index, job.panels)
    lanes = job.lanes + panel * job.width
    for step in range(block * job.k_block, min(job.k, (block + 1) * job.k_block)):
        source, row = (
            job.source + (group * job.group_stride + job.steps[step]),
            job.y + (index * job.k + step) * job.width,
        )
        for lane in range(job.width):
            row[lane] = source[lanes[lane]]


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
    """Spare lanes spill over the next results, which are written later."""
    left, width = Indexed(patches, job.starts, pixels, job.offsets, job.k), job.panels.width
    sums, prefetches = Matrix(job.sums, width), schedule_prefetches(job, 0, 0)
    for panel in range(job.panels.number):
        weights = Matrix(job.weights + (group * job.panels.number + panel) * job.k * width, width)
        columns = min(width, job.panels.channels - panel * width)
        multiply(job, left, weights, columns, sums, 0, nowhere(job), prefetches)
        _add_up_lanes(job, sums, pixels, columns, Matrix(results + panel * width // job.depth_group, job.pitch))


def narrow(job: Narrow, item: int, previous: int) -> None:
    """An item is one bundle of groups of one band."""
    index, bundle = divmod(item, ceil_div(job.panels.groups, job.bundle))
    band, first = band_at(job, index), bundle * job.bundle
    groups, inputs = min(job.bundle, job.panels.groups - first), job.channels // job.panels.groups
    patches, outputs = job.strip, job.out_channels // job.panels.groups
    if job.in_place:
        patches = job.x + offset_of(job.source, box_under(job, band, 0), first * inputs)
    else:
        for tap in range(job.depth.kernel):
            strip = Strip(job.strip + tap * job.strides.plane, job.strides.row, job.strides.column)
            gather_pixels(job, box_under(job, band, tap), 1, 1, Span(first * inputs, groups * inputs), strip)
    for i in range(groups):
        _multiply_group(job, patches + i * inputs, band.rows * band.columns, first + i, job.results + i * outputs)
    scatter_pixels(
        job, band, Span(first * outputs, groups * outputs), Strip(job.results, band.columns * job.pitch, job.pitch)
    )
