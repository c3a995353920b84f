"""Holds Ctrl-C back while LLVM is at work.

A KeyboardInterrupt inside one of llvmlite's callbacks is swallowed, and leaves a null address or a held lock behind.
"""

import ctypes
import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any

_sigaction = ctypes.CDLL(None).sigaction if os.name == "posix" else lambda *_: 0
_SIGACTION_BYTES = 512  # more than the struct has on any system


class _Holder:
    """Stands in for the signal's handler."""

    def __init__(self, handler: Callable[..., Any]) -> None:
        self.handler, self.thread, self.is_pending = handler, threading.get_ident(), False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.is_pending = True


def _set_handler(handler: Callable[..., Any]) -> None:
    """Sets only Python's handler. `signal.signal` also replaces the system's, which faulthandler, say, may own."""
    action = ctypes.create_string_buffer(_SIGACTION_BYTES)
    _sigaction(signal.SIGINT, None, action)
    try:
        signal.signal(signal.SIGINT, handler)
    finally:
        _sigaction(signal.SIGINT, action, None)


def _install_holder() -> bool:
    """False where no handler can run, or a holder is already in place."""
    handler = signal.getsignal(signal.SIGINT)
    if callable(handler) and not isinstance(handler, _Holder) and threading.current_thread() is threading.main_thread():
        with suppress(ValueError):  # a subinterpreter
            _set_handler(_Holder(handler))
            return True
    return False


def _release(holder: _Holder) -> None:
    _set_handler(holder.handler)
    if holder.is_pending:
        holder.handler(signal.SIGINT, None)


@contextmanager
def held() -> Iterator[None]:
    """Defers Python's handler for Ctrl-C until the block ends, or until a block nested in it does."""
    is_outermost = _install_holder()
    try:
        yield
    finally:
        holder = signal.getsignal(signal.SIGINT)
        if isinstance(holder, _Holder) and is_outermost:
            _release(holder)
        elif isinstance(holder, _Holder) and holder.is_pending and holder.thread == threading.get_ident():
            try:
                _release(holder)
            finally:
                _install_holder()


def _after_fork() -> None:
    """Restores the handler in a forked child, which lacks the thread that would have left `held`."""
    holder = signal.getsignal(signal.SIGINT)
    if isinstance(holder, _Holder) and holder.thread != threading.get_ident():
        _set_handler(holder.handler)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)
