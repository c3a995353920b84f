"""What an algorithm offers."""

from collections.abc import Callable
from typing import Any, Protocol

from .._operations.options import Options
from .._runtime.lazy import lazy

Tile = tuple[int, ...] | None


class Candidate:
    """One way to solve a problem. `build` may compile, so it waits until the candidate runs."""

    def __init__(self, cycles: float, build: Callable[[], Any], tile: Tile = None) -> None:
        self.cycles, self.build, self.tile = cycles, build, tile
        self.algorithm = ""

    @lazy
    def step(self) -> Any:
        return self.build()


class Algorithm(Protocol):
    def declines(self, problem: Any, options: Options, /) -> str | None: ...

    def candidates(self, problem: Any, options: Options, /) -> list[Candidate]: ...
