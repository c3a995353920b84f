"""A convolution that keeps its packed weights."""

import copy
import functools
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._backends import backend_for
from .._lowering.convolution import Settings, check_groups
from .._lowering.filters import Filter, as_operand
from .._lowering.shortcuts import Shortcuts
from .._operations import arguments
from .conv import Activation, Padding, PerAxis
from .public import named_errors

_PICKLE_VERSION = 1


def _rank(weight: np.ndarray, layout: Any) -> int:
    if layout is not None:
        return arguments.layout(layout)[0]
    if not 3 <= weight.ndim <= 5:
        raise ValueError(f"weight needs 3 to 5 axes, got shape {weight.shape}. For spatial axes only, give a layout.")
    return weight.ndim - 2


class ConvPlan:
    """A convolution layer. It copies its weights and packs them once, for inputs of any shape.

    >>> plan = nk.ConvPlan(np.ones((8, 3, 3, 3)), padding=1, activation="relu")
    >>> plan(np.ones((1, 3, 32, 32))).shape
    (1, 8, 32, 32)

    The arguments are those of `conv2d`. `layout` sets the rank; None means channels first, of rank
    `weight.ndim - 2`. Threads may share a plan, and a pickled one opens on any CPU.
    """

    __module__ = "numbakernels"
    explainable = True

    @functools.partial(named_errors, "ConvPlan")
    def __init__(
        self,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        stride: PerAxis = 1,
        padding: Padding = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
        *,
        layout: str | None = None,
        padding_mode: str = "zeros",
        activation: Activation = None,
        weight_layout: str = "OIHW",
        algorithm: str = "auto",
    ) -> None:
        own_copy = backend_for(weight).own_copy
        arrays: dict[str, Any] = {"weight": own_copy("weight", weight), "bias": as_operand("bias", bias, own_copy)}
        others: dict[str, Any] = {
            "stride": stride,
            "padding": padding,
            "dilation": dilation,
            "groups": groups,
            "layout": layout,
        }
        others |= {"padding_mode": padding_mode, "activation": activation, "algorithm": algorithm}
        rank = _rank(arrays["weight"], layout)
        self._settings = Settings.checked(rank, **others)
        self._filter = Filter.checked(**arrays, rank=rank, weight_layout=weight_layout, keeps=True)
        check_groups(self._filter.weight.shape, rank, self._settings.groups)
        self._shortcuts = Shortcuts()
        self._arguments: dict[str, Any] = arrays | copy.deepcopy(others) | {"weight_layout": weight_layout}

    @functools.partial(named_errors, "ConvPlan")
    def __call__(self, x: ArrayLike, /, *, residual: ArrayLike | None = None, out: np.ndarray | None = None) -> Any:
        return backend_for(x).convolve(self._settings, self._filter, x, residual, out, self._shortcuts)

    def __repr__(self) -> str:
        weight = self._arguments["weight"]
        others = [f"{name}={value!r}" for name, value in self._arguments.items() if name not in ("weight", "bias")]
        return f"ConvPlan(<{weight.dtype} {weight.shape}>, {', '.join(others)})"

    def __getstate__(self) -> dict[str, Any]:
        return {"version": _PICKLE_VERSION, "arguments": self._arguments}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _PICKLE_VERSION:
            raise ValueError(
                f"ConvPlan: this pickle has format {state['version']}, and this release reads up to "
                f"{_PICKLE_VERSION}. Upgrade numbakernels."
            )
        ConvPlan.__init__(self, **state["arguments"])
