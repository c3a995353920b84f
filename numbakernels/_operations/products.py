"""The Operations that multiply batches of matrices in a network, where neither factor is a layer's weight.

The tracer has checked the shapes. All the matrices have the same batch axes, and are of float32 or of float64.
"""

from typing import NamedTuple

from .._runtime.program import Result
from .._runtime.view import View
from .chain import Chain
from .image import output_view


class BatchedProduct(NamedTuple):
    """`y = a @ b`."""

    a: View
    b: View
    y: View
    result: Result


class ProductArguments(NamedTuple):
    def describe(self, a: View, b: View, out: View | None) -> BatchedProduct:
        result = Result((*a.shape[:-1], b.shape[-1]), a.dtype)
        return BatchedProduct(a, b, output_view(result, out), result)


class Attention(NamedTuple):
    """`y = sharing(softmax(scoring(queries @ keys, *masks))) @ values`. Each key is a column."""

    scoring: Chain
    sharing: Chain
    queries: View
    keys: View
    values: View
    masks: tuple[View, ...]  # they broadcast against the scores
    y: View
    result: Result


class AttentionArguments(NamedTuple):
    """Either chain may be empty."""

    scoring: Chain
    sharing: Chain

    def describe(self, queries: View, keys: View, values: View, *masks_and_out: View) -> Attention:
        *masks, out = masks_and_out
        result = Result((*queries.shape[:-1], values.shape[-1]), queries.dtype)
        return Attention(*self, queries, keys, values, tuple(masks), output_view(result, out), result)


MOST_MASKS = 3  # such as a bias for the positions, and the two that `np.where` makes of a mask for the padding
