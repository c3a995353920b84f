"""A concatenation that starts with all the parts of an earlier one, as in a DenseNet, takes that one instead.

An array can lie within one concatenation only, but that can lie within the next.
"""

from collections import Counter

from ..nodes import Concat, Graph, Node


def nest_concatenations(graph: Graph) -> Graph:
    earlier: dict[tuple, Node] = {}

    def nest(node: Node, _: Counter[Node]) -> Node:
        if not isinstance(node, Concat):
            return node
        parts, nested = node.inputs, node
        for count in range(len(parts) - 1, 1, -1):
            if start := earlier.get((node.axis, node.dtype, parts[:count])):
                nested = node.changed(inputs=(start, *parts[count:]))
                break
        earlier[node.axis, node.dtype, parts] = nested
        return nested

    return graph.rewritten(nest)
