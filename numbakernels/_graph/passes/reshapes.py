"""Drops a reshape and the one that undoes it. Exporters write such pairs, which hide patterns and may copy."""

from collections import Counter

from ..nodes import Node, Reshape
from ..shapes import are_alike


def drop_round_trip(node: Node, _: Counter[Node]) -> Node:
    source = node
    while isinstance(source, Reshape):
        if are_alike((source := source.inputs[0]).shape, node.shape):
            return source
    return node
