"""The packer that `Microkernel` describes, for the product of one point. It transforms the direct product's weights."""

from ...._codegen.dot import HALVES
from ...._operations.dtypes import INT32
from ...._operations.geometry import Strides
from ...._runtime.program import Builder
from ...._runtime.tables import Offsets, lattice
from ...._runtime.view import View
from ... import cost
from ...gemm.direct.layer import Layer
from ...gemm.int8 import plan as int8
from ...gemm.int8.kernel import WORD_BYTES
from .kernel import POINTS, IntegerPacking, pack_integer_winograd


def steps(layer: Layer) -> int:
    return layer.conv.group_in // HALVES


def offsets(layer: Layer, strides: Strides) -> Offsets:
    return lattice((steps(layer), WORD_BYTES))


def _transforming_cycles(layer: Layer) -> float:
    return cost.runs(layer.panels.number * POINTS, steps(layer) * layer.panels.width, layer.conv.element, copies=3)


def cycles(layer: Layer) -> float:
    return int8.cycles(layer) + _transforming_cycles(layer)


def pack(builder: Builder, layer: Layer) -> tuple[View, View | None]:
    conv, panels, size = layer.conv, layer.panels.number, steps(layer) * layer.panels.width

    def write(maker: Builder, points: View) -> None:
        job = IntegerPacking(element=conv.element, source=int8.pack(maker, layer)[0], y=points, size=size)
        maker.task(pack_integer_winograd, job, panels, _transforming_cycles(layer))

    return builder.from_weights(("integer winograd", conv.weight), (panels, POINTS, size), INT32, write), conv.bias
