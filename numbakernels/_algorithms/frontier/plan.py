"""NumPy packs the image and the mask into the kernel's flags. A dilation is the erosion of the complement."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._operations.filters import MAXIMUM, BinaryMorphology, Pass
from ..._operations.geometry import ceil_div
from ..._operations.options import Options
from ..._runtime.program import Builder, Scratch, Watch
from ..._runtime.view import View
from .. import cost
from ..algorithm import KernelPlan
from .kernel import MAY_CHANGE, VALUE, Frontier, erode_repeatedly

_FLAGS = np.dtype(np.uint8)


def declines(operation: BinaryMorphology, options: Options) -> str | None:
    return None


def _pack(border: bool, inverts: bool, padded: np.ndarray, cells: np.ndarray, x: np.ndarray, *mask: np.ndarray) -> None:
    padded.fill(border ^ inverts)
    np.not_equal(mask[0] if mask else True, 0, out=cells.view(bool))
    cells *= MAY_CHANGE
    cells += x
    if inverts:
        cells ^= VALUE


def _unpack(inverts: bool, cells: np.ndarray, y: np.ndarray) -> None:
    cells &= VALUE
    np.not_equal(cells, inverts, out=y)


def _add_pass(builder: Builder, operation: BinaryMorphology, one: Pass, padded: View, cycles: float) -> None:
    footprint, element, x, y = one.footprint, Element.of(_FLAGS), operation.x, operation.y
    box = View.dense(padded.buffer, _padded_shape(y, one), _FLAGS)
    cells = box.sliced(*(slice(start, start + size) for start, size in zip(footprint.before, y.shape, strict=True)))
    offsets = footprint.positions() @ np.array(box.strides) - cells.offset
    readers = np.union1d(-offsets // element.lanes, -(offsets // element.lanes))
    vectors = ceil_div(1 + int(np.subtract(y.shape, 1) @ box.strides), element.lanes)
    queue, inverts = Scratch(ceil_div(vectors, 2)), one.reduction == MAXIMUM
    job = Frontier(
        element=element,
        cells=cells,
        vectors=vectors,
        offsets=offsets,
        area=len(offsets),
        readers=readers,
        reader_count=len(readers),
        repeats=operation.repeats,
        first_queue=queue,
        second_queue=queue,
        watch=Watch(),
    )
    builder.numpy(partial(_pack, operation.fill, inverts), padded, cells, x, *filter(None, [operation.mask]))
    builder.task(erode_repeatedly, job, 1, cycles)
    builder.numpy(partial(_unpack, inverts), cells, y)


def _padded_shape(y: View, one: Pass) -> list[int]:
    return [size + side - 1 for size, side in zip(y.shape, one.footprint.shape, strict=True)]


def plans(operation: BinaryMorphology, options: Options) -> list[KernelPlan]:
    first, lanes = operation.passes[0], Element.of(_FLAGS).lanes
    cycles = cost.operations(operation.y.size / lanes * (2 * first.footprint.area + 20))  # of the first round

    def build(builder: Builder) -> None:
        size = max(math.prod(_padded_shape(operation.y, one)) for one in operation.passes)
        padded = builder.temporary((size + lanes,), _FLAGS)
        for number, one in enumerate(operation.passes):
            _add_pass(builder, operation._replace(x=operation.y) if number else operation, one, padded, cycles)

    return [KernelPlan(erode_repeatedly, cycles, build)]


def variants(dtype: np.dtype) -> Iterator[Variant]:
    yield Variant.of(erode_repeatedly, Element.of(_FLAGS))
