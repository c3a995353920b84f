"""Asks every algorithm about an operation, and picks the cheapest plan of those that accept it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from .._algorithms.algorithm import KernelPlan
from .._operations.arguments import UnsupportedError
from .._operations.options import Options
from .._runtime.decision import Decision, Tile
from .._runtime.program import Builder
from .._runtime.threads import default_threads
from .registry import REGISTRY, check_request

_TUNING_REACH = 4  # a plan estimated at more than so many times the best is not worth timing


class Choice(NamedTuple):
    plan: Any
    decision: Decision
    rivals: int  # how many plans are worth timing


def choose(algorithms: Mapping[str, Any], operation: Any, options: Options, place: int = 0) -> Choice:
    """The plan in this `place` by cost, 0 being the cheapest."""
    request, rejected, offered = getattr(operation, "algorithm", "auto"), {}, []
    check_request(type(operation), request)
    for name, algorithm in algorithms.items():
        if reason := algorithm.declines(operation, options):
            rejected[name] = reason
        else:
            offered += [(name, plan) for plan in algorithm.plans(operation, options)]
    if request in rejected:
        raise UnsupportedError(f'algorithm="{request}" {rejected[request]}. Use algorithm="auto".')
    offered.sort(key=lambda pair: pair[1].cycles)
    costs: dict[tuple[str, Tile], float] = {}
    for name, plan in offered:
        costs.setdefault((name, plan.tile), plan.cycles)
    eligible = [pair for pair in offered if request in ("auto", pair[0])]
    rivals = sum(plan.cycles <= _TUNING_REACH * eligible[0][1].cycles for _, plan in eligible)
    name, plan = _take(eligible, place if place < rivals else 0)
    return Choice(plan, Decision(name, plan.tile, rejected, costs, plan.kernel.__name__), rivals)


def _take(eligible: list[tuple[str, KernelPlan]], place: int) -> tuple[str, KernelPlan]:
    """The tests replace this, to run every plan."""
    return eligible[place]


class Lowering(Builder):
    """A builder that can add whole operations. Its decision and its rivals are those of the first."""

    def __init__(self, inputs: int, keeps_constants: bool, options: Options, place: int) -> None:
        super().__init__(inputs, options.threads or default_threads(), keeps_constants)
        self._options, self._place = options, place
        self.decision: Decision | None = None
        self.rivals = 1

    def decide(self, operation: Any) -> KernelPlan:
        plan, decision, rivals = choose(REGISTRY[type(operation)], operation, self._options, self._place)
        if self.decision is None:
            self.decision, self.rivals = decision, rivals
        return plan

    def add(self, operation: Any) -> None:
        plan = self.decide(operation)
        if operation.y.size:
            plan.build(self)
