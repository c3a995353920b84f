"""Plans attention, as two batched products that meet in each worker's scratch."""

from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._microkernels.chain import OPERAND_SLOTS
from ...._microkernels.shapes import Matrices
from ...._microkernels.window import Window
from ...._operations.activation import Activation
from ...._operations.chain import Chain
from ...._operations.geometry import Axis, Geometry, skewed
from ...._operations.options import Options
from ...._operations.products import MOST_MASKS, Attention
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import representative
from ...._runtime.view import View
from ... import cost
from ...machine import caches
from ...matrices import aligned, matrices_of
from ...offer import Offer
from ...window import window_job
from ..batched.plan import batched_job, items_of, product_cycles, results_in, rows_in_a_block
from ..packing.plan import sum_elements
from .kernel import Attending, attend

_SOFTMAX_OPERATIONS = 30  # for each vector of scores
_LEAST_ROWS = 12  # in a block, however many keys there are, so that each is worth reading
_ABSENT = Matrices(None, None, 0, 0)


def choose(attention: Attention, options: Options) -> list[Offer]:
    queries, keys, values = attention.queries, attention.keys, attention.values
    vectors = queries.size / queries.shape[-1] * keys.shape[-1] / Element.of(keys.dtype).lanes
    products = sum(product_cycles(queries.shape[-2], right) for right in (keys, values))
    return [Offer(attend, products + cost.operations(_SOFTMAX_OPERATIONS * vectors))]


def _chain_job(chain: Chain, like: View) -> Window:
    """A job that serves only to run the chain, so one number stands in for its arrays."""
    number, geometry = View.dense(like.buffer, (1,) * 4, like.dtype), Geometry.of(1, 1, 1, True, (Axis(),))
    job = window_job(
        Element.of(like.dtype), geometry, (1, 1), number, number, -np.inf, activation=Activation(chain=chain)
    )
    job.operands = Scratch(OPERAND_SLOTS * MOST_MASKS)
    return job


def _mask(builder: Builder, mask: View, shape: tuple[int, ...]) -> Matrices:
    """A chain reads an operand whose columns are adjacent, or are all the same."""
    view = mask.broadcast(shape)
    if not view.aligned or view.strides[-1] not in (0, view.dtype.itemsize):
        view = builder.dense(view.unbroadcast(), view.dtype).broadcast(shape)
    return matrices_of(view)


def bind(builder: Builder, attention: Attention, offer: Offer) -> None:
    scoring, sharing, queries, keys, values, masks, y, _ = attention
    element, rows, shape = Element.of(y.dtype), y.shape[-2], (*y.shape[:-1], keys.shape[-1])
    pitch = skewed(keys.shape[-1], element.lanes)
    row_bytes = representative(pitch) * y.dtype.itemsize
    block = rows_in_a_block(y, offer.cycles, builder.workers, max(caches().l2 // 4 // row_bytes, _LEAST_ROWS))
    first, second, third = [_mask(builder, mask, shape) for mask in masks] + [_ABSENT] * (MOST_MASKS - len(masks))
    with results_in(builder, y) as results:
        job = Attending(
            element=element,
            by_keys=batched_job(builder, matrices_of(aligned(builder, queries)), keys, _ABSENT, rows, block),
            by_values=batched_job(builder, _ABSENT._replace(row=pitch, column=1), values, results, rows, block),
            scoring=_chain_job(scoring, y),
            sharing=_chain_job(sharing, y),
            first_mask=first,
            second_mask=second,
            third_mask=third,
            masks=len(masks),
            scores=Scratch(block * pitch),
            pitch=pitch,
            rows_in_cache=max(caches().l1 // 4 // row_bytes, 1),
            of_rows=Scratch(block),
        )
        builder.task(attend, job, items_of(job.by_keys), offer.cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    return (Variant.of(attend, element) for element in sum_elements(dtype) if dtype.kind == "f")
