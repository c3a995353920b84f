"""Folds batch norm, and any other scale or shift of a convolution's channels, into its weights and bias."""

from collections import Counter
from typing import Any

import numpy as np

from ..._operations.chain import NUMBER, OPERAND, VARIABLE, Source
from ..._operations.transposed import TransposedArguments
from ..nodes import Constant, Layer, Map, Node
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
    if source.kind == VARIABLE:
        return None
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


def _largest_weights(layer: Layer) -> np.ndarray:
    """The largest magnitude among the weights of each output channel."""
    weight, settings = layer.inputs[1].value, settings_of(layer)
    if isinstance(layer.arguments, TransposedArguments):
        weight = weight.reshape(settings.groups, len(weight) // settings.groups, *weight.shape[1:])
        kept: tuple[int, ...] = 0, 2
    else:
        kept = (weight.ndim - 1,) if settings.weight_layout == "HWIO" else (0,)
    axes = tuple(set(range(weight.ndim)) - set(kept))
    # The magnitudes of all the weights would take as much memory again. As floats, the extremes cannot wrap.
    extremes = np.array([weight.max(axes, initial=0), weight.min(axes, initial=0)], layer.dtype)
    return np.abs(extremes).max(0).ravel()


def _stays_in_range(layer: Layer, scale: np.ndarray) -> bool:
    """Whether the scaled weights neither overflow nor underflow.

    An infinite weight times the padding's zeros would give NaN, and a weight that underflows would lose large inputs.
    """
    before, tiny = _largest_weights(layer), np.finfo(layer.dtype).tiny
    after = np.abs(before * scale.astype(layer.dtype))
    return bool(np.isfinite(after).all() and not np.any((after < tiny) & (before >= tiny) & (scale != 0)))


def _would_spoil_exact_sums(weight: np.ndarray, scale: np.ndarray) -> bool:
    """Whether scaling would make integer weights inexact.

    Nine pixels of 255 under a kernel of ones, divided by 9, must give 255. Weights of 1/9 may give just less.
    """
    is_whole = not (weight.flat[:8] % 1).any() and not (weight % 1).any()  # trained weights fail the first test
    return is_whole and not np.isin(np.frexp(scale)[0], (-0.5, 0, 0.5)).all()  # a power of two is exact


@np.errstate(all="ignore")
def _folded(layer: Layer, scale: np.ndarray, shift: Any, name: str) -> Layer | None:
    """The layer with the scale and shift folded in, or None if that would overflow, underflow or round exact sums."""
    x, weight, bias, _ = layer.inputs
    bias = Constant.of(((0 if bias is None else bias.value) * scale + shift).astype(layer.dtype))
    if (scale != 1).any():
        if not _stays_in_range(layer, scale) or not np.isfinite(bias.value).all():
            return None
        if _would_spoil_exact_sums(weight.value, scale):
            return None
        weight = Constant.of(_scaled(layer, scale))
    return layer.changed(inputs=(x, weight, bias, None), names=(*layer.names, name))


def fold_scale(node: Node, uses: Counter[Node]) -> Node:
    if not isinstance(node, Map) or len(node.chain) > 1:
        return node
    function, left, right = node.chain[0]
    for own, other in [(left, right), (right, left)][: 2 if function in ("add", "multiply") else 1]:
        layer: Any = node.inputs[own.value] if own.kind == OPERAND else None
        if layer is None or uses[layer] > 1 or not can_take(layer, node) or not _is_foldable(layer):
            continue
        if (values := _per_channel(node, other, layer)) is None:
            continue
        if function in ("add", "subtract"):
            return _folded(layer, np.ones_like(values), values if function == "add" else -values, "shift") or node
        if function == "multiply" or (function == "divide" and values.all()):
            return _folded(layer, values if function == "multiply" else 1 / values, 0, "scale") or node
    return node
