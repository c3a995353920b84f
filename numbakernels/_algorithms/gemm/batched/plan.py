"""Plans a batched product. Unlike a convolution's, its Program is for a size class of the right factors too."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ...._codegen.cpu import vector_path
from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._microkernels.matrix import Panels
from ...._microkernels.shapes import Matrices
from ...._operations.convolution import DENSE
from ...._operations.geometry import ceil_div, even_share, fitted, round_up
from ...._operations.options import Options
from ...._operations.products import BatchedProduct
from ...._runtime.program import Builder, Scratch, assign
from ...._runtime.sizes import representative
from ...._runtime.tables import lattice
from ...._runtime.view import View
from ... import cost
from ...matrices import aligned, matrices_of
from ...offer import Offer
from ..packing.plan import product_job, sum_elements
from .kernel import Batched, MatrixPacking, batched_product, pack_matrices

_MOST_ROWS = 96  # in an item, which share each read of the panels


def _panels(right: View) -> Panels:
    lanes, (*batch, _, columns) = Element.of(right.dtype).lanes, right.shape
    width = lanes * even_share(ceil_div(representative(columns), lanes), vector_path().tile_vectors)
    return Panels(math.prod(batch), columns, ceil_div(columns, width), width)


def product_cycles(rows: int, right: View) -> float:
    """`rows` is the number of rows in each left factor."""
    panels, block = _panels(right), min(max(rows, 1), _MOST_ROWS)
    vectors = panels.width // Element.of(right.dtype).lanes
    return panels.groups * panels.number * rows / block * cost.product(block, vectors, right.shape[-2])


def _packed(builder: Builder, right: View, panels: Panels) -> View:
    element, k, count = Element.of(right.dtype), right.shape[-2], panels.groups * panels.number
    packed = builder.temporary((count, k, panels.width), right.dtype)
    job = MatrixPacking(element=element, source=matrices_of(aligned(builder, right)), y=packed, panels=panels, k=k)
    builder.task(pack_matrices, job, count, cost.transposes(*representative((count, panels.width, k)), element))
    return packed


def rows_in_a_block(y: View, cycles: float, workers: int, most: int = _MOST_ROWS) -> int:
    """Whole register tiles, and few enough for each worker to get several items."""
    (*batch, rows, _), tile = representative(y.shape), vector_path().tile_rows
    share = int(cost.share_of_item(cycles, workers) * math.prod(batch) * rows)
    return fitted(y.shape[-2], round_up(even_share(rows, min(share, most, _MOST_ROWS)), tile), tile)


def items_of(job: Batched) -> int:
    return job.panels.groups * ceil_div(job.rows, job.block)


def batched_job(builder: Builder, left: Matrices, right: View, results: Matrices, rows: int, block: int) -> Batched:
    """Adds the task that packs the right factors. A convolution of one number stands in for the job's window."""
    panels, number = _panels(right), View.dense(right.buffer, (1, 1, 1), right.dtype)
    window = DENSE.describe(number, number, None, None, None)
    starts, offsets = lattice((block, left.row)), lattice((right.shape[-2], left.column))
    product = product_job(window, (1, 1), panels, _packed(builder, right, panels), starts, offsets)
    return Batched(
        **vars(product), left=left, results=results, rows=rows, block=block, sums=Scratch(block * panels.width)
    )


@contextmanager
def results_in(builder: Builder, y: View) -> Iterator[Matrices]:
    """Where to write the result. If its columns are not adjacent, a step after the caller's copies it there."""
    is_in_rows = y.shape[-1] == 1 or y.strides[-1] == y.dtype.itemsize
    results = matrices_of(target := y if is_in_rows else builder.temporary(y.shape, y.dtype))
    yield results._replace(row=results.row if y.shape[-2] > 1 else 1)  # to the product, a stride of 0 means no result
    if not is_in_rows:
        builder.numpy(assign, y, target)


def choose(operation: BatchedProduct, options: Options) -> list[Offer]:
    return [Offer(batched_product, product_cycles(operation.a.shape[-2], operation.b))]


def bind(builder: Builder, operation: BatchedProduct, offer: Offer) -> None:
    a, b, y, _ = operation
    left, block = matrices_of(aligned(builder, a)), rows_in_a_block(y, offer.cycles, builder.workers)
    with results_in(builder, y) as results:
        job = batched_job(builder, left, b, results, y.shape[-2], block)
        builder.task(batched_product, job, items_of(job), offer.cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    for element in sum_elements(dtype) if dtype.kind == "f" else ():
        yield from (Variant.of(task, element) for task in (pack_matrices, batched_product))
