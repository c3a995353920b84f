"""Asks the rows of a registry about an operation, and ranks what they offer by its cost."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from .._algorithms.offer import Offer
from .._operations.arguments import UnsupportedError
from .._operations.options import Options
from .._runtime.decision import Decision, Tile
from .._runtime.nested import converted
from .._runtime.program import Builder
from .._runtime.view import View
from .rows import Kernel, Rewrite

_TUNING_REACH = 4  # an offer estimated at more than so many times the best is not worth timing
Row = Kernel | Rewrite


class Candidate(NamedTuple):
    row: Row
    algorithm: str
    offer: Offer


class Survey(NamedTuple):
    """The offers and the refusals of all the rows for one operation."""

    request: str  # the algorithm that the caller forces, or "auto"
    candidates: list[Candidate]  # the cheapest first
    rejected: dict[str, str]

    def eligible(self, like: Candidate | None = None) -> list[Candidate]:
        """A part of a rewrite is run `like` the whole: by the same algorithm, and with the same tile if it can."""
        request = like.algorithm if like else self.request
        own = [each for each in self.candidates if request in ("auto", each.algorithm)]
        return [each for each in own if like and each.offer.tile == like.offer.tile] or own

    def rivals(self) -> list[Candidate]:
        """The *rivals* are the eligible candidates that are cheap enough for tuning to time them."""
        eligible = self.eligible()
        return [each for each in eligible if each.offer.cycles <= _TUNING_REACH * eligible[0].offer.cycles]

    def pick(self, place: int = 0, like: Candidate | None = None) -> Candidate:
        """The rival in this `place` by cost, 0 being the cheapest."""
        if not self.eligible():
            raise UnsupportedError(f'algorithm="{self.request}" {self.rejected[self.request]}. Use algorithm="auto".')
        return _take(self.eligible(like) or self.eligible(), place if place < len(self.rivals()) else 0)

    def decision(self, chosen: Candidate) -> Decision:
        costs: dict[tuple[str, Tile], float] = {}
        for _, algorithm, offer in self.candidates:
            costs.setdefault((algorithm, offer.tile), offer.cycles)
        return Decision(chosen.algorithm, chosen.offer.tile, self.rejected, costs, chosen.offer.name)


def _take(eligible: list[Candidate], place: int) -> Candidate:
    """The tests replace this, to run every candidate."""
    return eligible[place]


def passes_on(rewrite: Rewrite, part: Any) -> bool:
    """Whether the part runs by the algorithm that the rewrite is offered under. A copy has no choice of algorithm."""
    return len(rewrite.algorithms) > 1 and hasattr(part, "algorithm")


def _without_offsets(operation: Any) -> Any:
    """Zeroes the views' offsets, which no cost depends on, so that the phases of a stride can share a survey."""
    return converted(operation, View, lambda view: view._replace(offset=0))


class Surveyor:
    """Surveys operations in plain integers. A rewrite's parts go only to later rewrites, so that none recurs."""

    def __init__(
        self, kernels_for: Callable[[type], list[Kernel]], rewrites: Sequence[Rewrite], options: Options
    ) -> None:
        self._kernels_for, self._rewrites, self._options = kernels_for, rewrites, options
        self._surveys: dict[Any, Survey] = {}

    def survey(self, operation: Any, within: Rewrite | None = None) -> Survey:
        key = type(operation), _without_offsets(operation), within
        if key not in self._surveys:
            candidates: list[Candidate] = []
            reasons: dict[str, str] = {}
            for row in self._rows_for(operation, within):
                for algorithm, answer in self._answers(row, operation):
                    if isinstance(answer, str):
                        reasons.setdefault(algorithm, answer)
                    else:
                        candidates.append(Candidate(row, algorithm, answer))
            candidates.sort(key=lambda each: each.offer.cycles)
            offered = {each.algorithm for each in candidates}
            rejected = {algorithm: reason for algorithm, reason in reasons.items() if algorithm not in offered}
            self._surveys[key] = Survey(getattr(operation, "algorithm", "auto"), candidates, rejected)
        return self._surveys[key]

    def _rows_for(self, operation: Any, within: Rewrite | None) -> Iterator[Row]:
        yield from self._kernels_for(type(operation))
        later = self._rewrites[self._rewrites.index(within) + 1 if within else 0 :]
        yield from (row for row in later if row.operation is type(operation) and row.algorithms)

    def _answers(self, row: Row, operation: Any) -> list[tuple[str, Offer | str]]:
        """Offers, and reasons for declining, each with its algorithm."""
        if reason := row.declines(operation, self._options):
            return [(algorithm, reason) for algorithm in row.algorithms]
        if isinstance(row, Kernel):
            return [(row.algorithm, offer) for offer in row.plan.choose(operation, self._options)]
        parts = list(row.parts(Builder(0, 1), operation))
        surveys = [(self.survey(part, row), passes_on(row, part)) for part in parts]
        cycles = row.cycles(operation, parts)
        return [(name, answer) for name in row.algorithms for answer in _sums(row, name, surveys, cycles)]


def _sums(rewrite: Rewrite, algorithm: str, surveys: list[tuple[Survey, bool]], cycles: float) -> Iterator[Offer | str]:
    """A rewrite's offers under one algorithm. Each survey comes with whether its part runs by that algorithm."""
    for survey, is_bound in surveys:
        if reason := survey.rejected.get(algorithm if is_bound else survey.request):
            yield reason
            return
    first = next((survey.candidates for survey, is_bound in surveys if is_bound), [])
    for tile in dict.fromkeys(each.offer.tile for each in first if each.algorithm == algorithm) or [None]:
        like = Candidate(rewrite, algorithm, Offer(rewrite.parts, 0, None, tile))
        parts = [survey.eligible(like if is_bound else None)[0].offer for survey, is_bound in surveys]
        main = [offer for offer, (_, is_bound) in zip(parts, surveys, strict=True) if is_bound] or parts[-1:]
        slowest = max(main, key=lambda offer: offer.cycles)
        yield slowest._replace(cycles=cycles + sum(offer.cycles for offer in parts), setting=None, tile=tile)
