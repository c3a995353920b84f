"""Gradients at batch 8, against PyTorch in the same memory order."""

from collections.abc import Iterator
from functools import partial

import torch

import numbakernels as nk

from .shape_suites import in_order
from .timing import Row, against
from .tracked.workloads import LAYERS, POOLS, Layer, Pool, normal

BATCH = 8
_WORKS = {
    "3x3": "3x3",
    "pointwise": "pointwise and depthwise",
    "depthwise": "pointwise and depthwise",
    "general": "general",
}
_ORDERS = {False: "channels first", True: "channels last"}


def layer_gradients(layer: Layer, channels_last: bool) -> Iterator[Row]:
    """Each side gets the weights in the order that it prefers."""
    x, weight = layer._replace(n=BATCH).arrays()
    y = nk.conv2d(x, weight, **layer.settings)
    gradient = normal(y.size).reshape(y.shape)  # the shape is the seed, and this must not repeat `x`
    x, gradient = in_order(x, channels_last), in_order(gradient, channels_last)
    image, taps, given = map(torch.from_numpy, (x, in_order(weight, channels_last), gradient))
    calls = {
        "input": ((x.shape, weight, gradient), (x.shape, taps, given)),
        "weight": ((x, weight.shape, gradient), (image, weight.shape, given)),
    }
    for name, (ours, theirs) in calls.items():
        yield against(
            f"gradient of the {name}, {_WORKS[layer.group]}, {_ORDERS[channels_last]}",
            layer.label,
            partial(getattr(nk.grad, f"conv2d_{name}"), *ours, **layer.settings),
            "PyTorch",
            partial(getattr(torch.nn.grad, f"conv2d_{name}"), *theirs, **layer.settings),
        )


def gradients() -> Iterator[Row]:
    for layer in LAYERS.values():
        for channels_last in _ORDERS if layer.group in _WORKS else ():
            yield from layer_gradients(layer, channels_last)


def _pool_gradient(pool: Pool, channels_last: bool) -> Row:
    x, window = (
        in_order(pool._replace(n=BATCH).array(), channels_last),
        ([pool.size] * 2, [pool.stride] * 2, [pool.pad] * 2),
    )
    values, indices = nk.max_pool2d(x, *window, return_indices=True)
    gradient = in_order(normal(*values.shape), channels_last)
    given = torch.from_numpy(gradient), torch.from_numpy(x), *window
    if pool.kind == "max":
        ours = partial(nk.grad.max_pool2d_input, x.shape, indices, gradient)
        theirs = partial(torch.ops.aten.max_pool2d_with_indices_backward, *given, 1, False, torch.from_numpy(indices))
    else:
        ours = partial(nk.grad.avg_pool2d_input, x.shape, gradient, *window)
        theirs = partial(torch.ops.aten.avg_pool2d_backward, *given, False, True, None)
    return against(f"gradient of {pool.kind} pools, {_ORDERS[channels_last]}", pool.label, ours, "PyTorch", theirs)


def pool_gradients() -> Iterator[Row]:
    return (_pool_gradient(pool, channels_last) for pool in POOLS.values() for channels_last in _ORDERS)
