"""Convolutions and pools. Ours have up to three spatial axes."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._api import conv, transposed
from ..._api.patches import col2im
from ..._api.pool import adaptive, average, maximum, norms, unpool
from ..._operations.arguments import layout_name

_AUTO_PADS = {"SAME_UPPER": "same", "SAME_LOWER": "same_lower", "VALID": "valid"}


def _layer(module: Any, name: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """The operator is given our function of the input's rank, and our arguments for its windows."""

    def decorate(operator: Callable[..., Any]) -> Callable[..., Any]:
        def run(x: Any, *inputs: Any, outputs: int, **attributes: Any) -> Any:
            if (function := getattr(module, f"{name}{x.ndim - 2}d", None)) is None:
                return NotImplemented
            windows = windows_of(x.ndim - 2, **attributes)
            return operator(functools.partial(function, x), x, windows, attributes | {"outputs": outputs}, *inputs)

        return run

    return decorate


def windows_of(
    rank: int, auto_pad: str = "NOTSET", pads: Sequence[int] = (), strides: Any = 1, dilations: Any = 1, **_: Any
) -> dict[str, Any]:
    padding = _AUTO_PADS.get(auto_pad) or list(zip(pads[:rank], pads[rank:], strict=True)) or 0
    return {"stride": strides, "padding": padding, "dilation": dilations}


@_layer(conv, "conv")
def _conv(layer: Any, _: Any, windows: dict, attributes: dict, weight: Any, bias: Any = None) -> Any:
    return layer(weight, bias, groups=attributes.get("group", 1), **windows)


@_layer(transposed, "conv_transpose")
def _conv_transpose(layer: Any, x: Any, windows: dict, attributes: dict, weight: Any, bias: Any = None) -> Any:
    extra = attributes.get("output_padding", 0)
    if "output_shape" in attributes:
        sizes, taps = np.array(x.shape[2:]), np.array(weight.shape[2:])
        whole = (sizes - 1) * windows["stride"] + (taps - 1) * windows["dilation"] + 1 + extra
        surplus = whole - attributes["output_shape"][-len(sizes) :]
        crops, extra = np.maximum(surplus, 0), extra + np.maximum(-surplus, 0)
        before = crops // 2 if windows["padding"] == "same" else crops - crops // 2
        windows = windows | {"padding": np.transpose([before, crops - before])}
    return layer(weight, bias, groups=attributes.get("group", 1), output_padding=extra, **windows)


def _pooling(windows: dict, attributes: dict) -> dict[str, Any]:
    return windows | {"kernel_size": attributes["kernel_shape"], "ceil_mode": attributes.get("ceil_mode", 0)}


def _plane_starts(x: Any, cells: int) -> np.ndarray:
    """ONNX counts indices through the whole tensor, and we within a plane."""
    return np.arange(math.prod(x.shape[:2])).reshape(x.shape[:2] + (1,) * (x.ndim - 2)) * cells


@_layer(maximum, "max_pool")
def _max_pool(pool: Any, x: Any, windows: dict, attributes: dict) -> Any:
    if attributes["outputs"] == 1:
        return pool(**_pooling(windows, attributes))
    values, indices = pool(**_pooling(windows, attributes), return_indices=True)
    if attributes.get("storage_order"):
        indices = np.ravel_multi_index(np.unravel_index(indices, x.shape[2:]), x.shape[2:], order="F")
    return values, indices + _plane_starts(x, math.prod(x.shape[2:]))


@_layer(average, "avg_pool")
def _average_pool(pool: Any, _: Any, windows: dict, attributes: dict) -> Any:
    return pool(**_pooling(windows, attributes), count_include_pad=attributes.get("count_include_pad", 0))


@_layer(norms, "lp_pool")
def _lp_pool(pool: Any, _: Any, windows: dict, attributes: dict) -> Any:
    return pool(attributes.get("p", 2), **_pooling(windows, attributes))


@_layer(norms, "lp_pool")
def _global_lp_pool(pool: Any, x: Any, _: dict, attributes: dict) -> Any:
    return pool(attributes.get("p", 2), x.shape[2:])


@_layer(unpool, "max_unpool")
def _max_unpool(layer: Any, _: Any, windows: dict, attributes: dict, indices: Any, output_shape: Any = None) -> Any:
    sizes = attributes["kernel_shape"], windows["stride"], windows["padding"], output_shape
    plane = layer(np.zeros_like(indices), *sizes).shape[2:]
    return layer(indices % math.prod(plane), *sizes)


def _col2im(x: Any, image_shape: Any, block_shape: Any, **attributes: Any) -> Any:
    if (rank := len(image_shape)) > 3:
        return NotImplemented
    return col2im(x, image_shape, block_shape, **windows_of(rank, **attributes), layout=layout_name(rank, True))


OPERATORS: dict[str, Callable[..., Any]] = {
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "MaxPool": _max_pool,
    "AveragePool": _average_pool,
    "LpPool": _lp_pool,
    "GlobalAveragePool": _layer(adaptive, "adaptive_avg_pool")(lambda pool, *_: pool(1)),
    "GlobalMaxPool": _layer(adaptive, "adaptive_max_pool")(lambda pool, *_: pool(1)),
    "GlobalLpPool": _global_lp_pool,
    "MaxUnpool": _max_unpool,
    "Col2Im": _col2im,
}
