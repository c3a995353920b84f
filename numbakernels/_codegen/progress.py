"""Prints one line to a terminal or a notebook when compiling takes long, so that the user knows why."""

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
    """Whether the stream is a terminal or a notebook."""
    is_terminal = getattr(stream, "isatty", bool)()
    return is_terminal or any(kind.__module__.startswith("ipykernel") for kind in type(stream).__mro__)


def say(message: str) -> None:
    with suppress(OSError, ValueError):  # the stream is closed
        if os.environ.get("NUMBAKERNELS_QUIET", "0") in ("", "0") and _is_watched(sys.stderr):
            print(f"numbakernels: {message}", file=sys.stderr, flush=True)


def expect(what: str) -> None:
    """Starts timing a new call. `what` names the kernel that it may have to compile."""
    _wait.what, _wait.seconds = what, 0.0


@contextmanager
def compiling() -> Iterator[None]:
    """Times one stage of the compiler. The line is printed once the stages add up to `PATIENCE_SECONDS`."""
    start = time.monotonic()
    yield
    _wait.seconds += time.monotonic() - start
    if _wait.what and _wait.seconds >= PATIENCE_SECONDS:
        say(f"compiling {_wait.what}. This happens only once.")
        _wait.what = ""
