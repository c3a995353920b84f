"""Avoids the copies of a concatenation, by letting each step write its result straight into its part of the whole."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from ..._runtime.view import View
from ..nodes import Concat, Graph, Layer, Map, Node, Slice, along
from ..shapes import Run, are_always_equal, is_always


def _covered_by(parts: Sequence[Node], axis: int) -> tuple[Node, int] | None:
    """The array that the first of these parts were split from, if they make up all of it, and how many they are."""
    start = 0
    for count, part in enumerate(parts, 1):
        if not isinstance(part, Slice) or part.inputs != parts[0].inputs:
            return None
        source = part.inputs[0]
        wanted = [Run(start, part.shape[axis], 1) if i == axis else Run(0, n, 1) for i, n in enumerate(source.shape)]
        if not all(map(are_always_equal, part.runs, wanted)):
            return None
        if is_always(start := start + part.shape[axis], source.shape[axis]):
            return source, count
    return None


def rejoin_splits(node: Node, _: Counter[Node]) -> Node:
    """Rewrites `concat(*split(a), b)` as `concat(a, b)`, as in a YOLO. Then `a` can be written in its place."""
    if not isinstance(node, Concat):
        return node
    parts, done = [], 0
    while done < len(node.inputs):
        part, count = _covered_by(node.inputs[done:], node.axis) or (node.inputs[done], 1)
        parts.append(part)
        done += count
    return node.changed(inputs=tuple(parts))


def nest_concatenations(graph: Graph) -> Graph:
    """Rewrites `concat(a, b, c)` as `concat(concat(a, b), c)` if the inner one exists already, as in a DenseNet.

    An array can be stored inside only one concatenation, but that concatenation can be stored inside the next.
    """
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


class Part(NamedTuple):
    whole: Concat
    position: int  # among the inputs of `whole`

    def within(self, whole: View) -> View:
        axis, parts = self.whole.axis, self.whole.inputs
        start = sum(part.shape[axis] for part in parts[: self.position])
        return whole.sliced(*along(axis, whole.ndim, slice(start, start + parts[self.position].shape[axis])))


def can_write_into(target: View, node: Node, layouts: dict[Node, View]) -> bool:
    """Whether a kernel computes the node, and would have chosen the target's dtype and order of axes anyway."""
    if not isinstance(node, Layer | Map | Concat) or node.dtype != target.dtype:
        return False
    own, other = ([axis for axis in view.memory_order if node.shape[axis] > 1] for view in (layouts[node], target))
    return own == other


def place_parts(graph: Graph, layouts: dict[Node, View]) -> dict[Node, Part]:
    places: dict[Node, Part] = {}
    for whole in [node for node in graph.nodes() if isinstance(node, Concat)]:
        for position, part in enumerate(whole.inputs):
            if can_write_into(layouts[whole], part, layouts):
                places.setdefault(part, Part(whole, position))
    return places
