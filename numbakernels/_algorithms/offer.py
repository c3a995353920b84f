"""The interface between a kernel and the planner. A kernel's plan is usually a module `plan.py` with these functions.

`declines(operation, options)` gives the reason if the kernel cannot run the operation. Being slow is no reason. A
kernel that takes everything leaves this out.

`choose(operation, options)` gives an Offer for each way to run it. It sees the representative of a size class, in plain
integers, and may search and estimate at leisure.

`bind(builder, operation, offer)` adds the steps. It sees the call's own sizes, which record their arithmetic
(`_runtime/sizes.py`), so it works out costs on `representative(...)` and tables by `lattice` or `table`.

`variants(dtype)` lists all that the kernel can compile for arrays of this real dtype.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from .._runtime.decision import Tile


class Offer(NamedTuple):
    """One way to run an operation: its main task, the estimated cycles, and whatever `bind` must know of the choice."""

    kernel: Callable[..., Any]
    cycles: float
    setting: Any = None
    tile: Tile = None
    microkernel: str = ""

    @property
    def name(self) -> str:
        return "_".join(filter(None, (self.kernel.__name__, self.microkernel)))
