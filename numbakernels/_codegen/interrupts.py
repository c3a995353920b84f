"""Holds Ctrl-C back while LLVM is at work.

A KeyboardInterrupt inside one of llvmlite's callbacks is swallowed, and leaves a null address or a held lock behind.
"""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType
from typing import Any


class _Holder:
    """Stands in for the signal's handler."""

    def __init__(self, handler: Callable[..., Any]) -> None:
        self.handler, self.thread, self._is_pending = handler, threading.get_ident(), False

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self._is_pending = True

    def deliver(self) -> None:
        if self._is_pending:
            self._is_pending = False
            self.handler(signal.SIGINT, None)


def _install_holder() -> _Holder | None:
    """None where no handler can run, or a holder is already in place."""
    handler = signal.getsignal(signal.SIGINT)
    if callable(handler) and not isinstance(handler, _Holder):
        with suppress(ValueError):  # not the main thread
            signal.signal(signal.SIGINT, holder := _Holder(handler))
            return holder
    return None


@contextmanager
def held() -> Iterator[None]:
    """The handler runs when the block ends, or when one nested in it does."""
    own = _install_holder()
    try:
        yield
    finally:
        holder = signal.signal(signal.SIGINT, own.handler) if own else signal.getsignal(signal.SIGINT)
        if isinstance(holder, _Holder) and holder.thread == threading.get_ident():
            holder.deliver()
