"""Decides which nodes of an ATen graph are ours, and gathers them into as few regions as the dependencies allow.

The nodes get *stages*, in whose order they run. PyTorch has the even stages, and each odd one is a region of ours.
A view, or arithmetic on sizes, is *view-like*: it has no stage, and is repeated on whichever side needs it. So a
transposed weight is never copied, and an output that is a view stays one.
"""

import operator
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols, statically_known_true

from .._graph.functions import accepts
from ._operators import HEAVY, LIMITS, OPERATORS, VIEW_LIKE, WITH_OTHER_DTYPES

_FLOATS = {torch.float32, torch.float64}


def value_of(node: fx.Node) -> Any:
    """The fake tensor or the symbolic size that stands for the node's result."""
    return node.meta.get("val")


def _tensors_in(value: Any) -> list[torch.Tensor]:
    return [each for each in (value if isinstance(value, list | tuple) else [value]) if isinstance(each, torch.Tensor)]


def _is_size(value: Any) -> bool:
    return isinstance(value, int | torch.SymInt) and statically_known_true(value >= 0)


def _obstacle(node: fx.Node) -> str | None:
    """Why we cannot run the node, or None if we can."""
    if node.op != "call_function" or node.target not in OPERATORS:
        return "we lack the operator"
    given = list(map(value_of, node.all_input_nodes))
    inputs = [tensor for value in given for tensor in _tensors_in(value)]
    tensors = inputs + _tensors_in(value_of(node))
    if not all(_tensors_in(value) or _is_size(value) for value in given) or has_free_unbacked_symbols(tensors + given):
        return "an argument is known only when it runs"
    if any(each.device.type != "cpu" or each.layout != torch.strided for each in tensors):
        return "a tensor is not a dense one on the CPU"
    dtypes = {each.dtype for each in tensors} - WITH_OTHER_DTYPES.get(node.target, set())
    if tensors and not (len(dtypes) == 1 and dtypes <= _FLOATS) and node.target not in VIEW_LIKE:
        return "its tensors are not all of float32, or all of float64"
    arguments = fx.map_arg(node.args, value_of)
    is_covered = accepts(OPERATORS[node.target], node.args, node.kwargs)
    return None if is_covered and LIMITS.get(node.target, lambda *_: True)(*arguments) else "we lack these settings"


def _next_of_ours(stage: int) -> int:
    return stage if stage % 2 else stage + 1


def _next_of_pytorchs(stage: int) -> int:
    return stage + 1 if stage % 2 else stage


class Partition:
    def __init__(self, graph: fx.Graph) -> None:
        self.reasons: dict[fx.Node, str | None] = {}  # why each node with a stage is PyTorch's, or None if it is ours
        self.view_like: set[fx.Node] = set()
        self._stage_of: dict[fx.Node, int] = {}  # for a view-like node, the latest among its sources
        self._last_effect = 0
        for node in graph.nodes:
            if node.op != "output":
                self._add(node)
        for nodes in self.stages():
            if not any(node.target in HEAVY for node in nodes):
                self.reasons |= {node: self.reasons[node] or "its region has too little work" for node in nodes}

    def _add(self, node: fx.Node) -> None:
        stage = max((self._stage_of[source] for source in node.all_input_nodes), default=0)
        self._stage_of[node] = stage
        if node.target is operator.getitem:  # one of several results goes with its operator
            source = node.all_input_nodes[0]
            if source in self.view_like:
                self.view_like.add(node)
            else:
                self.reasons[node] = self.reasons[source]
        elif (reason := _obstacle(node)) is None and node.target in VIEW_LIKE:
            self.view_like.add(node)
        elif reason is None:
            self.reasons[node], self._stage_of[node] = None, _next_of_ours(stage)
        else:
            self.reasons[node], self._stage_of[node] = reason, _next_of_pytorchs(stage)
            if node.op != "placeholder" and node.is_impure():  # random draws and other effects keep their order
                self._stage_of[node] = self._last_effect = max(self._stage_of[node], self._last_effect)

    def stages(self) -> Iterator[list[fx.Node]]:
        by_stage: dict[int, list[fx.Node]] = defaultdict(list)
        for node in self.reasons:
            by_stage[self._stage_of[node]].append(node)
        return (by_stage[stage] for stage in sorted(by_stage))

    def readers(self, node: fx.Node) -> Iterator[tuple[fx.Node, bool]]:
        """The nodes that need this one, each with whether it gets there through views that keep every stride."""
        for user in node.users:
            if user not in self.view_like:
                yield user, True
                continue
            keeps_strides = user.target in (torch.ops.aten.detach.default, torch.ops.aten.alias.default)
            yield from ((reader, keeps_strides and is_direct) for reader, is_direct in self.readers(user))

    def is_ours(self, node: fx.Node) -> bool:
        return node in self.reasons and self.reasons[node] is None
