"""Exporters spell SiLU as `x * sigmoid(x)`. Its own function is one link rather than two."""

from collections import Counter

from ..._operations.chain import Link
from ..nodes import Graph, Map, Node


def _is(function: str, node: Node) -> bool:
    return isinstance(node, Map) and [link.function for link in node.chain] == [function]


def _find(node: Node, uses: Counter[Node]) -> Node:
    if not _is("multiply", node) or len(node.inputs) < 2:
        return node
    for x, gate in (node.inputs, node.inputs[::-1]):
        if _is("sigmoid", gate) and gate.inputs == (x,) and uses[gate] == 1:
            return gate.changed(chain=(Link("silu"),))
    return node


def find_silu(graph: Graph) -> Graph:
    return graph.rewritten(_find)
