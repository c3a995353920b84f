"""Pauses Python's garbage collector while modules are imported, a kernel is compiled, or a network is planned."""

import contextlib
import gc
import os
from collections.abc import Iterator

from . import interrupts

_pauses: set[object] = set()  # a token for each one in progress that found the collector running


def _after_fork() -> None:
    """The child lacks the other threads, so their pauses would never end."""
    if _pauses:
        _pauses.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@contextlib.contextmanager
def paused_collector() -> Iterator[None]:
    """Those make so many objects that searching them for cycles would be a tenth of their time or more."""
    if not gc.isenabled():  # Disabling it anyway could undo the end of another thread's pause.
        yield
        return
    token = object()
    try:
        _pauses.add(token)
        gc.disable()
        yield
    finally:
        gc.enable()
        _pauses.discard(token)


@contextlib.contextmanager
def importing() -> Iterator[None]:
    """What an import makes lasts, so it goes straight to the oldest generation, without being searched.

    Ctrl-C is held back, since the callbacks of module locks and of Numba's types would swallow it.
    """
    with interrupts.held(), paused_collector():
        yield
        if not gc.get_freeze_count():  # or this would thaw what the user froze
            gc.freeze()
            gc.unfreeze()
