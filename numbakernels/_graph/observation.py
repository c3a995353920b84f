"""Watches a function while it is traced, for what its bytecode cannot show.

That is whether it draws random numbers, opens a file or reads the clock, and which third-party code it runs.
"""

import contextlib
import os
import pickle
import random
import re
import sys
import threading
import time
import traceback
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, NamedTuple

import numpy as np

from .reach import Code, Reach, is_installed
from .session import Untraceable

# Draws, files and clock readings under these modules do not affect the function's result.
_IGNORED_LIBRARIES = "importlib", "linecache", "logging", "tempfile", "uuid"
_IGNORED_MODULES = *_IGNORED_LIBRARIES, "numbakernels._codegen", "numbakernels._runtime"
_SOURCES = {open: "opens a file", time.time: "reads the clock", time.time_ns: "reads the clock"}
_MAY_DRAW_FROM_NUMPY = re.compile(r"rand|rvs|sample|scipy")  # in the name of an attribute or a module


class Observations(NamedTuple):
    draws: list[Any]  # calls of Python's generators, and of `os.urandom`, which seeds a new NumPy generator
    readings: list[str]  # uses of files or the clock, which can change between calls though no captured value does
    installed_code: Code


def _is_the_functions(frame: FrameType, outer_frames: set[FrameType]) -> bool:
    inner = [each for each, _ in traceback.walk_stack(frame) if each not in outer_frames]
    return not any(str(each.f_globals.get("__name__")).startswith(_IGNORED_MODULES) for each in inner)


@contextlib.contextmanager
def observing(observations: Observations) -> Iterator[None]:
    """Fills in `observations` through a profile hook. It sees only this thread, and pauses any running profiler."""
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
        outer_frames.clear()  # a reference cycle with this frame would keep the call's arrays alive
        profiler.enable() if hasattr(profiler, "enable") else sys.setprofile(profiler)  # type: ignore[union-attr]


def _state_readers(reach: Reach) -> list[Callable[[], Any]]:
    """Functions that return the states of the random generators that the traced function may use.

    Another thread may draw from a global generator meanwhile. So if there are other threads, a global generator is
    included only when the function's code has a name that suggests it.
    """
    readers: list[Callable[[], Any]] = [lambda: reach.generators]
    is_alone, names = threading.active_count() == 1, reach.names | reach.modules
    if is_alone or any(map(_MAY_DRAW_FROM_NUMPY.search, names)):
        readers.append(lambda: np.random.get_state(legacy=False))
    if (torch := sys.modules.get("torch")) and (is_alone or any(name.startswith("torch") for name in names)):
        readers.append(lambda: torch.get_rng_state().numpy())
    return readers


@contextlib.contextmanager
def refusing_draws(reach: Reach, observations: Observations) -> Iterator[None]:
    """Raises if the function draws random numbers, since every call of the network would repeat the same draw.

    A NumPy generator that the function seeds itself is allowed, because it gives the same numbers on every call anyway.
    """
    readers = _state_readers(reach)
    before = [pickle.dumps(read()) for read in readers]

    def check() -> None:
        if observations.draws or [pickle.dumps(read()) for read in readers] != before:
            raise TypeError(
                "the function draws random numbers, and every call of a network would repeat the first draw. "
                "Draw them outside, and pass them in as an argument."
            ) from None

    try:
        yield
    except Untraceable:  # running the function again would skip the numbers that it has drawn
        check()
        raise
    check()
