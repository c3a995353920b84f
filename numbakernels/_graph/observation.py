"""Watches the calls that a function makes while it is traced, for what reading its code beforehand cannot tell."""

import contextlib
import os
import random
import sys
import time
import traceback
from collections.abc import Iterator
from types import FrameType
from typing import Any, NamedTuple

from .reach import Code, is_installed

# What runs under these modules decides no result.
_OWN_BUSINESS = (
    "importlib",
    "linecache",
    "logging",
    "numbakernels._codegen",
    "numbakernels._runtime",
    "tempfile",
    "uuid",
)
_SOURCES = {open: "opens a file", time.time: "reads the clock", time.time_ns: "reads the clock"}


class Observations(NamedTuple):
    draws: list[Any]  # calls of Python's generators, and of the system's, which seeds any new generator of NumPy's
    readings: list[str]  # of what may change between calls, though no captured value does
    installed_code: Code


def _is_the_functions(frame: FrameType, outer_frames: set[FrameType]) -> bool:
    inner = [each for each, _ in traceback.walk_stack(frame) if each not in outer_frames]
    return not any(str(each.f_globals.get("__name__")).startswith(_OWN_BUSINESS) for each in inner)


@contextlib.contextmanager
def observing(observations: Observations) -> Iterator[None]:
    """It sees this thread alone. A profiler that is running pauses meanwhile."""
    outer_frames, profiler = {frame for frame, _ in traceback.walk_stack(sys._getframe())}, sys.getprofile()
    seen: dict[int, Any] = {}

    def notice(frame: FrameType, event: str, called: Any) -> None:
        if event == "c_call":
            is_draw = called is os.urandom or isinstance(called.__self__, random.Random)
            if is_draw and _is_the_functions(frame, outer_frames):
                observations.draws.append(called)
            elif called in _SOURCES and _is_the_functions(frame, outer_frames):
                observations.readings.append(_SOURCES[called])
        elif event == "call" and id(code := frame.f_code) not in seen:
            seen[id(code)] = code
            if is_installed(code, frame.f_globals) and _is_the_functions(frame, outer_frames):
                observations.installed_code[code.co_filename, code] = frame.f_globals

    sys.setprofile(notice)
    try:
        yield
    finally:
        outer_frames.clear()  # it holds this frame, and so would keep the call's arrays until a collection
        profiler.enable() if hasattr(profiler, "enable") else sys.setprofile(profiler)  # type: ignore[union-attr]
