"""Asks every algorithm about an operation, and picks the cheapest plan of those that accept it."""

from collections.abc import Mapping
from typing import Any

from .._algorithms.algorithm import KernelPlan
from .._operations.arguments import UnsupportedError
from .._operations.options import Options
from .._runtime.decision import Decision, Tile
from .._runtime.program import Builder
from .._runtime.threads import default_threads
from .registry import REGISTRY, check_request

_TUNING_REACH = 4  # a plan estimated at more than so many times the best is not worth timing


def choose(algorithms: Mapping[str, Any], operation: Any, options: Options, place: int = 0) -> tuple[Any, Decision]:
    """The plan in this `place` by cost, 0 being the cheapest, and the decision that takes it."""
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
    name, plan = _take([pair for pair in offered if request in ("auto", pair[0])], place)
    return plan, Decision(name, plan.tile, rejected, costs, plan.kernel.__name__)


def _take(eligible: list[tuple[str, KernelPlan]], place: int) -> tuple[str, KernelPlan]:
    """Past the last plan that is worth timing, the cheapest comes again."""
    is_rival = place < len(eligible) and eligible[place][1].cycles <= _TUNING_REACH * eligible[0][1].cycles
    return eligible[place if is_rival else 0]


class Lowering(Builder):
    """A builder that can add whole operations. Its decision is that of the first."""

    def __init__(self, inputs: int, keeps_constants: bool, options: Options, place: int) -> None:
        super().__init__(inputs, options.threads or default_threads(), keeps_constants)
        self._options, self._place = options, place
        self.decision: Decision | None = None

    def decide(self, operation: Any) -> KernelPlan:
        plan, decision = choose(REGISTRY[type(operation)], operation, self._options, self._place)
        self.decision = self.decision or decision
        return plan

    def add(self, operation: Any) -> None:
        plan = self.decide(operation)
        if operation.y.size:
            plan.build(self)
