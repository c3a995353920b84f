"""Tells a person who is waiting for the compiler why, in one line."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

PATIENCE_SECONDS = 1.0


class _Wait(threading.local):
    what = ""  # empty once it has been said
    seconds = 0.0


_wait = _Wait()


def _is_watched(stream: object) -> bool:
    """A terminal or a notebook."""
    is_terminal = getattr(stream, "isatty", bool)()
    return is_terminal or any(kind.__module__.startswith("ipykernel") for kind in type(stream).__mro__)


def say(message: str) -> None:
    with suppress(OSError, ValueError):  # the stream is closed
        if os.environ.get("NUMBAKERNELS_QUIET", "0") in ("", "0") and _is_watched(sys.stderr):
            print(f"numbakernels: {message}", file=sys.stderr, flush=True)


def expect(what: str) -> None:
    """A new call begins, which may have to compile this."""
    _wait.what, _wait.seconds = what, 0.0


@contextmanager
def compiling() -> Iterator[None]:
    """Around each stage of the compiler. The line comes when they have added up to a wait."""
    start = time.monotonic()
    yield
    _wait.seconds += time.monotonic() - start
    if _wait.what and _wait.seconds >= PATIENCE_SECONDS:
        say(f"compiling {_wait.what}. This happens only once.")
        _wait.what = ""
