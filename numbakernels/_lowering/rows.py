"""The two kinds of row in the registry."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .._operations.options import Options
from .._runtime.program import Builder


class Kernel(NamedTuple):
    """`plan` has the functions that `_algorithms/offer.py` describes."""

    operation: type
    algorithm: str  # the name that users know it by
    plan: Any

    @property
    def algorithms(self) -> tuple[str, ...]:
        return (self.algorithm,)

    def declines(self, operation: Any, options: Options) -> str | None:
        return self.plan.declines(operation, options) if hasattr(self.plan, "declines") else None


class Rewrite(NamedTuple):
    """Turns an Operation into others. It costs what those do, and its own `cycles` besides.

    `parts` yields them in order, and may add temporaries and NumPy steps to the builder between them.

    One with a single algorithm is offered under that name, and its parts choose for themselves. One with several is
    offered under each, and runs its convolutions by that one. One with none is not offered but done, where it applies.
    """

    operation: type
    algorithms: tuple[str, ...]
    declines: Callable[[Any, Options], str | None]
    parts: Callable[[Builder, Any], Iterable[Any]]
    cycles: Callable[[Any, list[Any]], float] = lambda operation, parts: 0
