"""The GPU's kernels, with the operation that each takes and the algorithm that users know it by."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...._algorithms.offer import Offer
from ...._algorithms.stencil import depthwise
from ...._lowering.rows import Kernel
from ...._operations.convolution import Convolution
from ...._operations.options import Options
from ...._operations.patches import Folding, Unfolding
from ...._operations.pooling import Pooling
from . import direct, im2col, windows, winograd


class _Plan(NamedTuple):
    choose: Callable[[Any, Options], list[Offer]]
    declines: Callable[[Any, Options], str | None] = lambda *_: None


_ABSENT = _Plan(lambda *_: [], lambda *_: "has no GPU kernel")
_KERNELS = [
    Kernel(Convolution, "winograd", _Plan(winograd.plans, winograd.declines)),
    Kernel(Convolution, "polyphase", _ABSENT),
    Kernel(Convolution, "depthwise", _Plan(direct.plans, lambda conv, _: depthwise.channel_fault(conv))),
    Kernel(Convolution, "direct", _Plan(direct.plans)),
    Kernel(Convolution, "im2col", _Plan(im2col.plans)),
    Kernel(Pooling, "vector", _ABSENT),
    Kernel(Pooling, "general", _Plan(windows.pool_plans)),
    Kernel(Unfolding, "general", _Plan(windows.unfold_plans)),
    Kernel(Folding, "general", _Plan(windows.fold_plans)),
]


def kernels_for(kind: type) -> list[Kernel]:
    return [row for row in _KERNELS if row.operation is kind]
