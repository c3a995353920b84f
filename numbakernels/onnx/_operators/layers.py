"""ONNX's convolutions and pools. Our kernels take up to three spatial axes, and higher ranks are built from those."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ..._api import conv, transposed
from ..._api.patches import col2im
from ..._api.pool import adaptive, average, maximum, norms, unpool
from ..._graph.numpy_steps import numpy_step
from ..._operations.arguments import UnsupportedError, layout_name
from .common import checked_shape, chosen, integers

_MOST_AXES = 3
_AUTO_PADS = {"NOTSET": None, "SAME_UPPER": "same", "SAME_LOWER": "same_lower", "VALID": "valid"}


def windows_of(
    rank: int, auto_pad: str = "NOTSET", pads: Sequence[int] = (), strides: Any = 1, dilations: Any = 1, **_: Any
) -> dict[str, Any]:
    automatic = chosen("auto_pad", auto_pad or "NOTSET", _AUTO_PADS)
    padding = automatic or list(zip(pads[:rank], pads[rank:], strict=True)) or 0
    return {"stride": strides, "padding": padding, "dilation": dilations}


def _layer(module: Any, name: str, x: Any, attributes: dict[str, Any]) -> functools.partial:
    """Our function for the rank of `x`, such as `conv2d`, with `x` and the stride, padding and dilation filled in."""
    if (function := getattr(module, f"{name}{x.ndim - 2}d", None)) is None:
        raise ValueError("the input needs a batch, channels and a spatial axis.")
    return functools.partial(function, x, **windows_of(x.ndim - 2, **attributes))


def _conv(x: Any, weight: Any, bias: Any = None, group: int = 1, **attributes: Any) -> Any:
    return _layer(conv, "conv", x, attributes)(weight, bias, groups=group)


def _conv_transpose(x: Any, weight: Any, bias: Any = None, group: int = 1, **attributes: Any) -> Any:
    layer = _layer(transposed, "conv_transpose", x, attributes)
    windows, extra = layer.keywords, attributes.get("output_padding", 0)
    if "output_shape" in attributes:
        sizes, taps = np.array(x.shape[2:]), np.array(weight.shape[2:])
        whole = (sizes - 1) * windows["stride"] + (taps - 1) * windows["dilation"] + 1 + extra
        surplus = whole - attributes["output_shape"][-len(sizes) :]
        crops, extra = np.maximum(surplus, 0), extra + np.maximum(-surplus, 0)
        before = crops // 2 if windows["padding"] == "same" else crops - crops // 2
        windows = windows | {"padding": np.transpose([before, crops - before])}
    return layer(weight, bias, groups=group, output_padding=extra, **windows)


def _for_axes(attributes: dict[str, Any], rank: int, axes: slice) -> dict[str, Any]:
    """The attributes, with each per-axis list cut down to the given spatial axes."""
    lists = {name: value for name, value in attributes.items() if isinstance(value, list)}
    return attributes | {name: list(integers(np.reshape(value, (-1, rank))[:, axes])) for name, value in lists.items()}


def _tap_by_tap(layer: Callable[..., Any], output_axis: int) -> Callable[..., Any]:
    """Extends a convolution to more than three spatial axes. `output_axis` is the weight's axis of output channels.

    The first spatial axis joins the batch, and the result is a sum of convolutions, one for each tap along that axis.
    """

    def run(x: Any, weight: Any, bias: Any = None, **attributes: Any) -> Any:
        if tuple(attributes.get("kernel_shape", weight.shape[2:])) != weight.shape[2:]:
            raise ValueError(f"kernel_shape is {attributes['kernel_shape']}, but the weight is {weight.shape}.")
        if (rank := x.ndim - 2) <= _MOST_AXES:
            return layer(x, weight, bias, **attributes)
        # A 1-D layer on the cells' numbers tells which cell each tap reads. Zero stands for none.
        numbers, each_tap = np.arange(1.0, x.shape[2] + 1), np.expand_dims(np.eye(weight.shape[2]), 1 - output_axis)
        reads = layer(numbers[None, None], each_tap, **_for_axes(attributes, rank, slice(1)) | {"group": 1})[0]
        padded, terms = np.pad(x, [(0, 0), (0, 0), (1, 0), *[(0, 0)] * (rank - 1)]), []
        for tap, cells in enumerate(reads.round().astype(int)):
            batch = padded[:, :, cells].swapaxes(1, 2).reshape(len(x) * len(cells), x.shape[1], *x.shape[3:])
            others = _for_axes(attributes, rank, slice(1, None))
            terms.append(run(batch, weight[:, :, tap], None if tap else bias, **others))
        y = functools.reduce(np.add, terms)
        return y.reshape(len(x), reads.shape[1], *y.shape[1:]).swapaxes(1, 2)

    return run


def _causal_conv(
    x: Any, weight: Any, bias: Any = None, history: Any = None, dilation: int = 1, activation: str = "none"
) -> tuple[Any, Any]:
    """A depthwise layer on one chunk of a stream. It also gives the history that the next chunk needs."""
    name = chosen("activation", activation, {"none": None, "silu": "silu", "swish": "silu"})
    shape = checked_shape([*x.shape[:2], (weight.shape[2] - 1) * dilation], x.dtype)
    if history is not None and history.shape != shape:
        raise ValueError(f"past_state must have shape {shape}, got {history.shape}.")
    stream = np.concatenate([np.zeros(shape, x.dtype) if history is None else history, x], 2)
    y = conv.conv1d(stream, weight, bias, dilation=dilation, groups=x.shape[1], activation=name) if x.size else x
    return y, stream[:, :, x.shape[2] :]


def _pool(module: Any, name: str, x: Any, *, kernel_shape: Any, ceil_mode: int = 0, **attributes: Any) -> Any:
    return functools.partial(_layer(module, name, x, attributes), kernel_size=kernel_shape, ceil_mode=ceil_mode)


def _max_pool(x: Any, *, outputs: int, storage_order: int = 0, **attributes: Any) -> Any:
    pool = _pool(maximum, "max_pool", x, **attributes)
    if outputs == 1:
        return pool()
    values, indices = pool(return_indices=True)
    if storage_order:
        indices = np.ravel_multi_index(np.unravel_index(indices, x.shape[2:]), x.shape[2:], order="F")
    # ONNX's indices count through the whole tensor, and ours through one channel of one image.
    planes = np.arange(math.prod(x.shape[:2])).reshape(x.shape[:2] + (1,) * (x.ndim - 2))
    return values, indices + planes * math.prod(x.shape[2:])


def _average_pool(x: Any, count_include_pad: int = 0, **attributes: Any) -> Any:
    return _pool(average, "avg_pool", x, **attributes)(count_include_pad=count_include_pad)


def _lp_pool(x: Any, p: int = 2, **attributes: Any) -> Any:
    return _pool(norms, "lp_pool", x, **attributes)(p)


def _separable(pool: Callable[..., Any]) -> Callable[..., Any]:
    """Extends a pool to more than three spatial axes, by pooling the later axes first and then the first one."""

    def run(x: Any, *, outputs: int, **attributes: Any) -> Any:
        if (rank := x.ndim - 2) <= _MOST_AXES:
            return pool(x, outputs=outputs, **attributes)
        if outputs > 1:
            raise UnsupportedError(f"indices are supported for up to {_MOST_AXES} spatial axes.")
        planes = x.reshape(math.prod(x.shape[:2]), *x.shape[2:])
        planes = run(planes, outputs=1, **_for_axes(attributes, rank, slice(1, None)))
        lines = np.moveaxis(planes, 1, -1).reshape(-1, 1, x.shape[2])
        lines = pool(lines, outputs=1, **_for_axes(attributes, rank, slice(1)))
        return np.moveaxis(lines.reshape(*x.shape[:2], *planes.shape[2:], -1), -1, 2)

    return run


def _global(module: Any, name: str, pool: Callable[..., Any]) -> Callable[..., Any]:
    """A global pool. An input with more than three spatial axes, or with none, is reshaped to have one."""

    def run(x: Any, **attributes: Any) -> Any:
        cells = x if 0 < x.ndim - 2 <= _MOST_AXES else x.reshape(*x.shape[:2], math.prod(x.shape[2:]))
        y = pool(getattr(module, f"{name}{cells.ndim - 2}d"), cells, **attributes)
        return y if cells is x else y.reshape(*x.shape[:2], *[1] * (x.ndim - 2))

    return run


def _max_unpool(
    x: Any, indices: Any, output_shape: Any = None, *, kernel_shape: Any, strides: Any = 1, pads: Any = None
) -> Any:
    """ONNX's indices count through the whole result, so it is unpooled as one flat array."""
    if indices.shape != x.shape:
        raise ValueError("the indices must have the shape of the values.")
    sizes = (np.array(x.shape[2:]) - 1) * strides + kernel_shape - (np.reshape(pads, (2, -1)).sum(0) if pads else 0)
    shape = (*x.shape[:2], *integers(sizes)) if output_shape is None else integers(output_shape)
    if not x.size:
        return np.zeros(shape, x.dtype)
    return unpool.max_unpool1d(x.ravel(), indices.ravel(), 1, output_size=math.prod(shape)).reshape(shape)


