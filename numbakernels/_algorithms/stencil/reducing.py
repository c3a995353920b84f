"""A depthwise convolution or a pool as the stencils see it, and what their plans share.

A stencil's plan is like any kernel's (`offer.py`), but it takes a `Reducing`, and its `bind` the weights too.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ..._codegen.cpu import has_masked_loads, vector_path
from ..._codegen.jit import Variant
from ..._codegen.types import Element
from ..._microkernels.stencil import NEIGHBOURS
from ..._microkernels.summation import block_terms
from ..._microkernels.window import Window
from ..._operations.geometry import Axis, Geometry, even_share, extent, round_up
from ..._operations.reductions import MEAN, WEIGHTED
from ..._runtime.program import Scratch
from ..._runtime.sizes import representative
from ..._runtime.view import View
from .. import cost
from .kernel import Stencil

WIDEST_BAND = 1024
WIDEST_FOR_PAIRS = 3  # taps
TERMS_PER_ITEM = 1 << 28  # Ctrl-C waits for an item to end


def known_windows(element: Element, reduction: int) -> tuple[tuple[int, int], ...]:
    """The (taps, stride) pairs that get a loop of their own, in which neighbours share loads."""
    if reduction == WEIGHTED:
        return ((2, 1), (3, 1), (3, 2), (5, 1), (5, 2), (7, 1)) if element.work.kind == "f" else ()
    return ((2, 2), (3, 1), (3, 2)) if element.work.kind == "f" or element.work.itemsize == 1 else ()


def masked_widths(element: Element) -> list[int]:
    """The lanes of the masked vectors for few channels. The shortest is the quickest, and holds a pixel's colours."""
    return [16 // element.work.itemsize, element.lanes] if has_masked_loads(element.stored) else []


def has_pairs(element: Element) -> bool:
    """Whether vectors can be read in pairs. Two of AVX2's use up a cache line, so it need not stay in the cache."""
    return vector_path().isa == "avx2" and element.stored.kind == "f"


def is_rounded(element: Element, reduction: int) -> bool:
    return reduction in (WEIGHTED, MEAN) and element.stored.kind == "f"


def inner_loop(
    leaf: Callable[..., Any],
    element: Element,
    reduction: int,
    known: tuple[int, int] | None,
    in_blocks: bool = False,
    masked_lanes: int = 0,
    in_pairs: bool = False,
) -> Variant:
    taps, stride = known or (0, 0)
    return Variant.of(
        leaf,
        element,
        reduction=reduction,
        known_taps=taps,
        known_stride=stride,
        masked_lanes=masked_lanes,
        in_pairs=in_pairs,
        is_short=not in_blocks,
    )


def inner_loops(leaf: Callable[..., Any], element: Element, reduction: int) -> Iterator[Variant]:
    yield from (inner_loop(leaf, element, reduction, known) for known in (None, *known_windows(element, reduction)))
    if is_rounded(element, reduction):
        yield inner_loop(leaf, element, reduction, None, in_blocks=True)


class Reducing(NamedTuple):
    """A convolution or a pool, as these kernels see it."""

    geometry: Geometry
    element: Element
    reduction: int
    window: Callable[[tuple[int, int]], Window]  # its job, for a band of this size
    is_native: bool  # whether no operand needs converting
    has_plain_padding: bool  # a constant, which for a sum of floats is 0
    group_channels: int = 1
    count_padding: bool = False
    divisor: int = 0

    @property
    def multiplier(self) -> int:
        return self.geometry.out_channels * self.group_channels // self.geometry.channels

    def job(self, window: Window, weights: View | None, strip: Scratch, chunk: int, **fields: Any) -> Stencil:
        """`fields` are those that differ among the stencils."""
        defaults: dict[str, Any] = {"lines": 0, "offsets": None, "strip_row": 0, "neighbours_in_pairs": 0, "area": 0}
        return Stencil(
            **defaults | fields,
            chunk=chunk,
            **vars(window),
            count_padding=self.count_padding,
            divisor=self.divisor,
            weights=weights,
            averages=self.reduction == MEAN,
            column_counts=Scratch(round_up(window.band_columns, self.element.lanes), zeroed=self.reduction == MEAN),
            row_counts=Scratch(window.band_rows + NEIGHBOURS, zeroed=self.reduction == MEAN),
            strip=strip,
            multiplier=self.multiplier,
        )

    @property
    def terms(self) -> int:
        """The number of terms in one window."""
        return self.geometry.taps * self.group_channels

    @property
    def in_blocks(self) -> bool:
        return is_rounded(self.element, self.reduction) and self.terms > block_terms(self.element.work)

    def known(self, axis: Axis) -> tuple[int, int] | None:
        window = axis.kernel, axis.stride
        is_known = axis.dilation == 1 and window in known_windows(self.element, self.reduction)
        return window if is_known and not self.in_blocks else None

    def inner_loop(
        self, leaf: Callable[..., Any], axis: Axis, masked_lanes: int = 0, in_pairs: bool = False
    ) -> Variant:
        return inner_loop(leaf, self.element, self.reduction, self.known(axis), self.in_blocks, masked_lanes, in_pairs)

    @property
    def area(self) -> int:
        """The input cells for each output, or 0 where prefetching does not pay."""
        area = self.geometry.height.stride * self.geometry.width.stride
        return area if self.is_native and area <= 4 and cost.pays_to_prefetch(self.footprint) else 0

    @property
    def footprint(self) -> int:
        geometry = self.geometry
        cells = geometry.pixels * geometry.channels + geometry.out_pixels * geometry.out_channels
        return representative(cells) * self.element.stored.itemsize

    def with_streaming(self, cycles: float) -> float:
        """Adds the memory traffic. It is the same for all kernels, so it only affects the use of threads."""
        return cycles + cost.streaming(self.footprint, self.footprint)


def rows_that_fit(stencil: Reducing, input_rows: int, most: int) -> int:
    """The output rows in a band. There are at least a few, or the input rows that bands share would dominate."""
    height = stencil.geometry.height
    least = min(2 * (extent(height, 1) - 1) // height.stride, 16)
    return even_share(height.out, min(max((input_rows - extent(height, 1)) // height.stride + 1, least), most))
