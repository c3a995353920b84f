"""Splits a dilated or a strided layer into its phases, over which the kernel is dense and Winograd applies."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.convolution import Convolution
from ...._operations.dtypes import work_type
from ...._operations.options import Options
from ...._runtime.program import Builder
from ...offer import Offer
from ...tensor.im2col.kernel import unfold
from . import dilated, strided
from .kernel import from_mosaic, to_mosaic


def _splitting(conv: Convolution) -> Any:
    return strided if any(axis.stride > 1 for axis in conv.geometry.axes) else dilated


def declines(conv: Convolution, options: Options) -> str | None:
    if options.winograd_padding != "any":
        return f'is switched off by the option winograd_padding="{options.winograd_padding}"'
    return _splitting(conv).declines(conv, options)


def choose(conv: Convolution, options: Options) -> list[Offer]:
    return _splitting(conv).choose(conv, options)


def bind(builder: Builder, conv: Convolution, offer: Offer) -> None:
    _splitting(conv).bind(builder, conv, offer)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    if dtype.kind == "f":
        yield from (Variant.of(task, Element.of(work_type(dtype))) for task in (to_mosaic, from_mosaic, unfold))
