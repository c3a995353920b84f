"""The short way for a one-kernel call that repeats an earlier one. Checking it again would outlast the kernel."""

import sys
from collections.abc import Hashable
from types import SimpleNamespace
from typing import Any

from ..._lowering.choice import explaining
from .device import SIMULATED, Kernel, is_tensor, xp

_KEPT = 256
_known: dict[Hashable, tuple[Kernel, int, tuple[int, ...]]] = {}


def key_of(arguments: Hashable, x: Any, out: Any) -> Hashable:
    """None for a call that must take the long way."""
    if SIMULATED or arguments is None or out is not None or explaining.get():
        return None
    if is_tensor(x) and x.is_contiguous() and not x.requires_grad:
        return arguments, x.shape, x.dtype, x.get_device(), xp.cuda.runtime.getDevice()
    if type(x) is xp.ndarray and x.flags.c_contiguous:
        return arguments, x.shape, x.dtype.str, x.data.device_id, xp.cuda.runtime.getDevice()
    return None


def run(key: Hashable, x: Any) -> Any:
    """The result, or None if the call is new."""
    if (shortcut := _known.get(key)) is None:
        return None
    kernel, threads, shape = shortcut
    if type(x) is xp.ndarray:
        y = xp.empty(shape, x.dtype)
        kernel.launch(threads, (x.data.ptr, y.data.ptr))
    else:
        y, stream = x.new_empty(shape), sys.modules["torch"].cuda.current_stream(x.get_device())
        kernel.launch(threads, (x.data_ptr(), y.data_ptr()), SimpleNamespace(ptr=stream.cuda_stream))
    return y


def learn(key: Hashable, kernel: Kernel, threads: int, shape: tuple[int, ...]) -> None:
    if key is not None:
        if len(_known) >= _KEPT:
            _known.clear()
        _known[key] = kernel, threads, shape
