"""Guards the imports that happen at a first use, and so at any moment of a program and on any thread."""

import contextlib
import gc
import logging  # noqa: F401  Imports need its lock. Its hook for a fork is then older than ours, and runs after it.
import os
import sys
import threading
from collections.abc import Iterator

from . import interrupts
from .collector import paused_collector

_LONGEST_WAIT_SECONDS = 30
_in_progress: dict[threading.Event, int] = {}  # for each, the thread that will set it


def _await_imports() -> None:
    """The child of a fork would wait for ever for a module that another thread was importing."""
    for is_done, thread in _in_progress.copy().items():
        if thread != threading.get_ident():
            is_done.wait(_LONGEST_WAIT_SECONDS)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_await_imports, after_in_child=_in_progress.clear)


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """Ctrl-C is held back, since the callbacks of module locks and of Numba's types would swallow it."""
    with interrupts.held(), paused_collector():
        modules = len(sys.modules)
        _in_progress[is_done := threading.Event()] = threading.get_ident()
        try:
            yield
        finally:
            _in_progress.pop(is_done, None)
            is_done.set()
        # What an import makes lasts. This moves it to the oldest generation without searching it for cycles.
        # The caller's garbage goes along, so it is done only after a real import. It must not thaw what the user froze.
        if len(sys.modules) > modules and not gc.get_freeze_count():
            gc.freeze()
            gc.unfreeze()
