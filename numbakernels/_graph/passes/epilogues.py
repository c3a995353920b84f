"""Makes a chain that reads nothing but a convolution's result into that convolution's activation."""

import math
from collections import Counter

from ..._operations.activation import Activation
from ..._operations.chain import FIRST_OPERAND, LINK, NUMBER, Chain, Link, Source
from ..nodes import Graph, Map, Node
from .convolutions import can_activate, with_settings


def without_first(chain: Chain) -> Chain:
    """The first link's result becomes the operand."""

    def shifted(source: Source) -> Source:
        if source.kind != LINK:
            return source
        return Source(LINK, source.value - 1) if source.value else FIRST_OPERAND

    return tuple(Link(link.function, *map(shifted, link.sources)) for link in chain[1:])


def with_clamp_in_registers(activation: Activation) -> Activation:
    """Leading maxima and minima with numbers, as long as no later link reads what came before them."""
    low, high, chain = activation
    if not chain or any(FIRST_OPERAND in link.sources for link in chain[1:]):
        return activation
    numbers = [source.number for source in chain[0].sources if source.kind == NUMBER]
    if chain[0].function not in ("maximum", "minimum") or not numbers or not low <= numbers[0] <= high:
        return activation
    low, high = (numbers[0], high) if chain[0].function == "maximum" else (low, numbers[0])
    return with_clamp_in_registers(Activation(low, high, without_first(chain)))


def _fuse(node: Node, uses: Counter[Node]) -> Node:
    if not isinstance(node, Map) or len(node.inputs) > 1:
        return node
    if uses[layer := node.inputs[0]] > 1 or not can_activate(layer, node):
        return node
    activation = with_clamp_in_registers(Activation(-math.inf, math.inf, node.chain))
    names = (*layer.names, *(link.function for link in node.chain))
    return with_settings(layer, activation=activation).changed(names=names)


def fuse_epilogues(graph: Graph) -> Graph:
    return graph.rewritten(_fuse)