@numpy_step
def _add_blocks(
    x: np.ndarray, *, sizes: Any, block: Any, strides: Any = 1, dilations: Any = 1, pads: Any = None
) -> Any:
    """Col2Im for any number of axes."""
    before, after = np.reshape(pads or [0] * 2 * len(sizes), (2, -1))
    counts = (sizes + before + after - (block - 1) * dilations - 1) // strides + 1
    blocks = x.reshape(len(x), x.shape[1] // math.prod(block), *block, *counts)
    y: Any = np.zeros(checked_shape([*blocks.shape[:2], *(sizes + before + after)], x.dtype), x.dtype)
    steps = np.broadcast_to(strides, len(sizes))
    for tap in np.ndindex(*block):
        starts = np.multiply(tap, dilations)
        y[..., *map(slice, starts, starts + counts * steps, steps)] += blocks[:, :, *tap]
    return y[..., *map(slice, before, before + sizes)]


def _col2im(x: Any, image_shape: Any, block_shape: Any, **attributes: Any) -> Any:
    if (rank := len(image_shape)) > _MOST_AXES:
        return _add_blocks(x, sizes=image_shape, block=block_shape, **attributes)
    return col2im(x, image_shape, block_shape, **windows_of(rank, **attributes), layout=layout_name(rank, True))


OPERATORS: dict[str, Callable[..., Any]] = {
    "Conv": _tap_by_tap(_conv, 0),
    "ConvTranspose": _tap_by_tap(_conv_transpose, 1),
    "CausalConvWithState": _causal_conv,
    "MaxPool": _separable(_max_pool),
    "AveragePool": _separable(_average_pool),
    "LpPool": _separable(_lp_pool),
    "GlobalAveragePool": _global(adaptive, "adaptive_avg_pool", lambda pool, x: pool(x, 1)),
    "GlobalMaxPool": _global(adaptive, "adaptive_max_pool", lambda pool, x: pool(x, 1)),
    "GlobalLpPool": _global(norms, "lp_pool", lambda pool, x, p=2: pool(x, p, x.shape[2:])),
    "MaxUnpool": _max_unpool,
    "Col2Im": _col2im,
}
