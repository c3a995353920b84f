"""Constants, and the operators that move elements and compute nothing."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import helper

from ..._backends.arrays import Traced
from ..._operations.image import check_size
from ..._runtime.program import Result

_CONSTANT_TYPES = {"value": None, "value_float": "f4", "value_floats": "f4", "value_int": "i8", "value_ints": "i8"}


def _integers(values: Any) -> tuple[int, ...]:
    return tuple(np.ravel(values).tolist())


def _constant(**attributes: Any) -> Any:
    ((name, value),) = attributes.items()
    return np.asarray(value, _CONSTANT_TYPES[name]) if name in _CONSTANT_TYPES else NotImplemented


def _expand(x: Any, shape: Any) -> Any:
    check_size(Result(_integers(shape), x.dtype))
    return np.broadcast_to(x, np.broadcast_shapes(x.shape, _integers(shape)))


def _constant_of_shape(shape: Any, value: Any = None) -> Any:
    return _expand(np.zeros((), np.float32) if value is None else value.reshape(()), shape)


def _cast(x: Any, to: int, saturate: int = 1) -> Any:
    dtype = np.dtype(helper.tensor_dtype_to_np_dtype(to))
    is_plain = all(each.kind in "fiub" and each.isbuiltin == 1 for each in (x.dtype, dtype))
    return x.astype(dtype, copy=False) if is_plain else NotImplemented


def _reshape(x: Any, shape: Any, allowzero: int = 0) -> Any:
    return x.reshape([size if size or allowzero else x.shape[axis] for axis, size in enumerate(_integers(shape))])


def _slice(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    slices, count = [slice(None)] * x.ndim, len(starts)
    axes, steps = range(count) if axes is None else axes, [1] * count if steps is None else steps
    for axis, start, end, step in zip(*map(_integers, (axes, starts, ends, steps)), strict=True):
        slices[axis] = slice(max(start, -x.shape[axis]), end, step)
    return x[tuple(slices)]


def _gather(x: Any, indices: Any, axis: int = 0) -> Any:
    """One known index is a slice."""
    if isinstance(indices, Traced) or (isinstance(x, Traced) and indices.ndim):
        return NotImplemented
    return x[(slice(None),) * (axis % x.ndim) + (indices if indices.ndim else int(indices),)]


def _split(x: Any, split: Any = None, *, outputs: int, axis: int = 0, num_outputs: int = 0) -> Any:
    sizes = [-(-x.shape[axis] // outputs)] * outputs if split is None else _integers(split)
    if split is not None and (sum(sizes), len(sizes)) != (x.shape[axis], outputs):
        raise ValueError(f"split must be {outputs} sizes that add up to {x.shape[axis]}, got {sizes}.")
    return np.split(x, np.cumsum(sizes[:-1], dtype=int), axis)


def _pad(
    x: Any, pads: Any, constant_value: Any = None, axes: Any = None, mode: str = "constant", value: Any = 0
) -> Any:
    """Negative pads crop."""
    widths = np.zeros((x.ndim, 2), int)
    widths[list(range(x.ndim) if axes is None else _integers(axes))] = np.reshape(pads, (2, -1)).T
    crops = tuple(slice(before, -after or None) for before, after in np.maximum(-widths, 0).tolist())
    if mode != "constant":
        return np.pad(x[crops], np.maximum(widths, 0), mode)  # type: ignore[call-overload]
    fill = value if constant_value is None else constant_value.reshape(())
    return np.pad(x, np.maximum(widths, 0), constant_values=fill)[crops]


def _depth_to_space(x: Any, blocksize: int, mode: str = "DCR") -> Any:
    images, _, rows, columns = x.shape
    if mode == "DCR":
        blocks = x.reshape(images, blocksize, blocksize, -1, rows, columns).transpose(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(images, -1, blocksize, blocksize, rows, columns).transpose(0, 1, 4, 2, 5, 3)
    return blocks.reshape(images, -1, rows * blocksize, columns * blocksize)


def _dropout(x: Any, ratio: Any = None, training_mode: Any = None, seed: int = 0) -> Any:
    is_training = training_mode is not None and training_mode and (ratio is None or ratio)
    return NotImplemented if is_training else (x, np.broadcast_to(True, x.shape))


OPERATORS: dict[str, Callable[..., Any]] = {
    "Constant": _constant,
    "ConstantOfShape": _constant_of_shape,
    "Shape": lambda x, start=0, end=None: np.array(x.shape[start:end], np.int64),
    "Size": lambda x: np.int64(x.size),
    "Identity": lambda x: x,
    "Dropout": _dropout,
    "Cast": _cast,
    "CastLike": lambda x, like, saturate=1: _cast(x, helper.np_dtype_to_tensor_dtype(like.dtype)),
    "Reshape": _reshape,
    "Flatten": lambda x, axis=1: x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:])),
    "Squeeze": lambda x, axes=None: np.squeeze(x, None if axes is None else _integers(axes) or None),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, _integers(axes)),
    "Transpose": lambda x, perm=None: np.transpose(x, perm),
    "Expand": _expand,
    "Slice": _slice,
    "Gather": _gather,
    "Split": _split,
    "Concat": lambda *inputs, axis: np.concatenate(inputs, axis),
    "Pad": _pad,
    "DepthToSpace": _depth_to_space,
}
