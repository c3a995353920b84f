"""ONNX's activation functions."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._api.activation import activate
from ..._backends import backend_for
from ..._graph.numpy_steps import are_known, numpy_step
from ..._operations.activation import Activation
from ..._operations.arguments import one_of
from ..._operations.chain import Link
from ..._operations.elementwise import ElementwiseArguments
from .common import like


def _erf_arguments() -> ElementwiseArguments:
    return ElementwiseArguments(Activation(chain=(Link("erf"),)))


def _erf(x: Any) -> Any:
    return like(x, backend_for(x).run(_erf_arguments, (), {"x": x}, None))


def _clip(x: Any, min: Any = None, max: Any = None) -> Any:
    """A bound that is left out defaults to the dtype's lowest or highest finite number."""
    limits = np.finfo(x.dtype) if x.dtype.kind == "f" else np.iinfo(x.dtype)
    return np.minimum(np.maximum(x, limits.min if min is None else min), limits.max if max is None else max)


def _gelu(x: Any, approximate: str = "none") -> Any:
    if one_of("approximate", approximate, ("none", "tanh")) == "none":
        return activate(x, "gelu")
    return 0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def _prelu(x: Any, slope: Any) -> Any:
    """The first form fuses into a convolution. It multiplies the slope by zero, so the slope must be finite."""
    if are_known(slope) and np.isfinite(slope).all():
        return np.maximum(x, 0) + slope * np.minimum(x, 0)
    return np.where(x < 0, slope * x, x)


def _swish(x: Any, alpha: float = 1) -> Any:
    return activate(x, "silu") if alpha == 1 else x * activate(alpha * x, "sigmoid")


def _elu(x: Any, alpha: float = 1) -> Any:
    return np.maximum(x, 0) + alpha * np.expm1(np.minimum(x, 0))


def _softplus(x: Any) -> Any:
    return np.logaddexp(x, 0)


@numpy_step
def _shrink(x: np.ndarray, bias: float = 0, lambd: float = 0.5) -> np.ndarray:
    return like(x, np.where(x < -lambd, x + bias, np.where(x > lambd, x - bias, 0)))


OPERATORS: dict[str, Callable[..., Any]] = {
    "Erf": _erf,
    "Clip": _clip,
    "Relu": lambda x: np.maximum(x, 0),
    "LeakyRelu": lambda x, alpha=0.01: activate(x, ("leaky_relu", alpha)),
    "PRelu": _prelu,
    "ThresholdedRelu": lambda x, alpha=1: np.where(x > alpha, x, 0),
    "Sigmoid": lambda x: activate(x, "sigmoid"),
    "HardSigmoid": lambda x, alpha=0.2, beta=0.5: np.clip(alpha * x + beta, 0, 1),
    "HardSwish": lambda x: activate(x, "hardswish"),
    "Swish": _swish,
    "SwiGLU": lambda gate, x, alpha=1: _swish(gate, alpha) * x,
    "Gelu": _gelu,
    "GeGLU": lambda gate, x, approximate="none": _gelu(gate, approximate) * x,
    "Elu": _elu,
    "Selu": lambda x, alpha=1.67326319217681884765625, gamma=1.05070102214813232421875: gamma * _elu(x, alpha),
    "Celu": lambda x, alpha=1: np.maximum(x, 0) + np.minimum(alpha * np.expm1(x / alpha), 0),
    "Softplus": _softplus,
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Mish": lambda x: x * np.tanh(_softplus(x)),
    "Shrink": _shrink,
}
