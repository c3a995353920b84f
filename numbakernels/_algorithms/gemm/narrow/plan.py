"""The packer of the microkernels for floats whose groups have so few outputs that several inputs share a vector."""

import numpy as np

from ...._codegen.cpu import vector_path
from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.geometry import ceil_div
from ...._runtime.program import Builder
from ...._runtime.tables import lattice
from ...._runtime.view import View
from ..direct.layer import Layer, Microkernel
from ..direct.plain import offsets, steps
from ..packing.plan import as_weights, copying_cycles
from .kernel import Interleaving, interleave_panels

__all__ = ["cycles", "declines", "offsets", "pack", "steps", "variants"]

_MOST_VECTORS = 2  # of a group's outputs. Wider ones waste little.
_STEPS_PER_ITEM = 128


def _suits(element: Element, depth_group: int) -> bool:
    """Scalable vectors have no constant shuffles."""
    return depth_group <= element.lanes and element.work.kind == "f" and vector_path().isa != "sve"


def declines(layer: Layer) -> str | None:
    conv, size = layer.conv, layer.microkernel.depth_group
    fits = _suits(conv.element, size) and conv.group_out <= _MOST_VECTORS * conv.element.lanes
    reason = "needs floats, and groups of few outputs and an even number of inputs"
    return None if fits and conv.group_in % size == 0 else reason


def pack(builder: Builder, layer: Layer) -> tuple[View, View | None]:
    """A spare lane repeats the last output's weights."""
    conv, size, panels, taps = layer.conv, layer.microkernel.depth_group, layer.panels, layer.conv.geometry.taps
    weight = as_weights(builder, conv.weight, conv.work)
    shape = conv.groups, panels.number, steps(layer), panels.width

    def interleave(maker: Builder, packed: View) -> None:
        output, channel = np.divmod(np.arange(panels.number * panels.width), size)
        job = Interleaving(
            element=conv.element,
            source=weight,
            y=packed,
            group_stride=conv.group_out * conv.k,
            panels=panels.number,
            k=steps(layer),
            k_block=_STEPS_PER_ITEM,
            width=panels.width,
            steps=lattice((conv.group_in // size, size * taps), (taps, 1)),
            lanes=np.minimum(output, conv.group_out - 1) * conv.k + channel * taps,
        )
        maker.task(interleave_panels, job, conv.groups * panels.number * ceil_div(job.k, job.k_block), cycles(layer))

    return builder.from_weights(("narrow", size, conv.weight), shape, conv.work, interleave), conv.bias


def cycles(layer: Layer) -> float:
    panels = layer.panels
    return 1.2 * panels.groups * panels.number * panels.width * steps(layer) + 5000 + copying_cycles(layer.conv)


def variants(microkernel: Microkernel, element: Element, dtype: np.dtype) -> list[Variant]:
    return [Variant.of(interleave_panels, element)] if _suits(element, microkernel.depth_group) else []
