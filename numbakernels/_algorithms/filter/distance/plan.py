"""Plans the distance transform: a task for each axis, all of which work in place on the squared distances."""

import math
from collections.abc import Iterator

import numpy as np

from ...._codegen.jit import Variant
from ...._codegen.types import Element
from ...._operations.dtypes import FLOAT64
from ...._operations.filters import DistanceTransform
from ...._operations.geometry import ceil_div
from ...._operations.options import Options
from ...._runtime.program import Builder, Scratch
from ...._runtime.sizes import representative
from ... import cost
from ...offer import Offer
from .kernel import LINES, SCANNED_COLUMNS, ColumnScan, Envelopes, lower_envelopes, scan_columns

_TRUTHS, _SQUARES = Element.of(np.uint8, FLOAT64), Element.of(FLOAT64)
_SCAN_OPERATIONS, _ENVELOPE_OPERATIONS = 6, 50  # for each cell


def choose(operation: DistanceTransform, options: Options) -> list[Offer]:
    operations = _SCAN_OPERATIONS + _ENVELOPE_OPERATIONS * max(operation.y.ndim - 1, 1)
    return [Offer(lower_envelopes, cost.operations(operations * operation.y.size))]


def bind(builder: Builder, operation: DistanceTransform, offer: Offer) -> None:
    """A line is taken for a matrix of one row, since one column would fill only one lane of the scan."""
    sampling, finds_nearest, x, y = operation
    shape, spacings = ((1, *y.shape), (1.0, *sampling)) if y.ndim == 1 else (y.shape, sampling)
    squares, nearest = (builder.temporary(shape, FLOAT64), y) if finds_nearest else (y, None)
    cells, columns = representative(y.size), math.prod(shape[1:])
    scan = ColumnScan(
        element=_TRUTHS,
        x=builder.dense(x, np.dtype(bool)),
        squares=squares,
        nearest=nearest,
        rows=shape[0],
        columns=columns,
        spacing=spacings[0],
        steps=Scratch(SCANNED_COLUMNS + _TRUTHS.lanes),
        finds_nearest=finds_nearest,
    )
    builder.task(scan_columns, scan, ceil_div(columns, SCANNED_COLUMNS), cost.operations(_SCAN_OPERATIONS * cells))
    for axis in range(1, len(shape)):
        outer, inner, longest = math.prod(shape[:axis]), math.prod(shape[axis + 1 :]), representative(shape[axis])
        lines = 0 if inner == 1 else min(LINES, representative(inner))
        envelopes = Envelopes(
            element=_SQUARES,
            squares=squares,
            nearest=nearest,
            outer=outer,
            length=shape[axis],
            inner=inner,
            spacing=spacings[axis],
            takes_root=axis == len(shape) - 1 and not finds_nearest,
            own_squares=Scratch(lines * longest),
            own_nearest=Scratch(lines * longest * finds_nearest),
            places=Scratch(longest),
            heights=Scratch(longest),
            sources=Scratch(longest * finds_nearest),
            finds_nearest=finds_nearest,
        )
        items = outer * ceil_div(inner, LINES) if lines else ceil_div(outer, LINES)
        builder.task(lower_envelopes, envelopes, items, cost.operations(_ENVELOPE_OPERATIONS * cells))


def variants(dtype: np.dtype) -> Iterator[Variant]:
    for finds_nearest in False, True:
        yield Variant.of(scan_columns, _TRUTHS, finds_nearest=finds_nearest)
        yield Variant.of(lower_envelopes, _SQUARES, finds_nearest=finds_nearest)
