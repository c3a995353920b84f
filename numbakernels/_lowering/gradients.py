"""Lowers the weight gradient. The algorithms write dense OIHW weights of the work type."""

import numpy as np

from .._operations.gradients import WeightGradient
from .choice import Lowering


def _write(y: np.ndarray, filters: np.ndarray) -> None:
    """A weight with spatial axes only stands for the filters of all channels."""
    y[...] = filters.reshape(-1, *y.shape).sum(0, np.float64)


def lower_weight_gradient(lowering: Lowering, gradient: WeightGradient) -> None:
    layer = gradient.layer
    if not layer.geometry.images:
        lowering.decide(gradient)
        return lowering.numpy(lambda y: y.fill(0), gradient.y)
    if gradient.y.size == layer.weight_count and gradient.y.is_dense(layer.work):
        return lowering.add(gradient)
    filters = lowering.temporary(layer.weight.shape, layer.work)
    lowering.add(gradient._replace(y=filters))
    lowering.numpy(_write, gradient.y, filters)
