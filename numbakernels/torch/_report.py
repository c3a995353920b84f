"""`explain`, which lists the operators of a model that we run and those that PyTorch does."""

import copy
from collections import Counter
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

from .._runtime.decision import html_table, text_table


class Row(NamedTuple):
    graph: str  # "forward", "backward" or "inference"
    operator: str  # ATen's name for it
    reason: str | None  # why PyTorch runs it, or None if we do


watched: ContextVar[list[Row] | None] = ContextVar("numbakernels.torch.watched", default=None)


@dataclass(frozen=True, repr=False)
class Report:
    """`rows` holds the graph, the operator and the reason, which is None where we run it. Views are left out."""

    __module__ = "numbakernels.torch"

    rows: tuple[Row, ...]

    def _table(self) -> list[tuple[str, ...]]:
        lines = [
            (graph, operator, str(count), f"PyTorch: {reason}" if reason else "numbakernels")
            for (graph, operator, reason), count in Counter(self.rows).items()
        ]
        return [("graph", "operator", "calls", "runs in"), *lines]

    def __repr__(self) -> str:
        return text_table(self._table())

    def _repr_html_(self) -> str:
        return html_table(self._table())


def explain(model: Callable[..., Any], /, *args: Any, **keywords: Any) -> Report:
    """Compile and run a copy of the model on these inputs, backward too if a result needs a gradient.

    The model, the inputs and the state of the random numbers are left as they were.
    """
    from ._backend import backend  # which imports this module

    model, (args, keywords) = copy.deepcopy(model), tree_map_only(torch.Tensor, _own, (args, keywords))
    token = watched.set(rows := list[Row]())
    try:
        with torch.random.fork_rng(devices=[]):
            results = tree_leaves(torch.compile(model, backend=backend)(*args, **keywords))
            if losses := [each.sum() for each in results if isinstance(each, torch.Tensor) and each.requires_grad]:
                torch.autograd.backward(losses)
    finally:
        watched.reset(token)
    return Report(tuple(rows))


def _own(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone().requires_grad_(tensor.requires_grad)
