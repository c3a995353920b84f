"""What every algorithm offers to lowering."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._codegen.jit import Variant
from .._operations.options import Options
from .._runtime.decision import Tile
from .._runtime.program import Builder


class KernelPlan(NamedTuple):
    """One way to run an operation: its main kernel, the estimated cycles, and how to add its steps to a program."""

    kernel: Callable[..., None]
    cycles: float
    build: Callable[[Builder], None]
    tile: Tile = None


class Algorithm(Protocol):
    """Most are a module `plan.py`."""

    def declines(self, operation: Any, options: Options, /) -> str | None:
        """The reason, if it cannot run the operation. Being slow is no reason."""

    def plans(self, operation: Any, options: Options, /) -> list[KernelPlan]:
        """At least one, unless it declines."""

    def variants(self, dtype: np.dtype, /) -> Iterable[Variant]:
        """All that it can compile for calls whose arrays have this real dtype. Shapes are run-time values."""
