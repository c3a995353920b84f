"""Chooses the order of each array's axes in memory.

Convolutions are fastest with channels last, so their results are stored that way, and the first convolution transposes
its input as it reads it. Every other node follows the order of its input.
"""

import math
from typing import Any

from ..._codegen.types import Element
from ..._operations.dtypes import INT32, work_type
from ..._operations.gradients import InputGradientArguments
from ..._operations.pool_gradients import AverageGradientArguments
from ..._operations.products import AttentionArguments, ProductArguments
from ..._runtime.program import Result
from ..._runtime.view import View
from ..layers import gradient_axes, has_indices, image_axes
from ..nodes import Alias, Concat, Constant, Graph, Later, Layer, Map, Node, Reduce, Reshape, is_layer
from .convolutions import has_weights, is_convolution

Order = tuple[int, ...]


def _dense(node: Node, order: Order | None = None) -> View:
    return Result(node.shape, node.dtype, order).fresh()


def has_channels_last(view: View, channels: int, spatial: range) -> bool:
    """Whether the channel axis has a smaller stride than the spatial axes, wherever it stands in the shape."""
    steps = [abs(view.strides[axis]) for axis in spatial if view.shape[axis] > 1]
    return view.shape[channels] > 1 and abs(view.strides[channels]) < min(steps, default=math.inf)


def _of_layer(layer: Layer, x: View) -> Order | None:
    if is_layer(layer, ProductArguments | AttentionArguments):  # so heads that were split off can be joined again
        return *(axis for axis in x.memory_order if axis != x.ndim - 1), x.ndim - 1
    if (axes := image_axes(layer) or gradient_axes(layer)) is None:
        return None
    channels, spatial = axes
    is_gradient = is_layer(layer, InputGradientArguments | AverageGradientArguments)  # which has no image to follow
    sums = work_type(layer.dtype) if is_convolution(layer) or is_gradient else INT32
    fills_vectors = (has_weights(layer) or is_gradient) and layer.shape[channels] >= Element.of(sums).lanes
    is_last = fills_vectors or (not is_gradient and has_channels_last(x, *axes))
    inner = (*spatial, channels) if is_last else (channels, *spatial)
    return *range(layer.ndim - len(inner)), *inner


def _of_widest(node: Node, views: dict[Node, View]) -> Order | None:
    """The memory order of the largest input that is not a constant, or None if that input is itself a broadcast."""
    sources = [views[source] for source in node.inputs if source.ndim == node.ndim and not isinstance(source, Constant)]
    widest = max(sources, key=lambda view: view.unbroadcast().size, default=None)
    if widest is None or widest.unbroadcast().size < widest.size:
        return None
    return widest.memory_order


def _of_copied_reshape(node: Reshape, source: View) -> Order | None:
    """The memory order for a reshape that must copy, chosen to be close to the source's.

    Each new axis is ranked by the stride of the source axis along which it steps. The result is None if an array in
    that order cannot be viewed in the source's shape, as the copy needs.
    """

    def stride(axis: int) -> int:
        step = math.prod(node.shape[axis + 1 :])
        holder = next((each for each in range(source.ndim) if math.prod(source.shape[each + 1 :]) <= step), -1)
        return -abs(source.strides[holder])

    order = tuple(sorted(range(node.ndim), key=stride))
    return order if _dense(node, order).can_reshape(source.shape) else None


def _guess(node: Any, views: dict[Node, View]) -> View:
    if isinstance(node, Reshape) and not views[node.inputs[0]].can_reshape(node.shape):
        return _dense(node, _of_copied_reshape(node, views[node.inputs[0]]))
    if isinstance(node, Alias):
        return node.of(views[node.inputs[0]])
    if isinstance(node, Layer):
        return _dense(node, _of_layer(node, views[node.inputs[0]]))
    if isinstance(node, Later) and isinstance(node.inputs[0], Layer) and has_indices(node.inputs[0]):
        return _dense(node, views[node.inputs[0]].memory_order)
    return _dense(node, _of_widest(node, views) if isinstance(node, Map | Concat | Reduce) else None)


def choose_layouts(graph: Graph) -> dict[Node, View]:
    """The view that each node would have in a buffer of its own."""
    views: dict[Node, View] = {}
    for node in graph.nodes():
        views[node] = _guess(node, views)
    return views
