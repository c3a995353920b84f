"""Plans convolution as matrix-vector products, for a few images that one window covers entirely."""

from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._operations.convolution import Convolution
from ...._operations.geometry import Axis, Geometry, ceil_div, even_share, round_up
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.view import View
from ... import cost
from ...offer import Offer
from ..packing.plan import as_weights, convolution_job, copying_cycles, sum_elements
from .kernel import ROWS, Dots, dot_products

_MOST_IMAGES = 8
_LONGEST_SUM = 1 << 20  # the sum of its blocks then needs no carry
_WEIGHTS_PER_ITEM = 1 << 16


def _as_row(view: View, images: int) -> View:
    """The batch as one row of pixels, each of which has all the elements of an image as its channels."""
    return view.reshaped((images, view.size // images, 1, 1)).transposed((1, 2, 3, 0))


def _fits(conv: Convolution) -> bool:
    geometry, views = conv.geometry, [view for view in (conv.x, conv.y, conv.residual) if view]
    is_whole = all(
        (axis.out, axis.before, axis.kernel) == (1, 0, axis.size) and (axis.dilation == 1 or axis.kernel == 1)
        for axis in geometry.axes
    )
    if not is_whole or conv.groups > 1 or not 0 < geometry.images <= _MOST_IMAGES or conv.k > _LONGEST_SUM:
        return False
    return all(view.can_reshape((geometry.images, view.size // geometry.images)) for view in views)


def declines(conv: Convolution, options: Options) -> str | None:
    return None if _fits(conv) else f"needs at most {_MOST_IMAGES} images that one window covers"


def choose(conv: Convolution, options: Options) -> list[Offer]:
    size = conv.weight_count * conv.work.itemsize
    arithmetic = cost.operations(conv.y.size * (2.3 * ceil_div(conv.k, conv.element.lanes) + 10))
    return [Offer(dot_products, cost.overlapped(arithmetic, cost.streaming(size, size)) + copying_cycles(conv))]


def bind(builder: Builder, conv: Convolution, offer: Offer) -> None:
    images, outputs = conv.geometry.images, conv.geometry.out_channels
    row = conv._replace(
        geometry=Geometry(1, conv.k, outputs, False, Axis(), Axis(), Axis(images, images)),
        x=_as_row(conv.x, images),
        y=_as_row(conv.y, images),
        residual=conv.residual and _as_row(conv.residual, images),
    )
    chunk = round_up(even_share(outputs, _WEIGHTS_PER_ITEM // conv.k), ROWS)
    job = Dots(
        **vars(convolution_job(row, (1, images))),
        weights=as_weights(builder, conv.weight, conv.work),
        chunk=chunk,
        pixels=Scratch(images * conv.k),
        sums=Scratch(images * chunk),
    )
    builder.task(dot_products, job, ceil_div(outputs, chunk), offer.cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    return (Variant.of(dot_products, element) for element in sum_elements(dtype))
