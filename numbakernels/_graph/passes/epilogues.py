"""Fuses a residual addition and an activation into the convolution before them, which applies both to its sums."""

from collections import Counter

from ..._operations.activation import Activation
from ..._operations.chain import FIRST_OPERAND, LINK, NUMBER, Chain, Link, Source
from ..nodes import Map, Node, computes
from ..shapes import are_alike
from .convolutions import can_activate, can_take, with_settings


def without_first(chain: Chain) -> Chain:
    """The chain without its first link. Links that read that link's result read the chain's operand instead."""

    def shifted(source: Source) -> Source:
        if source.kind != LINK:
            return source
        return Source(LINK, source.value - 1) if source.value else FIRST_OPERAND

    return tuple(Link(link.function, *map(shifted, link.sources)) for link in chain[1:])


def with_clamp_in_registers(activation: Activation) -> Activation:
    """Moves a chain's leading `maximum` and `minimum` with numbers into the activation's clamp, which is faster.

    It stops if a later link reads the unclamped value.
    """
    low, high, chain = activation
    if not chain or any(FIRST_OPERAND in link.sources for link in chain[1:]):
        return activation
    numbers = [source.number for source in chain[0].sources if source.kind == NUMBER]
    if chain[0].function not in ("maximum", "minimum") or not numbers or not low <= numbers[0] <= high:
        return activation
    low, high = (numbers[0], high) if chain[0].function == "maximum" else (low, numbers[0])
    return with_clamp_in_registers(Activation(low, high, without_first(chain)))


def fuse_residual(node: Node, uses: Counter[Node]) -> Node:
    """Rewrites `conv(x) + y` as a convolution whose residual is `y`."""
    if not computes(node, "add") or len(node.inputs) < 2:
        return node
    for layer, addend in (node.inputs, node.inputs[::-1]):
        is_whole = addend.dtype == node.dtype and are_alike(addend.shape, node.shape)
        if is_whole and uses[layer] == 1 and can_take(layer, node) and layer.inputs[3] is None:
            return layer.changed(inputs=(*layer.inputs[:3], addend), names=(*layer.names, "residual"))
    return node


def fuse_activation(node: Node, uses: Counter[Node]) -> Node:
    """Arithmetic that reads nothing but a convolution's result becomes that convolution's activation."""
    if not isinstance(node, Map) or len(node.inputs) > 1:
        return node
    if uses[layer := node.inputs[0]] > 1 or not can_activate(layer, node):
        return node
    activation = with_clamp_in_registers(Activation(chain=node.chain))
    names = (*layer.names, *(link.function for link in node.chain))
    return with_settings(layer, activation=activation).changed(names=names)
