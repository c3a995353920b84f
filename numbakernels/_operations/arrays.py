"""Between the caller's arrays, of any strides and dtype, and the dense ones that kernels take."""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from .._runtime import memory
from .arguments import layout_name, show

MAX_RESULT_BYTES = 2**40
FLOAT32, FLOAT64, INT32, INT64 = map(np.dtype, (np.float32, np.float64, np.int32, np.int64))


def as_array(name: str, value: Any, any_precision: bool = False) -> np.ndarray:
    if type(value) is not np.ndarray:
        value = _convert(name, value)
    if value.dtype.kind not in "fiubc":
        raise TypeError(f"{name} must hold numbers, got dtype {value.dtype}.")
    if value.dtype.char in "gG" and not any_precision and np.finfo(value.dtype).bits > 64:
        raise TypeError(f"{name} must have at most double precision, got {value.dtype}. Use .astype().")
    return value


def own_copy(name: str, value: Any) -> np.ndarray:
    return as_array(name, value).copy()


def is_lazy(value: Any) -> bool:
    """Asks Dask only if the user has imported it."""
    return isinstance(value, getattr(sys.modules.get("dask.array"), "Array", ()))


def is_on_device(value: Any) -> bool:
    try:
        return hasattr(value, "__cuda_array_interface__")
    except RuntimeError:  # PyTorch's way of refusing a tensor that needs gradients
        return True


def _convert(name: str, value: Any) -> np.ndarray:
    if is_on_device(value):
        raise TypeError(
            f"{name} is on a GPU, but this call runs on the host, and nothing is copied silently. "
            "Move it, or use a GPU operation."
        )
    if isinstance(value, np.ndarray) and np.ma.is_masked(value):
        raise ValueError(f"{name} has masked entries, which would be read as data. Use .astype(float).filled(np.nan).")
    try:
        return np.asarray(value)
    except (ValueError, TypeError, RuntimeError) as error:
        kind = ValueError if isinstance(error, ValueError) else TypeError
        raise kind(f"{name} must be an array of numbers, got {show(value)}: {error}") from None


def native(dtype: np.dtype) -> np.dtype:
    return np.dtype(dtype.str.replace(">", "=").replace("<", "="))


def real_work_type(dtype: np.dtype) -> np.dtype:
    """What kernels compute a result of `dtype` in."""
    if dtype.kind in "fc":
        return FLOAT64 if np.finfo(dtype).bits == 64 else FLOAT32
    return np.dtype(np.uint8) if dtype.kind == "b" else dtype


def dense(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    flags = array.flags
    if flags.c_contiguous and flags.aligned and array.dtype == dtype:
        return array
    copy = memory.empty(array.shape, dtype)
    np.copyto(copy, array, casting="unsafe")
    return copy


def _other_order(ndim: int, rank: int, channels_first: bool) -> tuple[int, ...]:
    """The transposition to the other layout."""
    lead, tail = range(ndim - rank - 1), range(ndim - rank - 1, ndim)
    return (*lead, *tail[1:], tail[0]) if channels_first else (*lead, tail[-1], *tail[:-1])


def is_flipped(x: np.ndarray, rank: int, channels_first: bool) -> bool:
    """Whether the memory of `x` is dense in the layout that its axes do not have."""
    if x.flags.c_contiguous or x.ndim <= rank:
        return False
    return x.transpose(_other_order(x.ndim, rank, channels_first)).flags.c_contiguous


class Image(NamedTuple):
    """The input's axes by their roles. A `bare` one has spatial axes only."""

    batch: tuple[int, ...]
    channels: int
    spatial: tuple[int, ...]
    channels_first: bool
    flipped: bool
    bare: bool

    @classmethod
    def of(cls, shape: tuple[int, ...], rank: int, channels_first: bool, flipped: bool, may_be_bare: bool) -> "Image":
        if len(shape) < rank + (not may_be_bare):
            layout, least = layout_name(rank, channels_first), rank + (not may_be_bare)
            raise ValueError(f'x needs at least {least} axes for layout="{layout}", got shape {shape}.')
        if 0 in shape[-rank - 1 :]:
            raise ValueError(f"x may be empty along batch axes only, got shape {shape}.")
        if len(shape) == rank:
            return cls((), 1, shape, True, False, True)
        batch, tail = shape[: -rank - 1], shape[-rank - 1 :]
        channels, spatial = (tail[0], tail[1:]) if channels_first else (tail[-1], tail[:-1])
        return cls(batch, channels, spatial, channels_first, flipped, False)

    @property
    def planar(self) -> bool:
        return self.channels_first != self.flipped

    def frame(self, channels: int, spatial: tuple[int, ...], dtype: np.dtype, work: np.dtype) -> "Frame":
        tail = spatial if self.bare else (channels, *spatial) if self.channels_first else (*spatial, channels)
        shape = (*self.batch, *tail)
        order = _other_order(len(shape), len(spatial), self.channels_first) if self.flipped else None
        return Frame(shape, dtype, work, order)


class Frame(NamedTuple):
    """A result's shape and dtype, and the dtype and order of axes in which it is computed."""

    shape: tuple[int, ...]
    dtype: np.dtype
    work: np.dtype
    order: tuple[int, ...] | None = None

    def check_size(self) -> None:
        if math.prod(size or 1 for size in self.shape) * self.dtype.itemsize > MAX_RESULT_BYTES:
            raise ValueError(
                f"the result would have shape {self.shape}, over the limit of 1 TiB. Check padding and sizes."
            )

    def check_shape_and_dtype(self, out: Any) -> None:
        if out.shape != self.shape:
            raise ValueError(f"out must have the result's shape {self.shape}, got {out.shape}.")
        if out.dtype != self.dtype:
            raise TypeError(f"out must have the result's dtype {self.dtype}, got {out.dtype}.")

    def check_out(self, out: Any) -> None:
        if out is None:
            return
        if not isinstance(out, np.ndarray):
            raise TypeError(f"out must be a NumPy array, got {type(out).__name__}.")
        self.check_shape_and_dtype(out)
        if not out.flags.writeable:
            raise ValueError("out must be writable, got a read-only array.")

    def dense(self, array: np.ndarray) -> np.ndarray:
        return dense(array.transpose(self.order) if self.order else array, self.work)

    def target(self, out: np.ndarray | None, *inputs: Any) -> np.ndarray:
        """What kernels write to: `out` itself if they can, and else a new array."""
        if out is not None and self.dtype == self.work:
            view = np.asarray(out).transpose(self.order) if self.order else np.asarray(out)
            overlaps = any(isinstance(array, np.ndarray) and np.may_share_memory(out, array) for array in inputs)
            if view.flags.c_contiguous and view.flags.aligned and not overlaps:
                return view
        return memory.empty(tuple(self.shape[axis] for axis in self.order) if self.order else self.shape, self.work)

    def deliver(self, target: np.ndarray, out: np.ndarray | None) -> np.ndarray:
        result = target.transpose(np.argsort(self.order)) if self.order else target
        if out is None and self.dtype == self.work:
            return result
        if out is not None and np.may_share_memory(out, target):
            return out
        out = np.empty_like(result, self.dtype) if out is None else out
        with np.errstate(over="ignore"):
            np.copyto(out, result, casting="unsafe")
        return out
