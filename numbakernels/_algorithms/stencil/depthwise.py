"""Depthwise convolution, with any channel multiplier, and filters of single planes. The kernels are the stencils'."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._microkernels.matrix import Panels
from ..._microkernels.stencil import WEIGHTED
from ..._microkernels.window import Window
from ..._operations.convolution import Convolution
from ..._operations.dtypes import FLOAT32
from ..._operations.geometry import CONSTANT
from ..._operations.options import Options
from ..._operations.quantization import BYTE_TYPES, Requantization
from ..algorithm import KernelPlan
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
from ..window import is_native, window_job, writes_natively
from . import plan as stencils
from .across_channels_plan import plan_across_channels, weight_pitch
from .reducing import Reducing

_EXACT_TAPS = 2**24 // 255**2  # float32 holds any sum of so many products of bytes


def _stencil(conv: Convolution) -> Reducing:
    work, planar = conv.work, conv.geometry.planar
    natively = is_native(conv.x, work, planar) and writes_natively(conv.y, conv.residual, work, planar)
    return Reducing(
        conv.geometry,
        conv.element,
        WEIGHTED,
        partial(convolution_job, conv),
        natively,
        conv.geometry.mode == CONSTANT and not conv.fill,
        conv.group_in,
    )


def channel_fault(conv: Convolution) -> str | None:
    if conv.result.dtype.kind == "c":
        return f"needs a real dtype, got {conv.result.dtype}"
    if conv.group_in != 1:
        return f"needs one input channel per group, got {conv.group_in}"
    return None


def declines(conv: Convolution, options: Options) -> str | None:
    return channel_fault(conv) or stencils.declines(_stencil(conv))


def along_rows(conv: Convolution) -> list[KernelPlan]:
    """Channels that come last are taken apart into planes if they are too few to fill a vector."""
    geometry, cycles = conv.geometry, copying_cycles(conv)
    if not geometry.planar:
        if geometry.out_channels >= conv.element.lanes:
            return []
        conv, cycles = conv._replace(geometry=geometry._replace(planar=True)), cycles + 2 * (conv.x.size + conv.y.size)
    weights = partial(as_weights, view=conv.weight, dtype=conv.work)
    return [plan for each in stencils.plans_on_planes(_stencil(conv)) for plan in each.if_affordable(weights, cycles)]


def _across_channels(conv: Convolution, stencil: Reducing) -> list[KernelPlan]:
    """The weights are one wide panel: a row of all the channels for each tap."""
    panel = Panels(1, conv.geometry.out_channels, 1, weight_pitch(conv.geometry, conv.element))
    packing = 0 if conv.prepacked else packing_cycles(conv, panel, conv.k)
    return plan_across_channels(stencil).if_affordable(lambda builder: packed_weights(builder, conv, panel), packing)


def _between_bytes(conv: Convolution, epilogue: Requantization) -> list[KernelPlan]:
    """It reads and writes them where they lie, and sums in float32, which multiplies faster than int32 does."""
    geometry, element = conv.geometry, Element.of(conv.x.dtype, FLOAT32)
    if not epilogue.output or epilogue.activation.chain or epilogue.addition or geometry.taps > _EXACT_TAPS:
        return []
    y = conv.y._replace(dtype=element.stored)
    if geometry.planar or not element.lanes <= geometry.channels == geometry.out_channels:
        return []
    if not all(is_native(view, element.stored, planar=False) for view in (conv.x, y)):
        return []

    def window(band: tuple[int, int]) -> Window:
        job = window_job(element, geometry, band, conv.x, y, conv.fill, conv.bias)
        job.requantizer = requantizer_of(epilogue, in_place=True)
        return job

    stencil = Reducing(geometry, element, WEIGHTED, window, is_native=True, has_plain_padding=False)
    return _across_channels(conv._replace(work=FLOAT32), stencil)


def plans(conv: Convolution, options: Options) -> list[KernelPlan]:
    between_bytes = _between_bytes(conv, conv.requantization) if conv.requantization else []
    return between_bytes or _across_channels(conv, _stencil(conv)) + along_rows(conv)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    for element in sum_elements(dtype):
        yield Variant.of(pack_panels, element)
        yield from stencils.variants(element, WEIGHTED)
    if dtype in BYTE_TYPES:
        yield Variant.of(pack_panels, Element.of(FLOAT32))
        yield from stencils.variants_across_channels(Element.of(dtype, FLOAT32), WEIGHTED)
