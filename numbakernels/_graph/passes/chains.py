"""Fuses element-wise nodes into chains, which run as one step and keep their intermediate results out of memory.

An activation that is written out in NumPy calls reads one array and gives one, so it always becomes a single chain.
"""

from collections import Counter, defaultdict

import numpy as np

from ..._operations.chain import LINK, MOST_OPERANDS, OPERAND, Link, Source
from ..._operations.elementwise import chain_type
from ..nodes import Graph, Map, Node, computes
from ..shapes import are_alike

_MOST_NODES = 32  # a chain's intermediate results must fit in the L1 cache


def find_silu(node: Node, uses: Counter[Node]) -> Node:
    """Exporters write SiLU as `x * sigmoid(x)`. The kernels have it as one function, which saves a link."""
    if not computes(node, "multiply") or len(node.inputs) < 2:
        return node
    for x, gate in (node.inputs, node.inputs[::-1]):
        if computes(gate, "sigmoid") and gate.inputs == (x,) and uses[gate] == 1:
            return gate.changed(chain=(Link("silu"),))
    return node


def _operands(members: list[Map]) -> list[Node]:
    return list(dict.fromkeys(source for member in members for source in member.inputs if source not in members))


def _float_type(node: Map) -> np.dtype:
    return node.dtype if node.dtype.kind == "f" else chain_type(node.dtype)


def _must_be_stored(node: Map) -> bool:
    """A chain computes in float32 at least, so a cast to float16 rounds only as it is written to memory."""
    return node.dtype == np.float16 and node.chain[-1].function == "copy"


def _can_join(node: Map, group: list[Map]) -> bool:
    """Whether the node fits the group. A node of a smaller shape does not, as broadcasting would repeat its work."""
    is_alike = _float_type(node) == _float_type(group[0]) and are_alike(node.shape, group[0].shape)
    has_room = len(group) < _MOST_NODES and len(_operands([*group, node])) <= MOST_OPERANDS
    return is_alike and has_room and not _must_be_stored(node)


def _groups(graph: Graph) -> dict[Node, list[Map]]:
    """The nodes to fuse, keyed by each group's last node and listed from last to first.

    A node joins a group only if all its readers are in that group.
    """
    groups: dict[Node, list[Map]] = {}
    readers: dict[Node, set[Node | None]] = defaultdict(set, {output: {None} for output in graph.outputs})
    for node in reversed(graph.nodes()):
        (reader, *other_readers), step = readers[node], node  # a whole group counts as one reader
        if isinstance(node, Map):
            if reader in groups and not other_readers and _can_join(node, groups[reader]):
                step = reader
            groups.setdefault(step, []).append(node)
        for source in node.sources:
            readers[source].add(step)
    return groups


def _joined(members: list[Map]) -> Map:
    operands = _operands(members)
    links: list[Link] = []
    sources = {operand: Source(OPERAND, i) for i, operand in enumerate(operands)}

    def renumbered(source: Source, member: Map, first_link: int) -> Source:
        if source.kind == OPERAND:
            return sources[member.inputs[source.value]]
        return Source(LINK, first_link + source.value) if source.kind == LINK else source

    for member in members:
        first = len(links)
        links += [Link(link.function, *(renumbered(s, member, first) for s in link.sources)) for link in member.chain]
        sources[member] = Source(LINK, len(links) - 1)
    return members[-1].changed(inputs=tuple(operands), chain=tuple(links))


def fuse_chains(graph: Graph) -> Graph:
    return graph.replaced({last: _joined(members[::-1]) for last, members in _groups(graph).items()})
