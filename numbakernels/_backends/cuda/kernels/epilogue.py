"""Computes `activation(sum + bias + residual)`, which each convolution's last kernel applies."""

import math
from collections.abc import Callable
from typing import Any

from ...._operations.activation import Activation
from ...._operations.geometry import dense_strides
from .indexing import device_function
from .layer import Layer


def _activation(activation: Activation, number: type) -> Callable[[Any], Any]:
    """A Python float would make float64 of the arithmetic, so each constant is a `number`."""
    name, _, right = activation.chain[0] if activation.chain else ("clamp", None, None)
    zero, half, one, three, sixth, root_half = map(number, (0, 0.5, 1, 3, 1 / 6, math.sqrt(0.5)))
    low, high, slope = map(number, (activation.low, activation.high, right.number if right else 0))

    @device_function
    def sigmoid(x: Any) -> Any:
        small = math.exp(-abs(x))
        return (small if x < zero else one) / (one + small)

    @device_function
    def hardsigmoid(x: Any) -> Any:
        return zero if x < -three else one if x > three else (x + three) * sixth

    functions = {
        "clamp": lambda x: low if x < low else high if x > high else x,
        "leaky_relu": lambda x: x * slope if x < zero else x,
        "sigmoid": lambda x: sigmoid(x),
        "tanh": lambda x: math.tanh(x),
        "silu": lambda x: x * sigmoid(x),
        "gelu": lambda x: x * (half * math.erfc(-x * root_half)),
        "hardsigmoid": lambda x: hardsigmoid(x),
        "hardswish": lambda x: x * hardsigmoid(x),
    }
    return device_function(functions[name])


def writer(layer: Layer) -> Callable[..., None]:
    geometry, has_bias, has_residual = layer.geometry, layer.has_bias, layer.has_residual
    activate = _activation(layer.activation, layer.work.type)
    per_image, per_channel, _, per_row, per_column = dense_strides(
        geometry.planar, geometry.out_channels, 1, geometry.height.out, geometry.width.out
    )

    def write(y: Any, bias: Any, residual: Any, image: int, channel: int, row: int, column: int, total: Any) -> None:
        place = image * per_image + channel * per_channel + row * per_row + column * per_column
        if has_bias:
            total += bias[channel]
        if has_residual:
            total += residual[place]
        y[place] = activate(total)

    return device_function(write)
