"""Plans a covariance. Its parts do not depend on the threads, so neither do its bits."""

import math
from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.covariance import Covariance, part_length
from ...._operations.dtypes import work_type
from ...._operations.geometry import ceil_div, even_share, round_up
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import representative
from ... import cost
from ...matrices import aligned, matrices_of
from ...offer import Offer
from .kernel import Covarying, covariances_in_planes, covariances_of_pixels

_LEAST_LEAD = 8  # pixels
_LEAST_VECTORS, _MOST_CHANNELS = 4, 1024  # of a pixel, in an item


def choose(covariance: Covariance, options: Options) -> list[Offer]:
    x, kernel = covariance.a, covariances_of_pixels if covariance.has_channels_last else covariances_in_planes
    arithmetic = cost.operations(3 * x.size / Element.of(x.dtype).lanes + 20 * covariance.y.size)
    return [Offer(kernel, arithmetic + cost.streaming(x.nbytes, x.nbytes))]


def bind(builder: Builder, covariance: Covariance, offer: Offer) -> None:
    has_channels_last, a, a_centre, b, b_centre, y, _ = covariance
    (*batch, channels, parts), element, typical = y.shape, Element.of(y.dtype), representative(y)
    share = int(cost.share_of_item(offer.cycles, builder.workers) * typical.size)
    chunk = even_share(typical.shape[-2], share)
    if has_channels_last:
        chunk = round_up(min(max(chunk, _LEAST_VECTORS * element.lanes), _MOST_CHANNELS), element.lanes)
    job = Covarying(
        element=element,
        a=matrices_of(a),
        a_centre=matrices_of(aligned(builder, a_centre)),
        b=matrices_of(b),
        b_centre=matrices_of(aligned(builder, b_centre)),
        y=matrices_of(y),
        channels=channels,
        cells=a.shape[-1],
        part_length=part_length(has_channels_last),
        chunk=chunk,
        lead=max(_LEAST_LEAD, cost.PAGE_BYTES // (min(chunk, typical.shape[-2]) * y.dtype.itemsize)),
        a_centres=Scratch(chunk * has_channels_last),
        b_centres=Scratch(chunk * has_channels_last),
        sums=Scratch(chunk * has_channels_last),
    )
    builder.task(offer.kernel, job, math.prod(batch) * parts * ceil_div(channels, chunk), offer.cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    if dtype.kind == "f":
        element = Element.of(work_type(dtype))
        yield from (Variant.of(task, element) for task in (covariances_in_planes, covariances_of_pixels))
