"""Folds batch norm, and any other scale or shift of a convolution's channels, into its weights and bias."""

from collections import Counter
from typing import Any

import numpy as np

from ..._operations.chain import NUMBER, Source
from ..._operations.transposed import TransposedArguments
from ..nodes import Constant, Graph, Layer, Map, Node
from .convolutions import can_take, settings_of


def _is_foldable(layer: Layer) -> bool:
    _, weight, bias, residual = layer.inputs
    is_known = isinstance(weight, Constant) and (bias is None or isinstance(bias, Constant))
    has_channels = weight.ndim > settings_of(layer).rank
    return is_known and has_channels and residual is None and layer.dtype.itemsize >= 4


def _per_channel(node: Map, source: Source, layer: Layer) -> np.ndarray | None:
    """The source's value for each channel, if it is a constant that varies along no other axis."""
    settings = settings_of(layer)
    axis = -settings.rank - 1 if settings.channels_first else -1
    if source.kind == NUMBER:
        return np.full(layer.shape[axis], source.number)
    operand = node.inputs[source.value]
    if not isinstance(operand, Constant) or operand.ndim < -axis or operand.value.size != operand.shape[axis]:
        return None
    return operand.value.ravel().astype(float)


def _scaled(layer: Layer, scale: np.ndarray) -> np.ndarray:
    weight, settings = layer.inputs[1].value, settings_of(layer)
    factors, taps = scale.astype(layer.dtype), (1,) * settings.rank
    if isinstance(layer.arguments, TransposedArguments):
        by_group = factors.reshape(settings.groups, -1, *taps)
        return weight * by_group.repeat(len(weight) // settings.groups, 0)
    return weight * (factors if settings.weight_layout == "HWIO" else factors.reshape(-1, 1, *taps))


@np.errstate(all="ignore")
def _folded(layer: Layer, scale: np.ndarray, shift: Any, name: str) -> Layer | None:
    """None if it would bring in numbers that are not finite, which then meet the padding's zeros."""
    x, weight, bias, _ = layer.inputs
    bias = Constant.of(((0 if bias is None else bias.value) * scale + shift).astype(layer.dtype))
    if (scale != 1).any():
        weight = Constant.of(_scaled(layer, scale))
        if not np.isfinite(weight.value).all():
            return None
    return layer.changed(inputs=(x, weight, bias, None), names=(*layer.names, name))


def _fold(node: Node, uses: Counter[Node]) -> Node:
    if not isinstance(node, Map) or len(node.chain) > 1:
        return node
    function, left, right = node.chain[0]
    for own, other in [(left, right), (right, left)][: 2 if function in ("add", "multiply") else 1]:
        layer: Any = None if own.kind == NUMBER else node.inputs[own.value]
        if layer is None or uses[layer] > 1 or not can_take(layer, node) or not _is_foldable(layer):
            continue
        if (values := _per_channel(node, other, layer)) is None:
            continue
        if function in ("add", "subtract"):
            return _folded(layer, np.ones_like(values), values if function == "add" else -values, "shift") or node
        if function == "multiply" or (function == "divide" and values.all()):
            return _folded(layer, values if function == "multiply" else 1 / values, 0, "scale") or node
    return node


def fold_scales(graph: Graph) -> Graph:
    return graph.rewritten(_fold)
