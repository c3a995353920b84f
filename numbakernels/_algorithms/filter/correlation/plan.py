"""Plans a correlation with a long 1-D kernel that runs along the rows."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.dtypes import work_type
from ...._operations.filters import Correlation, Footprint
from ...._operations.geometry import round_up
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import larger
from ... import cost
from ...offer import Offer
from ..tiling import Tiling, tile_variants
from .kernel import BLOCK_TAPS, BLOCK_VECTORS, SHARING_TAPS, Line, correlate_line


def _line_cycles(taps: int, tiling: Tiling) -> float:
    lanes = tiling.element.lanes
    operations = 1.3 * taps + 2 * (taps % (SHARING_TAPS // 2 * lanes))  # what is left over waits for its loads
    arithmetic = cost.operations(round_up(tiling.span(tiling.sides), BLOCK_VECTORS * lanes) / lanes * operations)
    return tiling.cycles(arithmetic, 1 + taps // BLOCK_TAPS, 2 * tiling.element.work.itemsize)


def _whole(operation: Correlation) -> Tiling:
    line = Footprint(operation.kernel.shape, operation.before, operation.mode)
    return Tiling.whole(operation.x, operation.y, [line], operation.kernel.dtype)


def declines(operation: Correlation, options: Options) -> str | None:
    kernel, reason = operation.kernel, "needs a long line of real floats along the rows"
    spanned = [axis for axis, size in enumerate(kernel.shape) if size > 1]
    if kernel.dtype.kind != "f" or operation.y.dtype.kind == "c" or len(spanned) != 1:
        return reason
    is_long, whole = Element.of(kernel.dtype).lanes <= kernel.size <= BLOCK_TAPS**2, _whole(operation)
    return None if is_long and whole.steps[whole.index_of(spanned[0])] == 1 else reason


def choose(operation: Correlation, options: Options) -> list[Offer]:
    return [Offer(correlate_line, _whole(operation).cheapest(partial(_line_cycles, operation.kernel.size))[1])]


def bind(builder: Builder, operation: Correlation, offer: Offer) -> None:
    taps = operation.kernel.size
    tiling, cycles = _whole(operation).cheapest(partial(_line_cycles, taps))
    span = round_up(tiling.span(tiling.sides), BLOCK_VECTORS * tiling.element.lanes)
    tiles = tiling.job(operation.fill.real, larger(tiling.size, span + taps))
    job = Line(**vars(tiles), weights=operation.kernel, taps=taps, results=Scratch(span), span=span)
    builder.task(correlate_line, job, tiling.items, cycles)


def variants(dtype: np.dtype) -> Iterable[Variant]:
    return tile_variants(correlate_line, Element.of(work_type(dtype)), dtype) if dtype.kind == "f" else ()
