"""Shortens element-wise arithmetic that exporters spell out: scales and shifts in a row, and SiLU."""

from collections import Counter
from typing import Any

import numpy as np

from ..._operations.chain import NUMBER, OPERAND, Link, Source
from ..nodes import Constant, Graph, Map, Node


def _is(function: str, node: Node) -> bool:
    return isinstance(node, Map) and [link.function for link in node.chain] == [function]


def _with_constant(function: str, node: Any) -> tuple[Node, np.ndarray] | None:
    """The two arguments, if the node applies this commutative function to an array like itself and a constant."""
    if not _is(function, node) or node.dtype.itemsize < 4:
        return None
    values = [node.inputs[each.value] if each.kind != NUMBER else each.number for each in node.chain[0].sources]
    for x, other in (values, values[::-1]):
        if (
            isinstance(other, Constant | float)
            and isinstance(x, Node)
            and (x.shape, x.dtype) == (node.shape, node.dtype)
        ):
            return x, np.asarray(getattr(other, "value", other), node.dtype)
    return None


def _applied(function: str, x: Node, constant: np.ndarray) -> Map:
    if constant.size == 1:
        return Map(x.shape, x.dtype, (x,), chain=(Link(function, right=Source.of_number(constant.item())),))
    chain = (Link(function, right=Source(OPERAND, 1)),)
    return Map(x.shape, x.dtype, (x, Constant.of(constant)), chain=chain)


@np.errstate(all="ignore")
def _merge_affine(node: Node, uses: Counter[Node]) -> Node:
    """`x * scale + shift` takes in a further scale or shift. It has been rounded once, so no digit is at risk."""
    outer = _with_constant("multiply", node) or _with_constant("add", node)
    shifted = outer and _with_constant("add", outer[0])
    scaled = shifted and _with_constant("multiply", shifted[0])
    if not (outer and shifted and scaled) or uses[outer[0]] > 1 or uses[shifted[0]] > 1:
        return node
    (x, scale), shift, further = scaled, shifted[1], outer[1]
    if _is("multiply", node):
        scale, shift = scale * further, shift * further
    else:
        shift = shift + further
    if max(np.size(scale), np.size(shift)) > max(scaled[1].size, shifted[1].size, further.size):
        return node
    if not (np.isfinite(scale).all() and np.isfinite(shift).all()):
        return node
    return _applied("add", _applied("multiply", x, np.asarray(scale)), np.asarray(shift))


def _find_silu(node: Node, uses: Counter[Node]) -> Node:
    for x, gate in (node.inputs, node.inputs[::-1]) if _is("multiply", node) and len(node.inputs) == 2 else ():
        if _is("sigmoid", gate) and gate.inputs == (x,) and uses[gate] == 1:
            return gate.changed(chain=(Link("silu"),))
    return node


def shorten_arithmetic(graph: Graph) -> Graph:
    return graph.rewritten(_merge_affine).rewritten(_find_silu)
