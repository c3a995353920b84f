"""The packer of the dot-product microkernels, for 8-bit images and weights whose sums fit 32 bits."""

import numpy as np

from ...._codegen.dot import BYTES, multiplies_bytes
from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.convolution import has_8_bits
from ...._operations.dtypes import INT32
from ...._operations.geometry import Strides, ceil_div
from ...._runtime.program import Builder, Scratch
from ...._runtime.tables import Offsets, lattice
from ...._runtime.view import View
from ...window import converter_for
from ..direct.layer import Layer, Microkernel
from ..packing.plan import strided_weights
from .kernel import WORD_BYTES, WordPacking, pack_words


def _converter(terms: int, dtype: np.dtype) -> Variant:
    return converter_for(Element.of(f"i{WORD_BYTES // terms}"), dtype, writes=False)


def declines(layer: Layer) -> str | None:
    conv = layer.conv
    if not has_8_bits(conv):
        return "needs 8-bit images and weights"
    suits_bytes = multiplies_bytes(conv.has_7_bit_weights) and np.can_cast(conv.weight.dtype, np.int8)
    return None if suits_bytes == (layer.microkernel.terms == BYTES) else "needs another size of weights"


def _runs(layer: Layer) -> tuple[int, int]:
    """The taps and the words in a run of adjacent input. A kernel's row is one run if nothing lies between its taps."""
    conv, width = layer.conv, layer.conv.geometry.width
    taps = width.kernel if conv.groups == width.dilation == 1 else 1
    return taps, ceil_div(taps * conv.group_in, layer.microkernel.terms)


def steps(layer: Layer) -> int:
    run_taps, run_words = _runs(layer)
    return layer.conv.geometry.taps // run_taps * run_words


def offsets(layer: Layer, strides: Strides) -> Offsets:
    (depth, height, width), (run_taps, run_words) = layer.conv.geometry.axes, _runs(layer)
    plane, row, column = (layer.operand.stored.itemsize * stride for stride in strides[2:])
    return lattice(
        (depth.kernel, plane),
        (height.kernel, height.dilation * row),
        (width.kernel // run_taps, width.dilation * column),
        (run_words, WORD_BYTES),
    )


def pack(builder: Builder, layer: Layer) -> tuple[View, View | None]:
    """If the input is shifted, the corrected biases follow the panels in the same array."""
    conv, weight, panels, terms, k = layer.conv, layer.conv.weight, layer.panels, layer.microkernel.terms, steps(layer)
    run_taps, run_words = _runs(layer)
    size = panels.groups * panels.number * k * panels.width

    def write(maker: Builder, packed: View) -> None:
        runs, tap_bytes = conv.geometry.taps // run_taps, conv.group_in * WORD_BYTES // terms
        job = WordPacking(
            element=conv.element,
            source=strided_weights(weight, _converter(terms, weight.dtype)),
            y=packed,
            panels=panels,
            k=k,
            k_block=k,
            inputs=conv.group_in,
            tap_places=lattice((runs, run_words * WORD_BYTES), (run_taps, tap_bytes)),
            filters=Scratch(k * panels.width),
            bias=conv.bias,
            biases=packed.sliced(slice(size, None)),
            shift=layer.shift,
            terms=terms,
        )
        maker.task(pack_words, job, panels.groups * panels.number, cycles(layer))

    shape = (size + conv.geometry.out_channels * bool(layer.shift),)
    packed = builder.from_weights(("words", layer.shift, run_taps, weight), shape, INT32, write)
    return packed, packed.sliced(slice(size, None)) if layer.shift else conv.bias


def cycles(layer: Layer) -> float:
    weight = layer.conv.weight
    per_weight = 0.2 if weight.strides[1] == weight.dtype.itemsize else 1.5
    return per_weight * layer.conv.weight_count + 10_000


def variants(microkernel: Microkernel, element: Element, dtype: np.dtype) -> list[Variant]:
    if element.work != INT32 or (microkernel.terms == BYTES and not multiplies_bytes(has_7_bit_weights=True)):
        return []
    return [Variant.of(pack_words, element, terms=microkernel.terms), _converter(microkernel.terms, dtype)]
