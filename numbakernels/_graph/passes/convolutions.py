"""What the passes that change convolutions share. They treat a transposed one alike."""

from typing import Any

from ..._operations.activation import Activation
from ..._operations.convolution import ConvolutionArguments
from ..._operations.transposed import TransposedArguments
from ..nodes import Layer, Node


def is_convolution(node: Node) -> bool:
    return isinstance(node, Layer) and isinstance(node.arguments, ConvolutionArguments | TransposedArguments)


def settings_of(layer: Layer) -> ConvolutionArguments:
    return getattr(layer.arguments, "forward", layer.arguments)


def with_settings(layer: Layer, **changes: Any) -> Layer:
    settings = settings_of(layer)._replace(**changes)
    is_transposed = isinstance(layer.arguments, TransposedArguments)
    return layer.changed(arguments=layer.arguments._replace(forward=settings) if is_transposed else settings)


def can_take(layer: Any, consumer: Node) -> bool:
    """Whether it is a convolution without an activation, and has the shape and dtype of what is made from it."""
    is_alike = (layer.shape, layer.dtype) == (consumer.shape, consumer.dtype)
    return is_alike and is_convolution(layer) and settings_of(layer).activation == Activation()
