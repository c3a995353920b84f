"""`explain`, which lists the operators of a model that we run and those that PyTorch does."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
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


@contextmanager
def _restoring(model: torch.nn.Module) -> Iterator[None]:
    saved = [(buffer, buffer.clone()) for buffer in model.buffers()]
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        for buffer, contents in saved:
            buffer.data.copy_(contents)


def _needing_gradients(tree: Any) -> list[torch.Tensor]:
    return [each for each in tree_leaves(tree) if isinstance(each, torch.Tensor) and each.requires_grad]


def explain(model: torch.nn.Module, /, *args: Any, **keywords: Any) -> Report:
    """Compile and run the model on these inputs, backward too if a result needs a gradient.

    Its gradients and buffers, the inputs and the state of the random numbers are left as they were.
    """
    from ._backend import backend  # which imports this module

    if not isinstance(model, torch.nn.Module):
        raise TypeError(f"model must be a torch.nn.Module, not {type(model).__name__}.")
    args, keywords = tree_map_only(torch.Tensor, _own, (args, keywords))
    token = watched.set(rows := list[Row]())
    try:
        with _restoring(model):
            results = torch.compile(model, backend=backend, isolate_recompiles=True)(*args, **keywords)
            sources = _needing_gradients([args, keywords, *model.parameters()])
            if sources and (losses := [each.sum() for each in _needing_gradients(results)]):
                torch.autograd.grad(losses, sources, allow_unused=True)
    finally:
        watched.reset(token)
    return Report(tuple(rows))


def _own(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.detach().clone().requires_grad_(tensor.requires_grad)
