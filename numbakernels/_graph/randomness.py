"""Refuses a function that draws random numbers while it is traced, since every call would repeat that draw."""

import contextlib
import pickle
import re
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .observation import Observations
from .reach import Reach
from .session import Untraceable

_MAY_DRAW_FROM_NUMPY = re.compile(r"rand|rvs|sample|scipy")  # in the name of an attribute or a module


def _state_readers(reach: Reach) -> list[Callable[[], Any]]:
    """Other threads may draw from the global generators meanwhile, so those count only if it can be this function."""
    readers: list[Callable[[], Any]] = [lambda: reach.generators]
    is_alone, names = threading.active_count() == 1, reach.names | reach.modules
    if is_alone or any(map(_MAY_DRAW_FROM_NUMPY.search, names)):
        readers.append(lambda: np.random.get_state(legacy=False))
    if (torch := sys.modules.get("torch")) and (is_alone or any(name.startswith("torch") for name in names)):
        readers.append(lambda: torch.get_rng_state().numpy())
    return readers


@contextlib.contextmanager
def refusing_draws(reach: Reach, observations: Observations) -> Iterator[None]:
    """A generator of NumPy's that the function seeds itself gives the same on every call, and so may be used."""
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
