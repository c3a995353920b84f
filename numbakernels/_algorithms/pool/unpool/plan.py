"""Unpooling has one way to run. The result is already zeroed, and the indices checked."""

from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.dtypes import INT64
from ...._operations.geometry import ceil_div, even_share
from ...._operations.options import Options
from ...._operations.unpooling import Unpooling
from ...._runtime.program import Builder
from ...algorithm import KernelPlan
from ...window import access_to, is_native, strides_of, window_job
from .kernel import Unpool, unpool

_PIXEL_BYTES = 256  # threads that shared a cache line would fight over it


def declines(unpooling: Unpooling, options: Options) -> str | None:
    return None


def plans(unpooling: Unpooling, options: Options) -> list[KernelPlan]:
    geometry, word, cycles = unpooling.geometry, unpooling.y.dtype, 10.0 * unpooling.x.size

    def build(builder: Builder) -> None:
        job = Unpool(
            **vars(window_job(Element.of(word), geometry, (1, 1), unpooling.x, unpooling.y)),
            indices=unpooling.indices,
            index_strides=strides_of(unpooling.indices, geometry.planar),
            index_reader=access_to(
                unpooling.indices, Element.of(INT64), is_native(unpooling.indices, INT64, geometry.planar)
            ),
            chunk=1 if geometry.planar else even_share(geometry.channels, _PIXEL_BYTES // word.itemsize),
        )
        builder.task(unpool, job, geometry.images * ceil_div(geometry.channels, job.chunk), cycles)

    return [KernelPlan(unpool, cycles, build)]


def variants(dtype: np.dtype) -> Iterator[Variant]:
    yield Variant.of(unpool, Element.of(f"u{dtype.itemsize}"))
