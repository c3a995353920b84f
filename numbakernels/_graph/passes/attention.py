"""Fuses `softmax(queries @ keys) @ values` into one step, with any arithmetic on the scores and on their softmax.

The softmax must be written as `exp(scores - their maximum)` over its sum, and nothing else may read its parts.
"""

from collections import Counter

import numpy as np

from ..._operations.chain import FIRST_OPERAND, LINK, OPERAND, Chain, Link, Source, with_operands_in
from ..._operations.products import MOST_MASKS, AttentionArguments, ProductArguments
from ..nodes import Constant, Map, Node, Reduce, is_layer
from ..shapes import are_alike
from .epilogues import without_first

_SECOND_OPERAND = Source(OPERAND, 1)
_ODDS = Link("subtract", FIRST_OPERAND, _SECOND_OPERAND), Link("exp", Source(LINK, 0))
_SHARES = Link("divide", FIRST_OPERAND, _SECOND_OPERAND)


def _reduced_source(node: Map, kind: str, uses: Counter[Node]) -> Node | None:
    """The node's first input, if the second reduces that one's rows, and if the node alone needs either."""
    if len(node.inputs) != 2 or not isinstance(node.inputs[1], Reduce):
        return None
    source, reduced = node.inputs
    reduces_rows = (reduced.kind, reduced.axes, reduced.inputs) == (kind, (source.ndim - 1,), (source,))
    is_private = (uses[source], uses[reduced]) == (2, 1)
    return source if reduces_rows and is_private and source.dtype == node.dtype else None


def _scores_under(shares: Node, uses: Counter[Node]) -> Node | None:
    """The argument of the softmax with which this node starts, or None if there is no such softmax."""
    if not isinstance(shares, Map) or shares.chain[0] != _SHARES or uses[shares] > 1:
        return None
    if any(source.kind == OPERAND for link in shares.chain[1:] for source in link.sources):
        return None
    odds = _reduced_source(shares, "sum", uses)
    return _reduced_source(odds, "max", uses) if isinstance(odds, Map) and odds.chain == _ODDS else None


def _scoring(scores: Node, uses: Counter[Node]) -> tuple[Chain, list[Node]] | None:
    """The chain that gives the scores, and its operands, the first of which is a product."""
    if not isinstance(scores, Map):
        return ((), [scores]) if is_layer(scores, ProductArguments) else None
    for place, product in enumerate(scores.inputs if len(scores.inputs) <= 1 + MOST_MASKS else ()):
        is_alike = product.dtype == scores.dtype and are_alike(product.shape, scores.shape)
        if is_layer(product, ProductArguments) and is_alike and uses[product] == 1:
            order = [place, *(each for each in range(len(scores.inputs)) if each != place)]
            return with_operands_in(scores.chain, order), [scores.inputs[each] for each in order]
    return None


def _converted(node: Node, dtype: np.dtype) -> Node:
    if isinstance(node, Constant):
        return Constant.of(np.asarray(node.value, dtype, "C"))
    return node if node.dtype == dtype else Map(node.shape, dtype, (node,), chain=(Link("copy"),))


def fuse_attention(node: Node, uses: Counter[Node]) -> Node:
    if not is_layer(node, ProductArguments):
        return node
    shares, values = node.inputs
    if (scores := _scores_under(shares, uses)) is None or (found := _scoring(scores, uses)) is None:
        return node
    chain, (product, *masks) = found
    return node.changed(
        inputs=(*product.inputs, values, *(_converted(mask, node.dtype) for mask in masks)),
        arguments=AttentionArguments(chain, without_first(shares.chain)),
        operands=("queries", "keys", "values", *["mask"] * len(masks)),
        names=("attention",),
    )
