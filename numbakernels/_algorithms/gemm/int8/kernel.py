"""The strip holds the input as the CPU's dot product takes it, with channels last. The tables count its bytes.

A window is some runs of adjacent elements. A run's last word may reach past it, where the weights are zero.
"""

from ...._codegen.calls import call_address
from ...._codegen.code import I32, Code, Value
from ...._codegen.dot import dot
from ...._codegen.jit import kernel, leaf
from ...._codegen.job import JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Constant, Leaf, Pointer, Table
from ...._codegen.vectors import address_of, bytes_on, lanes, load, present, splat, store, vector_for, zero
from ...._microkernels.conversion import Block
from ...._microkernels.gather import gather_pixels
from ...._microkernels.matrix import Product, panel_channels
from ...._microkernels.runs import fill_run, transpose
from ...._microkernels.shapes import Matrix
from ...._microkernels.window import Box, Strip, band_at, box_under
from ...._operations.geometry import Span, Strides
from ..direct.kernel import multiply_band
from ..packing.kernel import Packing

WORD_BYTES = 4


class Words(Product):
    """`x` and its converter are of the strip's type."""

    strides: Strides  # of the strip
    strip: Pointer
    group_bytes: int  # between groups in the strip
    flips: int  # whether the bytes have the wrong sign for the CPU, so that they are moved by 128
    sums: Pointer
    gather_factors: Leaf


class WordPacking(Packing):
    """K counts words. The source always has a converter."""

    inputs: int  # channels in a group
    tap_places: Table  # where each tap's channels start in a filter, in bytes
    filters: Pointer  # those of one panel
    bias: Pointer
    biases: Pointer  # what the layer adds instead, if its input is moved
    shift: int
    terms: Constant


@primitive()
def _flip_signs(code: Code, data: Value, count: Value) -> None:
    """Of whole vectors."""
    with code.loop(code.vectors_for(count)) as vector:
        place = code.at(data, vector, code.lanes)
        code.store(place, code.builder.xor(code.load(place), code.splat(code.scalar(-128))))


@leaf
def gather_factors(job: Words, band: Box) -> None:
    """It is compiled for the strip's type, and its callers for that of the sums."""
    for tap in range(job.depth.kernel):
        strip = Strip(job.strip + tap * job.strides.plane, job.strides.row, job.strides.column)
        gather_pixels(job, box_under(job, band, tap), 1, 1, Span(0, job.channels), strip)
    if job.flips:
        _flip_signs(job.strip, job.depth.kernel * job.strides.plane)


def direct_words(job: Words, item: int, previous: int) -> None:
    """An item is one panel of one group of one band."""
    per_band = job.panels.groups * job.panels.number
    index, rest = divmod(item, per_band)
    group, panel = divmod(rest, job.panels.number)
    if previous // per_band != index:
        gather_factors(job, band_at(job, index))
    multiply_band(job, index, bytes_on(job.strip, group * job.group_bytes), group, panel, job.sums)


@primitive(vector_for)
def _add_terms(code: Code, job: JobReader, words: Value, total: Value) -> Value:
    ones = sum(1 << (32 // job.terms * term) for term in range(job.terms))
    return dot(code, job.terms, words, code.splat(I32(ones)), total)


@kernel
def _write_biases(job: WordPacking, panel: Matrix, channels: Span) -> None:
    """They take away what the shift of the input adds."""
    for i in range(0, channels.count, lanes(job)):
        count, total = channels.count - i, zero(job)
        for step in range(job.k):
            total = _add_terms(job, load(panel.data + (step * panel.stride + i)), total)
        bias = load(job.bias + (channels.first + i), count) if present(job.bias) else zero(job)
        store(job.biases + (channels.first + i), bias - total * splat(job, job.shift), count)


def pack_words(job: WordPacking, item: int, previous: int) -> None:
    """An item is one panel. Each filter is put in the strip's order, and then the words are transposed."""
    channels, source = panel_channels(job.panels, item // job.panels.number, item % job.panels.number), job.source
    panel = Matrix(job.y + item * job.k * job.panels.width, job.panels.width)
    fill_run(job.filters, 0, job.k * panel.stride)
    corner = address_of(source.data) + channels.first * source.output_stride
    block = Block(0, 0, channels.count, job.inputs, source.output_stride, source.input_stride)
    for tap in range(source.taps):
        filters = Matrix(bytes_on(job.filters, job.tap_places[tap]), job.k * job.terms)
        call_address(source.converter, job, corner + source.tap_offsets[tap], block, filters)
    transpose(job, Matrix(job.filters, job.k), panel.stride, job.k, panel)
    if job.shift:
        _write_biases(job, panel, channels)
