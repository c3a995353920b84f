"""Asks every algorithm in a table about a problem, and picks the cheapest that accepts."""

import time
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any

from .._algorithms.candidate import Algorithm, Candidate
from .._operations.options import Options
from .decision import Decision, Tile, UnsupportedError

_TUNING_ROUNDS = 5
_TUNING_REACH = 4  # a candidate estimated at more than so many times the best is not timed


class Explained(Exception):
    """Carries the decision out of a call that `explain` made."""


explaining: ContextVar[bool] = ContextVar("numbakernels.explaining", default=False)


def stop_if_explaining(cycles: float) -> None:
    """For an operation that has one way to run."""
    if explaining.get():
        raise Explained(Decision("general", costs={("general", None): cycles}))


class Choice:
    def __init__(self, table: Mapping[str, Algorithm], problem: Any, request: str, options: Options) -> None:
        self.rejected: dict[str, str] = {}
        self.offers: list[Candidate] = []
        for name, algorithm in table.items():
            if reason := algorithm.declines(problem, options):
                self.rejected[name] = reason
                continue
            for candidate in algorithm.candidates(problem, options):
                candidate.algorithm = name
                self.offers.append(candidate)
        if request in self.rejected:
            raise UnsupportedError(f'algorithm="{request}" {self.rejected[request]}. Use algorithm="auto".')
        self.offers.sort(key=lambda candidate: candidate.cycles)
        self.eligible = [candidate for candidate in self.offers if request in ("auto", candidate.algorithm)]
        self.best = self.eligible[0]
        self.wants_tuning = options.tune and len(self.eligible) > 1

    def decision(self) -> Decision:
        costs: dict[tuple[str, Tile], float] = {}
        for candidate in self.offers:
            costs.setdefault((candidate.algorithm, candidate.tile), candidate.cycles)
        return Decision(self.best.algorithm, self.best.tile, dict(self.rejected), costs)

    def stop_if_explaining(self) -> None:
        """Every call passes here after its last check and before its first allocation."""
        if explaining.get():
            raise Explained(self.decision())

    def tune(self, run: Callable[[Candidate], object]) -> None:
        """Time the candidates in turns, so that a noisy moment does not fall on one alone."""
        rivals = [candidate for candidate in self.eligible if candidate.cycles <= _TUNING_REACH * self.best.cycles]
        times: dict[Candidate, list[float]] = {candidate: [] for candidate in rivals}
        for _ in range(_TUNING_ROUNDS):
            for candidate in rivals:
                run(candidate)  # compiles, packs and warms the caches
                start = time.perf_counter()
                run(candidate)
                times[candidate].append(time.perf_counter() - start)
        self.best, self.wants_tuning = min(rivals, key=lambda candidate: min(times[candidate])), False
