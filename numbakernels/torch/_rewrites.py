"""Keeps two of a model's calls whole, which AOTAutograd would take apart into operators that we run slowly.

A resize would become lookups by index, so it is wrapped in an operator of our own. An instance norm would become a
batch norm of one image with many channels, which cannot come last, so it is written as a group norm.
"""

import inspect
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._functorch import predispatch
from torch.nn import functional

from ._resize_operator import GRADIENTS, RESIZE

Call = tuple[Callable[..., Any], tuple]


def _as_resize(
    x: fx.Node, size: Any, factor: Any, mode: Any, align_corners: Any, recomputes: Any, antialias: Any
) -> Call | None:
    rank, given = x.meta["example_value"].ndim - 2, factor if size is None else size
    if isinstance(given, fx.Node) and not isinstance(given.meta["example_value"], torch.SymInt):
        return None
    each = list(given) if isinstance(given, list | tuple) else [given] * rank
    if (mode, rank) not in GRADIENTS or recomputes or antialias or isinstance(align_corners, fx.Node):
        return None
    if size is None:
        are_numbers = all(isinstance(one, int | float) for one in each)
        return (RESIZE, (x, None, list(map(float, each)), mode, bool(align_corners))) if are_numbers else None
    are_sizes = all(isinstance(getattr(one, "meta", {}).get("example_value", one), int | torch.SymInt) for one in each)
    return (RESIZE, (x, each, None, mode, bool(align_corners))) if are_sizes else None


def _instance_norm(x: torch.Tensor, weight: Any, bias: Any, epsilon: float) -> torch.Tensor:
    """PyTorch's result is contiguous, and a later `view` may rely on that. Inside a region it costs no copy."""
    return functional.group_norm(x, x.shape[1], weight, bias, epsilon).contiguous()


def _as_group_norm(
    x: fx.Node, mean: Any, variance: Any, weight: Any, bias: Any, uses_own: Any, momentum: Any, epsilon: Any
) -> Call | None:
    channels = x.meta["example_value"].shape[1]
    is_plain = mean is None and variance is None and uses_own is True and isinstance(channels, int)
    return (_instance_norm, (x, weight, bias, epsilon)) if is_plain else None


_REWRITES: dict[Any, Callable[..., Call | None]] = {
    functional.interpolate: _as_resize,
    functional.instance_norm: _as_group_norm,
}


def _is_transformed(node: fx.Node) -> bool:
    """Whether forward-mode differentiation or `torch.func` is at work. Our resize has no rules for them."""
    value = node.meta.get("example_value")
    is_wrapped = isinstance(value, torch.Tensor) and torch._C._functorch.is_functorch_wrapped_tensor(value)
    return is_wrapped or node.target is predispatch._enter_dual_level


def rewrite(module: fx.GraphModule) -> None:
    """Changes Dynamo's graph in place. Its functions have already checked their arguments."""
    if any(map(_is_transformed, module.graph.nodes)):
        return
    for node in module.graph.nodes:
        if node.op != "call_function" or node.target not in _REWRITES:
            continue
        call = inspect.signature(node.target).bind(*node.args, **node.kwargs)
        call.apply_defaults()
        x, y = call.args[0].meta["example_value"], node.meta["example_value"]
        is_ours = x.device.type == "cpu" and x.dtype == y.dtype in (torch.float32, torch.float64)
        if is_ours and (rewritten := _REWRITES[node.target](*call.args)):
            (node.target, node.args), node.kwargs = rewritten, {}
    module.recompile()
