"""Plans the gradient of max pooling. Indices that are out of range raise an error after the kernel has run."""

import math
from collections.abc import Iterator

import numpy as np

from ...._codegen.cpu import LINE_BYTES
from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.dtypes import INT64, work_type
from ...._operations.geometry import ceil_div, round_up
from ...._operations.options import Options
from ...._operations.pool_gradients import MaximumGradient
from ...._runtime.program import Builder, Scratch, Watch, assign
from ...._runtime.sizes import representative
from ... import cost
from ...offer import Offer
from .kernel import Routing, route_maxima


def _refuse_strays(strays: np.ndarray, y: np.ndarray) -> None:
    if np.count_nonzero(strays):
        cells, count = math.prod(y.shape[-3:]), strays.sum()
        raise ValueError(f"indices must lie from -1 to {cells - 1}, but {count} of them do not. Check input_size.")


def bind(builder: Builder, gradient: MaximumGradient, offer: Offer) -> None:
    work, lead = work_type(gradient.y.dtype), range(gradient.y.ndim - 4)
    order = (*lead, -4, -3, -2, -1) if gradient.planar else (*lead, -3, -2, -1, -4)
    x, indices, y = (view.transposed(order) for view in (gradient.x, gradient.indices, gradient.y))
    channels = 1 if gradient.planar else y.shape[-1]
    windows, cells = (math.prod(view.shape[-3:]) for view in (gradient.x, gradient.y))
    images = math.prod(y.shape[: -3 if gradient.planar else -4])
    item_images = max(1, int(representative(images) * cost.share_of_item(offer.cycles, builder.workers)))
    # Threads that shared a cache line would fight over it.
    chunk = round_up(ceil_div(channels, ceil_div(builder.workers, images)), LINE_BYTES // work.itemsize)
    items = ceil_div(images, item_images) * ceil_div(channels, chunk)
    sums, strays = y if y.is_dense(work) else builder.temporary(y.shape, work), builder.temporary((items,), INT64)
    job = Routing(
        element=Element.of(work),
        x=builder.dense(x, work),
        indices=builder.dense(indices, INT64),
        y=sums,
        carries=Scratch(cells),
        crowded=Scratch(chunk),
        strays=strays,
        watch=Watch(),
        images=images,
        windows=windows,
        cells=cells,
        channels=channels,
        item_images=item_images,
        chunk=chunk,
    )
    builder.task(route_maxima, job, items, offer.cycles)
    builder.numpy(_refuse_strays, strays, gradient.y)
    if sums != y:
        builder.numpy(assign, y, sums)


def choose(gradient: MaximumGradient, options: Options) -> list[Offer]:
    return [Offer(route_maxima, 3 * gradient.x.size + gradient.y.size / 2)]


def variants(dtype: np.dtype) -> Iterator[Variant]:
    if dtype.kind == "f":
        yield Variant.of(route_maxima, Element.of(work_type(dtype)))
