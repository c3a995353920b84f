"""The GPU's algorithms, by the operation that they run and the name that users know them by."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ...._algorithms.stencil import depthwise
from ...._operations.convolution import Convolution
from ...._operations.options import Options
from ...._operations.patches import Folding, Unfolding
from ...._operations.pooling import Pooling
from . import direct, im2col, windows, winograd
from .batch import DevicePlan


class _Algorithm(NamedTuple):
    plans: Callable[[Any, Options], list[DevicePlan]]
    declines: Callable[[Any, Options], str | None] = lambda *_: None


_ABSENT = _Algorithm(lambda *_: [], lambda *_: "has no GPU kernel")
REGISTRY: dict[type, dict[str, _Algorithm]] = {
    Convolution: {
        "winograd": _Algorithm(winograd.plans, winograd.declines),
        "polyphase": _ABSENT,
        "depthwise": _Algorithm(direct.plans, lambda conv, _: depthwise.channel_fault(conv)),
        "direct": _Algorithm(direct.plans),
        "im2col": _Algorithm(im2col.plans),
    },
    Pooling: {"vector": _ABSENT, "general": _Algorithm(windows.pool_plans)},
    Unfolding: {"general": _Algorithm(windows.unfold_plans)},
    Folding: {"general": _Algorithm(windows.fold_plans)},
}
