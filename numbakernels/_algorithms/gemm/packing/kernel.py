"""Packs weights into the panels that the matrix product reads.

A panel holds some output channels side by side, padded with zeros, and its K runs in the order of OIHW.
"""

from typing import NamedTuple

from ...._codegen.calls import call_address
from ...._codegen.jit import kernel
from ...._codegen.job import Job
from ...._codegen.types import Leaf, Pointer, Table
from ...._codegen.vectors import address_of, bytes_on, element_bytes
from ...._microkernels.conversion import Block
from ...._microkernels.matrix import Panels, Product, panel_channels
from ...._microkernels.prefetch import list_run_lines
from ...._microkernels.runs import fill_run, transpose
from ...._microkernels.shapes import Matrix
from ...._operations.geometry import Span, ceil_div, piece_of


class Weights(NamedTuple):
    """OIHW weights. Unless they are dense and of the job's type, they have a converter, and strides in bytes."""

    data: Pointer
    k: int
    converter: Leaf
    output_stride: int
    input_stride: int
    taps: int
    tap_offsets: Table
    has_input_runs: int = 0  # then they lie as OHWI does, in the job's type, so a transpose replaces the converter
    tap_step: int = 0  # 1 or -1 if a transpose can read each kernel as one run, as it can an input gradient's
    transposer: Leaf = 0  # which does that


class Packing(Job):
    source: Weights
    y: Pointer
    panels: Panels
    k: int
    k_block: int


def transpose_kernels(job: Job, weights: Weights, corner: Pointer, channels: int, rows: Span, panel: Matrix) -> None:
    """A flipped kernel is read from its last tap, and fills its rows of the panel upwards."""
    done = 0
    while done < rows.count:
        channel, tap = divmod(rows.first + done, weights.taps)
        count = min(weights.taps - tap, rows.count - done)
        lowest = 0 if weights.tap_step > 0 else count - 1
        start = bytes_on(corner, channel * weights.input_stride + weights.tap_offsets[tap + lowest])
        target = Matrix(panel.data + (done + lowest) * panel.stride, weights.tap_step * panel.stride)
        transpose(job, Matrix(start, weights.output_stride // element_bytes(job)), channels, count, target)
        done += count


@kernel
def pack_rows(job: Job, weights: Weights, channels: Span, rows: Span, panel: Matrix) -> None:
    if channels.count < panel.stride:
        fill_run(panel.data, 0, rows.count * panel.stride)
    if not weights.converter:
        source = Matrix(weights.data + (channels.first * weights.k + rows.first), weights.k)
        transpose(job, source, channels.count, rows.count, panel)
        return
    corner = bytes_on(weights.data, channels.first * weights.output_stride)
    if weights.tap_step:
        call_address(weights.transposer, job, weights, corner, channels.count, rows, panel)
        return
    for i in range(min(weights.taps, rows.count)):  # a tap, for all its input channels
        channel, tap = divmod(rows.first + i, weights.taps)
        inputs = ceil_div(rows.count - i, weights.taps)
        start = bytes_on(corner, channel * weights.input_stride + weights.tap_offsets[tap])
        target = Matrix(panel.data + i * panel.stride, weights.taps * panel.stride)
        if weights.has_input_runs:
            transpose(job, Matrix(start, weights.output_stride // element_bytes(job)), channels.count, inputs, target)
        else:
            block = Block(0, 0, inputs, channels.count, weights.input_stride, weights.output_stride)
            call_address(weights.converter, job, address_of(start), block, target)


@kernel
def list_weight_lines(job: Product, weights: Weights, channels: Span, rows: Span) -> int:
    """Lists what `pack_rows` would read, as far as those rows exist, for the product to prefetch. Returns the count."""
    existing = min(rows.count, weights.k - rows.first)
    start, step = weights.data + (channels.first * weights.k + rows.first), weights.k * element_bytes(job)
    runs, length = 0 if weights.converter else channels.count, existing
    if weights.tap_step and weights.output_stride == weights.taps * element_bytes(job):  # as in an input gradient
        lowest = weights.tap_offsets[0 if weights.tap_step > 0 else weights.taps - 1]
        corner = channels.first * weights.output_stride + rows.first // weights.taps * weights.input_stride
        start, step = bytes_on(weights.data, corner + lowest), weights.input_stride
        runs, length = existing // weights.taps, channels.count * weights.taps
    count = 0
    for run in range(runs):
        count = list_run_lines(job, job.prefetches, count, bytes_on(start, run * step), length)
    return count


@kernel
def locate_block(job: Packing, item: int) -> tuple[int, Span, Span]:
    """An item is one block of K of one panel: the panel's number in all the groups, its channels, and the block."""
    index, block = divmod(item, ceil_div(job.k, job.k_block))
    channels = panel_channels(job.panels, index // job.panels.number, index % job.panels.number)
    return index, channels, piece_of(job.k, block, job.k_block)


def pack_panels(job: Packing, item: int, previous: int) -> None:
    index, channels, block = locate_block(job, item)
    width = job.panels.width
    pack_rows(job, job.source, channels, block, Matrix(job.y + (index * job.k + block.first) * width, width))
