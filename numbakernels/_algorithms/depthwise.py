"""Depthwise convolution, with any channel multiplier, and filters of single planes. The kernels are the stencils'."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from .._codegen.jit import Variant
from .._microkernels.matrix import Panels
from .._microkernels.stencil import WEIGHTED
from .._operations.convolution import Convolution
from .._operations.geometry import CONSTANT
from .._operations.options import Options
from .algorithm import KernelPlan
from .panels.kernel import pack_panels
from .panels.plan import as_weights, convolution_job, copying_cycles, packed_weights, packing_cycles, sum_elements
from .stencils import plan as stencils
from .stencils.across_channels_plan import plan_across_channels, weight_pitch
from .stencils.reducing import Reducing
from .window import is_native, writes_natively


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


def _across_channels(conv: Convolution) -> list[KernelPlan]:
    """The weights are one wide panel: a row of all the channels for each tap."""
    panel = Panels(1, conv.geometry.out_channels, 1, weight_pitch(conv.geometry, conv.element))
    packing = 0 if conv.prepacked else packing_cycles(conv, panel, conv.k)
    plan = plan_across_channels(_stencil(conv))
    return plan.if_affordable(lambda builder: packed_weights(builder, conv, panel), packing)


def plans(conv: Convolution, options: Options) -> list[KernelPlan]:
    return _across_channels(conv) + along_rows(conv)


def variants(dtype: np.dtype) -> Iterator[Variant]:
    for element in sum_elements(dtype):
        yield Variant.of(pack_panels, element)
        yield from stencils.variants(element, WEIGHTED)
