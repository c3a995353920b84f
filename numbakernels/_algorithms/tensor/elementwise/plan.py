"""Plans an element-wise step, in bands that stay in the L1 cache while the chain passes over them."""

import math
from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._microkernels.chain import OPERAND_SLOTS, run_chain
from ...._operations.dtypes import work_type
from ...._operations.elementwise import Elementwise, chain_type
from ...._operations.geometry import Axis, Geometry, even_share
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import representative
from ...._runtime.tables import Offsets, lattice, table
from ...._runtime.view import View
from ... import cost
from ...machine import caches
from ...offer import Offer
from ...window import converter_for, is_native, unit_of, window_job
from .kernel import Bands, Others, Readers, elementwise

_COPY_OPERATIONS = 4
_LINK_OPERATIONS = 10  # per vector
_TRANSPOSED_SIDE = 64
_MOST_PICKS = 1024  # so that a whole row stays in the nearest cache


def _element(operation: Elementwise) -> Element:
    return Element.of((chain_type if operation.activation.chain else work_type)(operation.result.dtype))


def choose(operation: Elementwise, options: Options) -> list[Offer]:
    element, x = _element(operation), operation.x
    size = x.size * (element.work.itemsize + x.dtype.itemsize)
    per_vector = _COPY_OPERATIONS + _LINK_OPERATIONS * len(operation.activation.chain)
    return [Offer(elementwise, cost.operations(x.size / element.lanes * per_vector) + cost.streaming(size, size))]


def _reader(view: View, element: Element) -> Variant | None:
    """A converter for an operand after the first, if the chain cannot read it where it lies."""
    size = element.work.itemsize
    is_readable = view.dtype == element.work and unit_of(view) == size and view.strides[-1] in (0, size)
    return None if is_readable else converter_for(element, view.dtype, writes=False)


def _transposes(x: View, work: np.dtype) -> bool:
    swapped = x.transposed((*range(x.ndim - 2), -1, -2))
    return min(x.shape[-2:]) > 1 and not is_native(x, work, planar=True) and is_native(swapped, work, planar=True)


def _with_joined_rows(operation: Elementwise) -> tuple[Elementwise, Offsets | None]:
    """Small planes that are out of order, as in a channel shuffle, each become a row that is read by a table."""
    geometry, _, x, y, _, others = operation
    work, (*batch, _, _, height, width) = _element(operation).work, x.shape
    shape = *batch[:-1], 1, 1, *batch[-1:], height * width
    if others or not batch or height * width > _MOST_PICKS or is_native(x, work, planar=True):
        return operation, None
    rows = x._replace(shape=shape, strides=(*x.strides[:-5], 0, 0, x.strides[-5], work.itemsize))
    if not is_native(rows, work, planar=True) or unit_of(x) != work.itemsize or not y.can_reshape(shape):
        return operation, None
    axes = Axis(batch[-1], batch[-1]), Axis(height * width, height * width)
    geometry = Geometry.of(math.prod(batch[:-1]), 1, 1, True, axes)
    picks = lattice((height, x.strides[-2] // work.itemsize), (width, x.strides[-1] // work.itemsize))
    return operation._replace(geometry=geometry, x=rows, y=y.reshaped(shape)), picks


def bind(builder: Builder, operation: Elementwise, offer: Offer) -> None:
    operation, picks = _with_joined_rows(operation)
    (geometry, activation, x, y, _, others), element = operation, _element(operation)
    elements, transposes = caches().l1 // 4 // element.work.itemsize, _transposes(x, element.work)
    band = geometry.fitted_band(representative(geometry).run_band(elements, element.lanes), element.lanes)
    if picks is not None:  # the table starts at a row's first column
        typical = representative(geometry)
        band = even_share(typical.height.out, elements // typical.width.out), geometry.width.out
    elif transposes:
        rows = even_share(geometry.height.out, max(_TRANSPOSED_SIDE, elements // geometry.width.out))
        band = rows, even_share(geometry.width.out, elements // rows)
    window = window_job(element, geometry, band, x, y, activation=activation)
    window.operands = Scratch(OPERAND_SLOTS * len(others))
    streams = 2 + len(others)
    window.streams = streams if cost.pays_to_prefetch(streams * representative(y.size) * y.dtype.itemsize) else 0
    strides = [(*view.strides[-5::-1], *view.strides[-2:]) for view in others]
    absent = [None] * (len(Others._fields) - len(others))
    job = Bands(
        **vars(window),
        strip=Scratch((1 + len(others)) * band[0] * band[1]),
        transposes=transposes,
        picks=picks,
        others=Others(*others, *absent),
        other_readers=Readers(*(_reader(view, element) for view in others), *absent),
        other_count=len(others),
        batch_axes=y.ndim - 4,
        batch_sizes=table([y.shape[-5::-1]]),
        other_strides=table(strides),
    )
    builder.task(elementwise, job, geometry.bands(*band), offer.cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    element = Element.of(work_type(dtype))
    yield Variant.of(elementwise, element)
    if dtype.kind == "f":
        yield Variant.of(run_chain, element)
