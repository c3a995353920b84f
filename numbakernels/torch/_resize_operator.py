"""Defines a resize and its gradient as operators for PyTorch, so that each stays one node of the graph.

Our regions take them. The bodies here give PyTorch their shapes, and run if a region is refused.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch._prims_common import suggest_memory_format
from torch.nn import functional

aten = torch.ops.aten
# By the mode and the number of spatial axes.
GRADIENTS = {
    ("nearest", 1): aten.upsample_nearest1d_backward,
    ("nearest", 2): aten.upsample_nearest2d_backward,
    ("nearest", 3): aten.upsample_nearest3d_backward,
    ("linear", 1): aten.upsample_linear1d_backward,
    ("bilinear", 2): aten.upsample_bilinear2d_backward,
    ("trilinear", 3): aten.upsample_trilinear3d_backward,
    ("bicubic", 2): aten.upsample_bicubic2d_backward,
}


def _resize(x: Tensor, size: Sequence[int] | None, factors: Sequence[float] | None, mode: str, aligns: bool) -> Tensor:
    y = functional.interpolate(x, size, factors, mode, None if mode == "nearest" else aligns)
    return y.contiguous(memory_format=suggest_memory_format(x))


def _gradient(of_y: Tensor, shape: Sequence[int], factors: Sequence[float] | None, mode: str, aligns: bool) -> Tensor:
    settings = [aligns] * (mode != "nearest") + list(factors or ())
    of_x = GRADIENTS[mode, of_y.ndim - 2](of_y, of_y.shape[2:], shape, *settings)
    return of_x.contiguous(memory_format=suggest_memory_format(of_y))


def _like_the_gradient(of_y: Tensor, shape: Sequence[int], *_: Any) -> Tensor:
    return torch.empty(shape, dtype=of_y.dtype, device=of_y.device, memory_format=suggest_memory_format(of_y))


def _remember(ctx: Any, inputs: tuple, output: Tensor) -> None:
    ctx.shape, ctx.settings = inputs[0].shape, inputs[2:]


def _backward(ctx: Any, of_y: Tensor) -> tuple[Tensor | None, ...]:
    return RESIZE_GRADIENT(of_y, ctx.shape, *ctx.settings), None, None, None, None


torch.library.custom_op("numbakernels::resize_gradient", _gradient, mutates_args=()).register_fake(_like_the_gradient)
_definition = torch.library.custom_op("numbakernels::resize", _resize, mutates_args=())
_definition.register_fake(_resize)
_definition.register_autograd(_backward, setup_context=_remember)
RESIZE, RESIZE_GRADIENT = torch.ops.numbakernels.resize.default, torch.ops.numbakernels.resize_gradient.default
