"""Activations and their gradients. At a kink, each gradient is PyTorch's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from ..._api.activation import activate
from ..._graph.arithmetic import applied

aten = torch.ops.aten
_ROOT = math.sqrt(2 / math.pi)
_CUBIC = 0.044715  # the coefficient in GELU's approximation by tanh


def _gelu_tanh(x: Any) -> Any:
    return np.tanh(_ROOT * (x + _CUBIC * x**3))


def _gelu(x: Any, approximate: str = "none") -> Any:
    return activate(x, "gelu") if approximate == "none" else 0.5 * x * (1 + _gelu_tanh(x))


def _gelu_gradient(gradient: Any, x: Any, approximate: str = "none") -> Any:
    if approximate == "none":
        erf: Any = applied("erf", x.dtype, x * math.sqrt(0.5))
        return gradient * (0.5 * (1 + erf) + x * (_ROOT / 2) * np.exp(-0.5 * x * x))
    tanh = _gelu_tanh(x)
    return gradient * 0.5 * (1 + tanh + x * (1 - tanh * tanh) * _ROOT * (1 + 3 * _CUBIC * x * x))


def _silu_gradient(gradient: Any, x: Any) -> Any:
    return gradient * (sigmoid := activate(x, "sigmoid")) * (1 + x * (1 - sigmoid))


def _hardswish_gradient(gradient: Any, x: Any) -> Any:
    return np.where(x <= -3, 0, np.where(x < 3, gradient * (x / 3 + 0.5), gradient))


def _elu(x: Any, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    """`exp(x) - 1` would lose its digits near 0, which this form by tanh keeps."""
    half = np.tanh(np.minimum(x, 0) * (input_scale / 2))
    return np.where(x > 0, x * scale, (2 * alpha * scale) * half / (1 - half))


def _elu_gradient(gradient: Any, alpha: float, scale: float, input_scale: float, is_result: bool, x: Any) -> Any:
    slope = x + alpha * scale if is_result else alpha * scale * np.exp(x * input_scale)
    return gradient * np.where(x <= 0, slope * input_scale, scale)


OPERATORS: dict[Any, Callable[..., Any]] = {
    aten.relu.default: lambda x: np.maximum(x, 0),
    aten.threshold_backward.default: lambda gradient, x, threshold: np.where(x <= threshold, 0, gradient),
    aten.hardtanh.default: lambda x, low=-1, high=1: np.clip(x, low, high),
    aten.hardtanh_backward.default: lambda gradient, x, low, high: np.where((x <= low) | (x >= high), 0, gradient),
    aten.leaky_relu.default: lambda x, slope=0.01: activate(x, ("leaky_relu", slope)),
    aten.leaky_relu_backward.default: lambda gradient, x, slope, _: np.where(x > 0, gradient, gradient * slope),
    aten.sigmoid.default: lambda x: activate(x, "sigmoid"),
    aten.sigmoid_backward.default: lambda gradient, y: gradient * (1 - y) * y,
    aten.tanh_backward.default: lambda gradient, y: gradient * (1 - y * y),
    aten.silu.default: lambda x: activate(x, "silu"),
    aten.silu_backward.default: _silu_gradient,
    aten.gelu.default: _gelu,
    aten.gelu_backward.default: _gelu_gradient,
    aten.hardsigmoid.default: lambda x: activate(x, "hardsigmoid"),
    aten.hardsigmoid_backward.default: lambda gradient, x: np.where((x > -3) & (x < 3), gradient / 6, 0),
    aten.hardswish.default: lambda x: activate(x, "hardswish"),
    aten.hardswish_backward.default: _hardswish_gradient,
    aten.elu.default: _elu,
    aten.elu_backward.default: _elu_gradient,
}
