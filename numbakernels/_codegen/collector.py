"""Pauses Python's garbage collector while modules are imported, a kernel is compiled, or a network is planned."""

import contextlib
import gc
import os
from collections.abc import Iterator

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


def collect_young() -> None:
    """Frees the latest cycles during a pause of ours. It does nothing if the program has turned the collector off."""
    if _pauses:
        gc.collect(0)
