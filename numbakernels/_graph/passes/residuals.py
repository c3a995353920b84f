"""Lets a convolution add the array that its result is added to."""

from collections import Counter

from ..nodes import Graph, Map, Node
from .convolutions import can_take


def _fuse(node: Node, uses: Counter[Node]) -> Node:
    if not isinstance(node, Map) or [link.function for link in node.chain] != ["add"] or len(node.inputs) < 2:
        return node
    for layer, addend in (node.inputs, node.inputs[::-1]):
        is_whole = (addend.shape, addend.dtype) == (node.shape, node.dtype)
        if is_whole and uses[layer] == 1 and can_take(layer, node) and layer.inputs[3] is None:
            return layer.changed(inputs=(*layer.inputs[:3], addend), names=(*layer.names, "residual"))
    return node


def fuse_residuals(graph: Graph) -> Graph:
    return graph.rewritten(_fuse)
