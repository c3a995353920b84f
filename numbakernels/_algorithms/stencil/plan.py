"""The plans of the kernels that depthwise convolution and vector pooling share."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._microkernels.stencil import WEIGHTED
from .. import cost
from .across_channels import across_channels, reduce_row
from .across_channels_plan import plan_across_channels
from .along_rows import along_rows, reduce_plane
from .along_rows_plan import plan_along_rows
from .in_place import planes_in_place, square_windows, takes_dilation
from .in_place_plan import TILE_ROWS, plan_in_place
from .reducing import (
    WIDEST_FOR_PAIRS,
    Reducing,
    StencilPlan,
    has_pairs,
    inner_loop,
    is_rounded,
    known_windows,
    masked_widths,
)


def plans_on_planes(stencil: Reducing) -> list[StencilPlan]:
    return [plan_along_rows(stencil), *plan_in_place(stencil)]


def plans(stencil: Reducing) -> list[StencilPlan]:
    return [plan_across_channels(stencil), *(plans_on_planes(stencil) if stencil.geometry.planar else [])]


def declines(stencil: Reducing) -> str | None:
    return cost.beyond_scratch(min(plan.scratch_bytes for plan in plans(stencil)))


def _inner_loops(leaf: Callable[..., Any], element: Element, reduction: int) -> Iterator[Variant]:
    yield from (inner_loop(leaf, element, reduction, known) for known in (None, *known_windows(element, reduction)))
    if is_rounded(element, reduction):
        yield inner_loop(leaf, element, reduction, None, in_blocks=True)


def variants_across_channels(element: Element, reduction: int) -> Iterator[Variant]:
    yield Variant.of(across_channels, element)
    yield from _inner_loops(reduce_row, element, reduction)
    for known in (None, *known_windows(element, reduction)):
        yield from (inner_loop(reduce_row, element, reduction, known, masked_lanes=n) for n in masked_widths(element))
        if has_pairs(element) and (known is None or known[0] <= WIDEST_FOR_PAIRS):
            yield inner_loop(reduce_row, element, reduction, known, in_pairs=True)


def variants(element: Element, reduction: int) -> Iterator[Variant]:
    yield from variants_across_channels(element, reduction)
    yield Variant.of(along_rows, element)
    yield from _inner_loops(reduce_plane, element, reduction)
    flatness = [False] if reduction == WEIGHTED else [False, True]
    for (taps, stride), is_flat, rows in itertools.product(square_windows(element, reduction), flatness, TILE_ROWS):
        constants = {"reduction": reduction, "taps": taps, "stride": stride, "is_flat": is_flat, "tile_rows": rows}
        yield Variant.of(planes_in_place, element, is_dilated=False, **constants)
        if takes_dilation(reduction, taps, stride):
            yield Variant.of(planes_in_place, element, is_dilated=True, **constants)
