"""Builds the graph that PyTorch runs, in which each of our regions is one call.

PyTorch's operators may rely on the strides that tracing found, so a region gives its results those. The exception is a
tensor that is only saved for the backward pass, which stays in the order that suits our kernels.
"""

import functools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import fx

from ._partition import Partition, value_of
from ._region import Region
from ._tensors import in_memory_order, memory_order


class _Copier:
    """Copies nodes into a graph. It copies the view-like ones when something needs them."""

    def __init__(self, partition: Partition, missing: Callable[[fx.Node], fx.Node] | None = None) -> None:
        """`missing` gives the stand-in for a node that is neither view-like nor copied."""
        self.graph, self.copies = fx.Graph(), dict[fx.Node, fx.Node]()
        self._view_like, self._missing = partition.view_like, missing

    def of(self, node: fx.Node) -> fx.Node:
        if node in self.copies:
            return self.copies[node]
        if node in self._view_like or self._missing is None:
            return self.copy(node)
        return self.copies.setdefault(node, self._missing(node))

    def copy(self, node: fx.Node) -> fx.Node:
        self.copies[node] = self.graph.node_copy(node, self.of)
        return self.copies[node]


class Assembly:
    """`places` lists the operators, each with a function that says where it runs.

    `weights` are the positions of the inputs that seldom change. The outputs from `first_saved` on are saved for the
    backward pass, and a graph that `takes_saved` is that pass.
    """

    def __init__(
        self,
        module: fx.GraphModule,
        partition: Partition,
        weights: Sequence[int],
        first_saved: int | None,
        takes_saved: bool,
    ) -> None:
        inputs, output = module.graph.find_nodes(op="placeholder"), module.graph.output_node()
        self._partition, self._outer, self._weights = partition, _Copier(partition), {inputs[i] for i in weights}
        self._results: set[fx.Node] = set()  # that the caller sees, with the tensors that they are views of
        fx.map_arg(output.args[0][:first_saved], self._add_result)
        self.places: list[tuple[str, Callable[[], str | None]]] = []
        self._as_given = {node: self._outer.copy(node) for node in inputs}
        for node in inputs if takes_saved else ():
            self._restore_order(node)
        for nodes in partition.stages():
            if partition.is_ours(nodes[0]):
                self._add_region(nodes)
                continue
            for node in (node for node in nodes if node.op != "placeholder"):
                self._outer.copy(node)
                self._note(node, functools.partial(partition.reasons.get, node))
        self._outer.copy(output)
        self.module = fx.GraphModule(module, self._outer.graph)

    def _add_result(self, node: fx.Node) -> Any:
        self._results.add(node)
        return node in self._partition.view_like and list(map(self._add_result, node.all_input_nodes))

    def _note(self, node: fx.Node, place: Callable[[], str | None]) -> None:
        if node.op == "call_function" and node.target is not operator.getitem:
            self.places.append((getattr(node.target, "overloadpacket", node.target).__name__, place))

    def _restore_order(self, saved: fx.Node) -> None:
        readers = [reader for reader, _ in self._partition.readers(saved)]
        if isinstance(value := value_of(saved), torch.Tensor) and not all(map(self._partition.is_ours, readers)):
            arguments = self._outer.of(saved), memory_order(value)
            self._outer.copies[saved] = self._outer.graph.call_function(in_memory_order, arguments)

    def _order_of(self, node: fx.Node) -> tuple[int, ...] | None:
        """The order of the axes in memory that a region's result must have, or None if any will do."""
        readers = self._partition.readers(node)
        is_free = all(self._partition.is_ours(each) or (each.op == "output" and direct) for each, direct in readers)
        return None if is_free and node not in self._results else memory_order(value_of(node))

    def _add_region(self, nodes: list[fx.Node]) -> None:
        inputs: list[fx.Node] = []
        members = set(nodes)

        def placeholder(node: fx.Node) -> fx.Node:
            with inner.graph.inserting_before(start):
                stand_in = inner.graph.placeholder(node.name)
            inputs.append(node)
            stand_in.meta["val"] = value_of(node)
            return stand_in

        inner = _Copier(self._partition, placeholder)
        start = inner.graph.call_function(tuple)  # it only marks where the placeholders end
        for node in nodes:
            inner.copy(node)
        inner.graph.erase_node(start)
        outputs = [node for node in nodes if any(each not in members for each, _ in self._partition.readers(node))]
        inner.graph.output([inner.of(node) for node in outputs])
        weights = [place for place, node in enumerate(inputs) if node in self._weights]
        region = Region(inner.graph, weights, list(map(self._order_of, outputs)))
        arguments = tuple(self._as_given.get(node) or self._outer.of(node) for node in inputs)
        results = self._outer.graph.call_function(region.run, arguments)
        for place, node in enumerate(outputs):
            self._outer.copies[node] = self._outer.graph.call_function(operator.getitem, (results, place))
        for node in nodes:
            self._note(node, lambda: region.refusal)
