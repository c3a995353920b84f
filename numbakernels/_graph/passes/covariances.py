"""Turns the mean of a product into one reduction, so that a norm and its gradient store no deviations or products."""

from collections import Counter

import numpy as np

from ..._operations.dtypes import FLOAT32, FLOAT64
from ..nodes import Constant, Node, Reduce, computes
from ..shapes import are_alike, is_always


def _with_centre(factor: Node, axes: tuple[int, ...]) -> tuple[Node, ...]:
    """The factor as an array less a centre that is the same all along these axes. The centre may be 0."""
    if computes(factor, "subtract") and len(factor.inputs) == 2:
        x, centre = factor.inputs
        is_plain = x.dtype == centre.dtype == factor.dtype and centre.ndim == x.ndim == factor.ndim
        if is_plain and all(is_always(centre.shape[axis], 1) for axis in axes) and are_alike(x.shape, factor.shape):
            return x, centre
    return factor, Constant.of(np.zeros((), factor.dtype))


def fuse_covariance(node: Node, uses: Counter[Node]) -> Node:
    if not isinstance(node, Reduce) or node.kind != "mean" or node.dtype not in (FLOAT32, FLOAT64):
        return node
    product = node.inputs[0]
    if uses[product] > 1 or not computes(product, "multiply") or len(product.inputs) < 2:
        return node
    if not all(each.dtype == node.dtype and are_alike(each.shape, product.shape) for each in product.inputs):
        return node
    a, b = (_with_centre(factor, node.axes) for factor in product.inputs)
    return node.changed(kind="covariance", inputs=(*a, *b))
