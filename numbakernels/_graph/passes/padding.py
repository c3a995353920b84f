"""Merges `np.pad` into the convolution or pool that reads its result. Any other padding becomes a concatenation."""

from collections import Counter
from typing import Any

import numpy as np

from ..._operations.convolution import ConvolutionArguments
from ..._operations.geometry import CIRCULAR, CONSTANT, REFLECT, REPLICATE, SYMMETRIC
from ..._operations.pooling import PoolArguments, Sliding
from ..nodes import Broadcast, Constant, Layer, Node, Pad, along, concatenated, sliced
from ..numbers import numbers_in
from ..shapes import is_always

Widths = tuple[tuple[int, int], ...]


def _spatial_widths(pad: Pad, arguments: Any) -> Widths | None:
    """The padding of the layer's spatial axes, or None if other axes are padded too or if it follows a size."""
    stop = pad.ndim - (not arguments.channels_first and pad.ndim > arguments.rank)
    others = pad.widths[: stop - arguments.rank] + pad.widths[stop:]
    return None if numbers_in(pad.widths) or np.any(others) else pad.widths[stop - arguments.rank : stop]


def _explicit(padding: Any, rank: int) -> Widths | None:
    return ((0, 0),) * rank if padding == "valid" else None if isinstance(padding, str) else padding


def _sum(first: Widths, second: Widths) -> Widths:
    return tuple((a + c, b + d) for (a, b), (c, d) in zip(first, second, strict=True))


def _into_convolution(conv: ConvolutionArguments, pad: Pad, widths: Widths) -> Any:
    own = _explicit(conv.padding, conv.rank)
    if own is None or (pad.mode == CONSTANT and pad.fill != 0):
        return None
    if np.any(own) and (conv.mode, pad.mode) != (CONSTANT, CONSTANT):
        return None
    return conv._replace(padding=_sum(own, widths), mode=pad.mode)


def _into_pool(pool: PoolArguments, pad: Pad, widths: Widths) -> Any:
    windows, reduction = pool.windows, pool.reduction
    if not isinstance(windows, Sliding) or windows.ceil_mode or reduction.indices or reduction.omit_nan:
        return None
    neutral, own = {"max": -np.inf, "min": np.inf, "avg": 0}.get(reduction.kind), _explicit(windows.padding, pool.rank)
    if own is None or pad.mode != CONSTANT or pad.dtype.kind != "f" or pad.fill != neutral:
        return None
    padding = _sum(own, widths)
    reach_input = max(windows.dilation) == 1 and all(np.max(padding, 1) < windows.kernel)
    if not reach_input or (np.any(own) and not reduction.count_padding):
        return None
    return pool._replace(windows=windows._replace(padding=padding), reduction=reduction._replace(count_padding=True))


_MERGES: dict[type, Any] = {ConvolutionArguments: _into_convolution, PoolArguments: _into_pool}


def merge_padding(node: Node, _: Counter[Node]) -> Node:
    if not isinstance(node, Layer) or type(node.arguments) not in _MERGES or not isinstance(pad := node.inputs[0], Pad):
        return node
    widths = _spatial_widths(pad, node.arguments) if all(pad.inputs[0].shape) and pad.fill is not None else None
    if widths is None or (merged := _MERGES[type(node.arguments)](node.arguments, pad, widths)) is None:
        return node
    return node.changed(inputs=(*pad.inputs, *node.inputs[1:]), arguments=merged, names=("pad", *node.names))


def _border(pad: Pad, x: Node, axis: int, width: int, is_after: bool) -> Node:
    shape, size = (*x.shape[:axis], width, *x.shape[axis + 1 :]), x.shape[axis]
    if pad.mode == CONSTANT:
        fill = pad.inputs[1] if pad.fill is None else Constant.of(pad.fill)
        return Broadcast(shape, fill.dtype, (fill,))
    sides = {
        REPLICATE: (slice(1), slice(-1, None)),
        CIRCULAR: (slice(size - width, None), slice(width)),
        REFLECT: (slice(width, 0, -1), slice(-2, -2 - width, -1)),
        SYMMETRIC: (slice(width - 1 - size, None, -1), slice(-1, -1 - width, -1)),
    }
    return Broadcast(shape, x.dtype, (sliced(x, along(axis, x.ndim, sides[pad.mode][is_after])),))


def expand_padding(pad: Node, _: Counter[Node]) -> Node:
    if not isinstance(pad, Pad):
        return pad
    x = pad.inputs[0]
    for axis, (before, after) in enumerate(pad.widths):
        first = [] if is_always(before, 0) else [_border(pad, x, axis, before, False)]
        last = [] if is_always(after, 0) else [_border(pad, x, axis, after, True)]
        x = concatenated([*first, x, *last], axis, x.dtype) if first or last else x
    return x
