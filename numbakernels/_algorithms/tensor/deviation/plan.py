"""Plans the mean squared deviation. Its parts do not depend on the threads, so neither do its bits."""

import math
from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.deviation import Deviation, part_length
from ...._operations.dtypes import work_type
from ...._operations.geometry import ceil_div, even_share, round_up
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import representative
from ... import cost
from ...matrices import aligned, matrices_of
from ...offer import Offer
from .kernel import Deviating, deviations_in_planes, deviations_of_pixels

_LEAST_VECTORS, _MOST_CHANNELS = 4, 1024  # of a pixel, in an item


def choose(deviation: Deviation, options: Options) -> list[Offer]:
    x, kernel = deviation.x, deviations_of_pixels if deviation.has_channels_last else deviations_in_planes
    arithmetic = cost.operations(3 * x.size / Element.of(x.dtype).lanes + 20 * deviation.y.size)
    return [Offer(kernel, arithmetic + cost.streaming(x.nbytes, x.nbytes))]


def bind(builder: Builder, deviation: Deviation, offer: Offer) -> None:
    has_channels_last, x, centre, y, _ = deviation
    (*batch, channels, parts), element, typical = y.shape, Element.of(x.dtype), representative(y)
    share = int(cost.share_of_item(offer.cycles, builder.workers) * typical.size)
    chunk = even_share(typical.shape[-2], share)
    if has_channels_last:
        chunk = round_up(min(max(chunk, _LEAST_VECTORS * element.lanes), _MOST_CHANNELS), element.lanes)
    job = Deviating(
        element=element,
        x=matrices_of(x),
        centre=matrices_of(aligned(builder, centre)),
        y=matrices_of(y),
        channels=channels,
        cells=x.shape[-1],
        part_length=part_length(has_channels_last),
        chunk=chunk,
        centres=Scratch(chunk * has_channels_last),
        sums=Scratch(chunk * has_channels_last),
    )
    builder.task(offer.kernel, job, math.prod(batch) * parts * ceil_div(channels, chunk), offer.cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    if dtype.kind == "f":
        element = Element.of(work_type(dtype))
        yield from (Variant.of(task, element) for task in (deviations_in_planes, deviations_of_pixels))
