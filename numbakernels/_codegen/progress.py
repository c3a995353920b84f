"""Tells a person who is waiting for the compiler why, in one line."""

import os
import sys
import threading
import time

PATIENCE_SECONDS = 1.0


class _Wait(threading.local):
    kernel = ""  # empty once it has been said
    dtype: object = None
    since: float | None = None


_wait = _Wait()


def expect(kernel: str, dtype: object) -> None:
    """A new call begins, which may have to compile."""
    _wait.kernel, _wait.dtype, _wait.since = kernel, dtype, None


def _is_watched(stream: object) -> bool:
    """A terminal or a notebook."""
    is_terminal = getattr(stream, "isatty", bool)()
    return is_terminal or any(kind.__module__.startswith("ipykernel") for kind in type(stream).__mro__)


def still_compiling() -> None:
    _wait.since = _wait.since or time.monotonic()
    if _wait.kernel and time.monotonic() - _wait.since >= PATIENCE_SECONDS:
        what, _wait.kernel = f"the {_wait.kernel} kernel for {_wait.dtype}", ""
        if os.environ.get("NUMBAKERNELS_QUIET", "0") in ("", "0") and _is_watched(sys.stderr):
            print(f"numbakernels: compiling {what}. This happens only once.", file=sys.stderr, flush=True)
