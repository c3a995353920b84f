"""Pauses Python's garbage collector while a kernel is compiled, or a network is traced or planned."""

import contextlib
import gc
from collections.abc import Iterator


@contextlib.contextmanager
def paused_collector() -> Iterator[None]:
    """Those make so many objects that searching them for cycles would be a tenth of their time or more."""
    was_enabled = gc.isenabled()
    try:
        if was_enabled:  # or else another thread's pause could end just before this, and nothing would end ours
            gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()
