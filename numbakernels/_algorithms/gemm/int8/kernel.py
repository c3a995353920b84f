"""Packs weights for the CPU's integer dot products, which take a *word* of 32 bits that holds two or four *terms*.

With channels last, a window is some runs of adjacent elements. A run's last word may reach past it, where the weights
are zero.
"""

from ...._codegen.calls import call_address
from ...._codegen.code import I32, Code, Value
from ...._codegen.dot import dot
from ...._codegen.jit import kernel
from ...._codegen.job import JobReader
from ...._codegen.primitive import primitive
from ...._codegen.types import Constant, Pointer, Table
from ...._codegen.vectors import address_of, bytes_on, lanes, load, present, splat, store, vector_for, zero
from ...._microkernels.conversion import Block
from ...._microkernels.matrix import panel_channels
from ...._microkernels.runs import fill_run, transpose
from ...._microkernels.shapes import Matrix
from ...._operations.geometry import Span
from ..packing.kernel import Packing

WORD_BYTES = 4


class WordPacking(Packing):
    """Here K counts words. The weights are always read through a converter."""

    inputs: int  # channels in a group
    tap_places: Table  # where each tap's channels start in a filter, in bytes
    filters: Pointer  # those of one panel
    bias: Pointer
    biases: Pointer  # what the layer adds instead, if its input is moved
    shift: int
    terms: Constant


@primitive(vector_for)
def _add_terms(code: Code, job: JobReader, words: Value, total: Value) -> Value:
    ones = sum(1 << (32 // job.terms * term) for term in range(job.terms))
    return dot(code, job.terms, words, code.splat(I32(ones)), total)


@kernel
def _write_biases(job: WordPacking, panel: Matrix, channels: Span) -> None:
    """Writes biases that cancel what the shift of the input adds to the sums."""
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
