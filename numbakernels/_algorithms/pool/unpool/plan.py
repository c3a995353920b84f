"""Plans unpooling. NumPy checks the indices and zeroes the result before the kernel runs."""

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.dtypes import INT64
from ...._operations.geometry import ceil_div, even_share
from ...._operations.options import Options
from ...._operations.unpooling import Unpooling
from ...._runtime.program import Builder
from ...offer import Offer
from ...window import access_to, is_native, strides_of, window_job
from .kernel import Unpool, unpool

_PIXEL_BYTES = 256  # threads that shared a cache line would fight over it


def choose(unpooling: Unpooling, options: Options) -> list[Offer]:
    return [Offer(unpool, 10.0 * unpooling.x.size)]


def _prepare(rank: int, indices: np.ndarray, y: np.ndarray) -> None:
    plane, cells = y.shape[-rank:], math.prod(y.shape[-rank:])
    for extreme in (int(indices.min(initial=0)), int(indices.max(initial=0))):
        if not -1 <= extreme < cells:
            raise ValueError(
                f"indices must lie from -1 to {cells - 1} for a plane of {plane}, got {extreme}. Check output_size."
            )
    y.fill(0)


def bind(builder: Builder, unpooling: Unpooling, offer: Offer) -> None:
    (geometry, rank, x, indices, y, _), word = unpooling, unpooling.y.dtype
    job = Unpool(
        **vars(window_job(Element.of(word), geometry, (1, 1), x, y)),
        indices=indices,
        index_strides=strides_of(indices, geometry.planar),
        index_reader=access_to(indices, Element.of(INT64), is_native(indices, INT64, geometry.planar)),
        chunk=1 if geometry.planar else even_share(geometry.channels, _PIXEL_BYTES // word.itemsize),
    )
    builder.numpy(partial(_prepare, rank), indices, y)
    builder.task(unpool, job, geometry.images * ceil_div(geometry.channels, job.chunk), offer.cycles)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    yield Variant.of(unpool, Element.of(f"u{dtype.itemsize}"))
