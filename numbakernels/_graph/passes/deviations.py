"""Turns `mean((x - centre) ** 2)` into one reduction, so that a norm stores no deviations or squares."""

from collections import Counter

import numpy as np

from ..._operations.dtypes import FLOAT32, FLOAT64
from ..nodes import Constant, Node, Reduce, computes
from ..shapes import are_alike, is_always


def _centred(deviations: Node, axes: tuple[int, ...]) -> tuple[Node, ...] | None:
    """The two operands, if the node subtracts a centre that is the same all along these axes."""
    if not computes(deviations, "subtract") or len(deviations.inputs) < 2:
        return None
    x, centre = deviations.inputs
    is_plain = x.dtype == centre.dtype == deviations.dtype and centre.ndim == x.ndim == deviations.ndim
    is_level = is_plain and all(is_always(centre.shape[axis], 1) for axis in axes)
    return deviations.inputs if is_level and are_alike(x.shape, deviations.shape) else None


def fuse_deviation(node: Node, uses: Counter[Node]) -> Node:
    """A mean of squares that has no centre, as in an RMS norm, gets one of 0."""
    if not isinstance(node, Reduce) or node.kind != "mean" or node.dtype not in (FLOAT32, FLOAT64):
        return node
    squares = node.inputs[0]
    if uses[squares] > 1 or not computes(squares, "multiply") or len(squares.inputs) < 2:
        return node
    deviations, other = squares.inputs
    if deviations is not other or deviations.dtype != node.dtype:
        return node
    inputs = _centred(deviations, node.axes) or (deviations, Constant.of(np.zeros((), node.dtype)))
    return node.changed(kind="deviation", inputs=inputs)
