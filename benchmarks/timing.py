"""Fair timing on a noisy machine."""

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

ROUNDS = 5
TURN_SECONDS, LONG_TURN_SECONDS = 0.03, 0.15


class Row(NamedTuple):
    """Rows with the same `work` are summarised together."""

    work: str
    case: str
    ours: float  # seconds
    peer: str
    theirs: float
    note: str = ""


def wait_until_idle() -> None:
    """Let the previous contestant's spinning workers go to sleep."""
    for _ in range(200):
        before = time.process_time()
        time.sleep(0.01)
        if time.process_time() - before < 0.002:
            return


def one_turn(call: Callable[[], Any]) -> float:
    wait_until_idle()
    times, end = [], time.perf_counter() + TURN_SECONDS
    while time.perf_counter() < end or (len(times) < 5 and sum(times) < LONG_TURN_SECONDS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[len(times) // 3 :])  # the first calls wake the threads and fill the caches


def times_of(calls: Mapping[Any, Callable[[], Any]]) -> dict[Any, float]:
    """Median seconds over rounds in which the calls take turns."""
    rounds = [{name: one_turn(call) for name, call in calls.items()} for _ in range(ROUNDS)]
    return {name: statistics.median(each[name] for each in rounds) for name in calls}


def race(calls: Mapping[Any, Callable[[], Any]], tolerance: float = 1e-4) -> dict[Any, float]:
    """Their times, after checking that they agree."""
    expected = None
    for name, call in calls.items():
        given = call()
        result = np.array(given[0] if isinstance(given, tuple) else given, float).squeeze()  # values, not indices
        expected = result if expected is None else expected
        if not np.abs(result - expected).max() <= tolerance * np.abs(expected).max():
            raise AssertionError(f"{name} disagrees with {next(iter(calls))}")
    return times_of(calls)


def against(work: str, case: str, ours: Callable, peer: str, theirs: Callable, tolerance: float = 1e-4) -> Row:
    times = race({"ours": ours, peer: theirs}, tolerance)
    return Row(work, case, times["ours"], peer, times[peer])
