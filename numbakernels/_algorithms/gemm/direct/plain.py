"""Packs weights for the plain microkernel, whose K runs in the order of OIHW. `Microkernel` lists these functions."""

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.geometry import Strides
from ...._runtime.program import Builder
from ...._runtime.tables import Offsets, lattice
from ...._runtime.view import View
from ..packing.kernel import pack_panels, transpose_kernels
from ..packing.plan import packed_weights, packing_cycles
from .layer import Layer, Microkernel


def declines(layer: Layer) -> None:
    return None


def steps(layer: Layer) -> int:
    return layer.conv.k // layer.microkernel.depth_group


def offsets(layer: Layer, strides: Strides) -> Offsets:
    (depth, height, width), size = layer.conv.geometry.axes, layer.microkernel.depth_group
    return lattice(
        (layer.conv.group_in // size, size * strides.channel),
        (depth.kernel, strides.plane),
        (height.kernel, height.dilation * strides.row),
        (width.kernel, width.dilation * strides.column),
    )


def pack(builder: Builder, layer: Layer) -> tuple[View, View | None]:
    return packed_weights(builder, layer.conv, layer.panels), layer.conv.bias


def cycles(layer: Layer) -> float:
    return packing_cycles(layer.conv, layer.panels, layer.conv.k)


def variants(microkernel: Microkernel, element: Element, dtype: np.dtype) -> list[Variant]:
    return [Variant.of(each, element) for each in (pack_panels, transpose_kernels)]
