"""The short way for a call that repeats an earlier one on dense arrays.

Between the layers of a network the kernels evict the interpreter from the caches, so every Python
step costs ten times what it does in a tight loop. A shortcut is one look-up and one launch.
"""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .._operations import options
from .._operations.arrays import Frame
from .._runtime import memory
from .._runtime.task import Task
from .choice import explaining

_KEPT = 256


class _Shortcut(NamedTuple):
    task: Task
    shape: tuple[int, ...]
    threads: int | None
    weights: np.ndarray | None
    bias: np.ndarray | None


def key_of(arguments: Hashable, x: Any, residual: Any, out: Any) -> Hashable:
    """All that a route depends on, or None for a call that must take the long way."""
    key: tuple = (arguments, options.current.get())
    for array in (x, residual, out):
        if type(array) is np.ndarray and array.flags.c_contiguous and array.flags.aligned:
            key += (array.shape, array.dtype)
        elif array is None:
            key += (None,)
        else:
            return None
    return None if explaining.get() else key


def _can_write(out: np.ndarray, *inputs: np.ndarray | None) -> bool:
    return out.flags.writeable and not any(array is not None and np.may_share_memory(out, array) for array in inputs)


class Shortcuts:
    def __init__(self) -> None:
        self._known: dict[Hashable, _Shortcut] = {}

    def run(self, key: Hashable, x: Any, residual: Any, out: Any) -> np.ndarray | None:
        """The result, or None if the call must take the long way after all."""
        shortcut = self._known.get(key)
        if shortcut is None or (out is not None and not _can_write(out, x, residual)):
            return None
        task, shape, threads, weights, bias = shortcut
        y = memory.empty(shape, x.dtype) if out is None else out
        return None if task(threads, x, y, weights, bias, residual) else y

    def learn(
        self, key: Hashable, frame: Frame, x: np.ndarray, residual: Any, task: Task, *forms: np.ndarray | None
    ) -> None:
        """Remember a call that needed no conversion, copy or broadcast."""
        if key is None or not x.dtype == frame.dtype == frame.work or x.dtype.kind == "c":
            return
        if residual is not None and (residual.shape, residual.dtype) != (frame.shape, x.dtype):
            return
        if len(self._known) >= _KEPT:
            self._known.clear()
        weights, bias = forms or (None, None)
        self._known[key] = _Shortcut(task, frame.shape, options.current.get().threads, weights, bias)
