"""The operators that move elements by a fixed rule, and compute nothing."""

import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from ..._graph.numbers import derived, numbers_in
from ..._graph.shapes import broadcast
from ..._operations.arguments import one_of
from .common import checked_shape, chosen, integers

_OPEN_ENDS = 2**31 - 1, 2**63 - 1
# For each mode, how the axes of the channels' blocks move to their places beside the rows and columns.
_TO_SPACE = {"DCR": (0, 3, 4, 1, 5, 2), "CRD": (0, 1, 4, 2, 5, 3)}


def _expand(x: Any, shape: Any) -> Any:
    return np.broadcast_to(x, broadcast(x.shape, checked_shape(integers(shape), x.dtype)))


def _tile(x: Any, repeats: Any) -> Any:
    """If a size varies it is a broadcast, since the shape of a NumPy step could not be guessed."""
    pairs = list(zip(integers(repeats), x.shape, strict=True))
    shape = checked_shape((count * size for count, size in pairs), x.dtype)
    if not numbers_in(shape):
        return np.tile(x, integers(repeats)).reshape(shape)
    spread = np.expand_dims(x, tuple(range(0, 2 * x.ndim, 2)))
    return np.broadcast_to(spread, tuple(itertools.chain(*pairs))).reshape(shape)


def _reshape(x: Any, shape: Any, allowzero: int = 0) -> Any:
    return x.reshape([size if size or allowzero else x.shape[axis] for axis, size in enumerate(integers(shape))])


def _slice(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    """As in ONNX Runtime, the largest integer is an open end in either direction."""
    slices, count = [slice(None)] * x.ndim, len(starts)
    axes, steps = range(count) if axes is None else axes, [1] * count if steps is None else steps
    for axis, start, end, step in zip(*map(integers, (axes, starts, ends, steps)), strict=True):
        slices[axis] = slice(
            start if step > 0 else derived(max, start, -x.shape[axis]), None if end in _OPEN_ENDS else end, step
        )
    return x[tuple(slices)]


def _split(x: Any, split: Any = None, *, outputs: int, axis: int = 0, num_outputs: int = 0) -> Any:
    if split is None or not len(split):
        if x.shape[axis] % outputs and not num_outputs:
            raise ValueError(f"an axis of {x.shape[axis]} has no {outputs} equal parts.")
        return np.split(x, [part * -(-x.shape[axis] // outputs) for part in range(1, outputs)], axis)
    if (sum(sizes := integers(split)), len(sizes)) != (x.shape[axis], outputs) or any(size < 0 for size in sizes):
        raise ValueError(f"split must be {outputs} sizes that add up to {x.shape[axis]}, got {sizes}.")
    return np.split(x, list(itertools.accumulate(sizes[:-1])), axis)


def _pad(
    x: Any, pads: Any, constant_value: Any = None, axes: Any = None, mode: str = "constant", value: Any = 0
) -> Any:
    """Negative pads crop."""
    if not x.ndim:
        return x
    sides = np.zeros((x.ndim, 2), object)
    sides[list(range(x.ndim) if axes is None else integers(axes))] = np.reshape(pads, (2, -1)).T
    widths = [[0 if side < 0 else side for side in pair] for pair in sides.tolist()]
    crops = tuple(
        slice(-before if before < 0 else None, after if after < 0 else None) for before, after in sides.tolist()
    )
    if (mode := one_of("mode", mode, ("constant", "reflect", "edge", "wrap"))) != "constant":
        return np.pad(x[crops], widths, mode)  # type: ignore[call-overload]
    fill = value if constant_value is None else constant_value.reshape(())
    return np.pad(x, widths, constant_values=fill)[crops]


def _center_crop_pad(x: Any, shape: Any, axes: Any = None) -> Any:
    """An odd cell is cropped from the end, or added to it."""
    axes = range(x.ndim) if axes is None else axes
    growth = shape - np.take(x.shape, axes)
    before = np.sign(growth) * (np.abs(growth) // 2)
    return _pad(x, [before, growth - before], axes=axes)


def _depth_to_space(x: Any, blocksize: int, mode: str = "DCR") -> Any:
    (images, depth, rows, columns), order = x.shape, chosen("mode", mode, _TO_SPACE)
    channels = depth // blocksize**2
    spread = images, channels, rows, blocksize, columns, blocksize
    blocks = x.reshape([spread[axis] for axis in np.argsort(order)]).transpose(order)
    return blocks.reshape(images, channels, rows * blocksize, columns * blocksize)


def _space_to_depth(x: Any, blocksize: int, mode: str = "DCR") -> Any:
    images, channels, height, width = x.shape
    rows, columns = height // blocksize, width // blocksize
    blocks = x.reshape(images, channels, rows, blocksize, columns, blocksize)
    order = integers(np.argsort(chosen("mode", mode, _TO_SPACE)))
    return blocks.transpose(order).reshape(images, channels * blocksize**2, rows, columns)


OPERATORS: dict[str, Callable[..., Any]] = {
    "Identity": lambda x: x,
    "Reshape": _reshape,
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])),
    "Squeeze": lambda x, axes=None: np.squeeze(x, None if axes is None else integers(axes) or None),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, integers(axes)),
    "Transpose": lambda x, perm=None: np.transpose(x, perm),
    "Expand": _expand,
    "Tile": _tile,
    "Slice": _slice,
    "Split": _split,
    "Concat": lambda *inputs, axis: np.concatenate(inputs, axis),
    "Pad": _pad,
    "CenterCropPad": _center_crop_pad,
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
}
