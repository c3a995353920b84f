"""A convolution that keeps its packed weights."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._backends import backend_for, host
from .._backends.arrays import PYTHON_NUMBERS, headroom, kept_copy, views_of
from .._lowering.registry import check_request
from .._operations import arguments
from .._operations.convolution import Convolution, ConvolutionArguments
from .conv import CONVOLUTION
from .docstrings import documented
from .public import REFUSALS, public, renamed
from .signatures import Activation, Array, Padding, PerAxis

_PICKLE_VERSION = 1
_NAMES = "stride", "padding", "dilation", "groups", "layout", "padding_mode", "activation", "weight_layout", "algorithm"


def _checked_for_plan(*given: Any) -> ConvolutionArguments:
    return ConvolutionArguments.checked(*given)._replace(prepacked=True)


def _rank(weight: np.ndarray, layout: Any) -> int:
    if layout is not None:
        return arguments.layout(layout)[0]
    if not 3 <= weight.ndim <= 5:
        raise ValueError(f"weight needs 3 to 5 axes, got shape {weight.shape}. For spatial axes only, give a layout.")
    return weight.ndim - 2


def _argument(name: str) -> property:
    """A read-only attribute. What it gives cannot change the plan."""

    def read(plan: ConvPlan) -> Any:
        value = plan._arguments[name]
        if isinstance(value, np.ndarray):
            return np.lib.stride_tricks.as_strided(value, writeable=False)
        return copy.deepcopy(value)

    return property(read, doc=f"The `{name}` that the plan was given.")


_LAYOUT = """str, optional
    Such as "NCHW", "NHWC" or "NCW". It sets the rank too. None means channels first, of rank `weight.ndim - 2`."""


@documented({**CONVOLUTION, "layout": _LAYOUT})
class ConvPlan:
    """A convolution layer. It copies its weights and packs them once, for inputs of any shape.

    Its arguments are also its read-only attributes. Threads may share a plan, and a pickled one opens on any CPU.

    Examples
    --------
    >>> plan = nk.ConvPlan(np.ones((8, 3, 3, 3)), padding=1, activation="relu")
    >>> plan(np.ones((1, 3, 32, 32))).shape
    (1, 8, 32, 32)
    >>> plan.padding
    1
    """

    __module__ = "numbakernels"

    weight = _argument("weight")
    bias = _argument("bias")
    stride = _argument("stride")
    padding = _argument("padding")
    dilation = _argument("dilation")
    groups = _argument("groups")
    layout = _argument("layout")
    padding_mode = _argument("padding_mode")
    activation = _argument("activation")
    weight_layout = _argument("weight_layout")
    algorithm = _argument("algorithm")

    @public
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
        self._weight = own_copy("weight", weight)
        self._bias = kept_copy("bias", bias, own_copy)
        rank, arrays = _rank(self._weight, layout), {"weight": self._weight, "bias": self._bias}
        given = stride, padding, dilation, groups, layout, padding_mode, activation, weight_layout, algorithm
        checked = ConvolutionArguments.checked(rank, *given)
        check_request(Convolution, checked.algorithm)
        as_arrays = [np.asarray(value) if type(value) in PYTHON_NUMBERS else value for value in arrays.values()]
        checked.checked_filter(*views_of(arrays, as_arrays, None)[:2])
        self._rank, self._given = rank, copy.deepcopy(given)
        self._arguments: dict[str, Any] = arrays | dict(zip(_NAMES, self._given, strict=True))
        self._constants: dict = {}  # the packed weights

    def _bind(self, x: ArrayLike, /, *, residual: ArrayLike | None = None, out: Array | None = None) -> tuple:
        operands = {"x": x, "weight": self._weight, "bias": self._bias, "residual": residual}
        return _checked_for_plan, (self._rank, *self._given, headroom(x, self._bias, residual)), operands, out

    def __call__(self, x: ArrayLike, /, *, residual: ArrayLike | None = None, out: Array | None = None) -> Array:
        """Run the layer on `x`. `residual` and `out` are those of `conv2d`."""
        try:
            backend = host if type(x) is np.ndarray else backend_for(x)
            return backend.run(*self._bind(x, residual=residual, out=out), self._constants)
        except REFUSALS as error:
            raise renamed(ConvPlan, error) from None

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
