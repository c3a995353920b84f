"""Plans depthwise convolution, with any channel multiplier, and filters of single planes, on the stencils."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._microkernels.matrix import Panels
from ..._microkernels.window import Window
from ..._operations.convolution import Convolution
from ..._operations.dtypes import FLOAT32
from ..._operations.geometry import CONSTANT
from ..._operations.options import Options
from ..._operations.quantization import BYTE_TYPES
from ..._operations.reductions import WEIGHTED
from ..._runtime.program import Builder
from .. import cost
from ..gemm.packing.kernel import pack_panels
from ..gemm.packing.plan import (
    as_weights,
    convolution_job,
    copying_cycles,
    packed_weights,
    packing_cycles,
    sum_elements,
)
from ..gemm.requantization import requantizer_of
from ..offer import Offer
from ..window import is_native, window_job, writes_natively
from . import across_channels_plan, along_rows_plan
from .across_channels_plan import weight_pitch
from .reducing import Reducing

_EXACT_TERMS = 2**24 // 255**2  # float32 holds any sum of so many products of bytes


def _stencil(conv: Convolution) -> Reducing:
    work, planar = conv.work, conv.geometry.planar
    natively = is_native(conv.x, work, planar) and writes_natively(conv.y, conv.residual, work, planar)
    window, pads_with_zeros = partial(convolution_job, conv), conv.geometry.mode == CONSTANT and not conv.fill
    return Reducing(conv.geometry, conv.element, WEIGHTED, window, natively, pads_with_zeros, conv.group_in)


def channel_fault(conv: Convolution) -> str | None:
    if conv.result.dtype.kind == "c":
        return f"needs a real dtype, got {conv.result.dtype}"
    if conv.group_in != 1:
        return f"needs one input channel per group, got {conv.group_in}"
    return None


def scratch_fault(conv: Convolution) -> str | None:
    """The reason, if no stencil has enough scratch for the window of this planar layer."""
    return across_channels_plan.declines(_stencil(conv)) and along_rows_plan.declines(_stencil(conv))


def _between_bytes(conv: Convolution) -> Reducing | None:
    """A quantised layer that reads and writes bytes where they lie. It sums in float32, which is faster than int32."""
    geometry, element, epilogue = conv.geometry, Element.of(conv.x.dtype, FLOAT32), conv.requantization
    if not epilogue or not epilogue.output or epilogue.activation.chain or epilogue.addition:
        return None
    y, fills_lanes = conv.y._replace(dtype=element.stored), element.lanes <= geometry.channels == geometry.out_channels
    if not (geometry.planar or fills_lanes) or conv.k > _EXACT_TERMS:
        return None
    if not all(is_native(view, element.stored, geometry.planar) for view in (conv.x, y)):
        return None

    def window(band: tuple[int, int]) -> Window:
        job = window_job(element, geometry, band, conv.x, y, conv.fill, conv.bias)
        job.requantizer = requantizer_of(epilogue, in_place=True)
        return job

    stencil = Reducing(geometry, element, WEIGHTED, window, is_native=True, has_plain_padding=geometry.mode == CONSTANT)
    return stencil._replace(group_channels=conv.group_in)


def _elements(dtype: np.dtype) -> list[Element]:
    """Those of the plain stencils, and for bytes that of `_between_bytes`."""
    return sum_elements(dtype) + [Element.of(dtype, FLOAT32)] * (dtype in BYTE_TYPES)


class AcrossChannels:
    """Runs a layer by `across_channels`. The weights are one wide panel, with a row of all channels for each tap."""

    def _operands(self, conv: Convolution) -> tuple[Reducing, Convolution, Panels]:
        stencil = (None if conv.geometry.planar else _between_bytes(conv)) or _stencil(conv)
        panel = Panels(1, conv.geometry.out_channels, 1, weight_pitch(conv.geometry, stencil.element))
        return stencil, conv._replace(work=stencil.element.work), panel

    def declines(self, conv: Convolution, options: Options) -> str | None:
        return channel_fault(conv) or across_channels_plan.declines(self._operands(conv)[0])

    def choose(self, conv: Convolution, options: Options) -> list[Offer]:
        stencil, conv, panel = self._operands(conv)
        kernel, cycles, *_ = across_channels_plan.choose(stencil)
        return [Offer(kernel, cycles + (0 if conv.prepacked else packing_cycles(conv, panel, conv.k)), cycles)]

    def bind(self, builder: Builder, conv: Convolution, offer: Offer) -> None:
        stencil, conv, panel = self._operands(conv)
        across_channels_plan.bind(builder, stencil, packed_weights(builder, conv, panel), offer.setting)

    def variants(self, dtype: np.dtype) -> Iterator[Variant]:
        for element in _elements(dtype):
            yield Variant.of(pack_panels, Element.of(element.work))
            yield from across_channels_plan.variants(element, WEIGHTED)


class OnPlanes(NamedTuple):
    """Runs a layer by the `plan` of a stencil with pixels in the lanes. It also suits groups of a few channels.

    Channels that come last are taken apart into planes, if they are too few to fill a vector.
    """

    plan: Any
    is_depthwise: bool

    def _stencil_of(self, conv: Convolution) -> Reducing:
        planar = conv._replace(geometry=conv.geometry._replace(planar=True))
        return _between_bytes(planar) or _stencil(planar)

    def declines(self, conv: Convolution, options: Options) -> str | None:
        stencil = self._stencil_of(conv)
        if self.is_depthwise and (fault := channel_fault(conv)):
            return fault
        if not self.is_depthwise and (conv.group_in == 1 or stencil.element.work.kind != "f"):
            return "needs several channels in a group, and sums in floats"
        if not conv.geometry.planar and conv.geometry.out_channels >= conv.element.lanes:
            return "needs planes, or fewer channels than fill a vector"
        return self.plan.declines(stencil)

    def choose(self, conv: Convolution, options: Options) -> list[Offer]:
        kernel, cycles, *_ = self.plan.choose(stencil := self._stencil_of(conv))
        ranked = cycles if stencil.element.work == conv.work else cycles / cost.INT32_SLOWNESS
        taking_apart = 0 if conv.geometry.planar else 2 * (conv.x.size + conv.y.size)
        return [Offer(kernel, ranked + copying_cycles(conv) + taking_apart, cycles)]

    def bind(self, builder: Builder, conv: Convolution, offer: Offer) -> None:
        stencil = self._stencil_of(conv)
        self.plan.bind(builder, stencil, as_weights(builder, conv.weight, stencil.element.work), offer.setting)

    def variants(self, dtype: np.dtype) -> Iterator[Variant]:
        return (variant for element in _elements(dtype) for variant in self.plan.variants(element, WEIGHTED))
