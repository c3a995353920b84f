"""Helpers for the passes that change convolutions. They treat plain and transposed convolutions alike."""

from typing import Any

from ..._operations.activation import Activation
from ..._operations.convolution import ConvolutionArguments
from ..._operations.quantized_convolution import QuantizedArguments
from ..._operations.transposed import TransposedArguments
from ..nodes import Layer, Node, is_layer
from ..shapes import are_alike


def is_convolution(node: Node) -> bool:
    return is_layer(node, ConvolutionArguments | TransposedArguments)


def has_weights(node: Node) -> bool:
    return is_convolution(node) or is_layer(node, QuantizedArguments)


def settings_of(layer: Layer) -> ConvolutionArguments:
    return getattr(layer.arguments, "forward", layer.arguments)


def with_settings(layer: Layer, **changes: Any) -> Layer:
    settings = settings_of(layer)._replace(**changes)
    is_plain = not hasattr(layer.arguments, "forward")
    return layer.changed(arguments=settings if is_plain else layer.arguments._replace(forward=settings))


def can_activate(layer: Any, consumer: Node) -> bool:
    """Whether the layer is a convolution with no activation yet, and has the consumer's shape and dtype."""
    is_alike = layer.dtype == consumer.dtype and are_alike(layer.shape, consumer.shape)
    return is_alike and has_weights(layer) and settings_of(layer).activation == Activation()


def can_take(layer: Any, consumer: Node) -> bool:
    """Whether the consumer could be folded into the layer's weights or sums. A quantised layer allows neither."""
    return can_activate(layer, consumer) and is_convolution(layer)
