"""`ConvPlan` and `ConvTransposePlan`: layers that pack their weights once and keep them for later calls."""

from __future__ import annotations

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._backends import backend_for, cache
from .._backends.arrays import PYTHON_NUMBERS, headroom, is_known_finite, kept_copy, views_of
from .._lowering.registry import check_request
from .._operations import arguments
from .._operations.convolution import Convolution, ConvolutionArguments
from .._operations.options import current
from .._operations.transposed import TransposedArguments, TransposedConvolution
from .conv import CONVOLUTION
from .docstrings import documented
from .public import REFUSALS, public, renamed
from .signatures import Activation, Array, Padding, PerAxis
from .transposed import TRANSPOSED

_PICKLE_VERSION = 1


def _checked_for_plan(*given: Any) -> ConvolutionArguments:
    return ConvolutionArguments.checked(*given)._replace(prepacked=True)


def _checked_for_transposed_plan(has_finite_weights: bool, *given: Any) -> TransposedArguments:
    checked = TransposedArguments.checked(*(*given, has_finite_weights))
    return checked._replace(forward=checked.forward._replace(prepacked=True))


# The checking function is part of a call's cache key, so all plans must use the same two objects.
_TRANSPOSED_CHECKS = {each: partial(_checked_for_transposed_plan, each) for each in (False, True)}


def rank_of(weight: np.ndarray, layout: Any) -> int:
    if layout is not None:
        return arguments.layout(layout)[0]
    if not 3 <= weight.ndim <= 5:
        raise ValueError(f"weight needs 3 to 5 axes, got shape {weight.shape}. For spatial axes only, give a layout.")
    return weight.ndim - 2


def arguments_in(scope: dict[str, Any]) -> dict[str, Any]:
    """A constructor's arguments in the order of its signature, from `locals()` before it has set any variable."""
    return {name: value for name, value in scope.items() if name != "self"}


def argument(name: str) -> property:
    """A read-only attribute for one of a plan's arguments. It gives a copy or a read-only view."""

    def read(plan: ConvPlan) -> Any:
        value = plan._arguments[name]
        if isinstance(value, np.ndarray):
            return np.lib.stride_tricks.as_strided(value, writeable=False)
        return copy.deepcopy(value)

    return property(read, doc=f"The `{name}` that the plan was given.")


LAYOUT = """str, optional
    Such as "NCHW", "NHWC" or "NCW". It sets the rank too. None means channels first, of rank `weight.ndim - 2`."""


class Plan:
    """The base of all plans. A subclass's `_check` validates the rank, the non-array arguments and the headroom."""

    _check: Callable[..., Any]
    _operation: type

    weight = argument("weight")
    bias = argument("bias")
    stride = argument("stride")
    padding = argument("padding")
    dilation = argument("dilation")
    groups = argument("groups")
    layout = argument("layout")
    activation = argument("activation")

    def _keep(self, weight: Any, bias: Any, **given: Any) -> None:
        own_copy = backend_for(weight).own_copy
        self._weight = own_copy("weight", weight)
        self._bias = kept_copy("bias", bias, own_copy)
        rank, arrays = rank_of(self._weight, given["layout"]), {"weight": self._weight, "bias": self._bias}
        checked = self._check(rank, *given.values(), 0)
        check_request(self._operation, checked.algorithm)
        as_arrays = [np.asarray(value) if value.__class__ in PYTHON_NUMBERS else value for value in arrays.values()]
        checked.checked_filter(*views_of(arrays, as_arrays, None)[:2])
        given = copy.deepcopy(given)
        self._given = rank, *given.values()
        self._start(arrays | given, (*as_arrays, None))

    def _start(self, arguments: dict[str, Any], inputs: tuple) -> None:
        """`arguments` are what the plan shows and pickles. `inputs` are the arrays that follow `x` in each call."""
        self._arguments, self._inputs, self._identity = arguments, inputs, object()
        self._constants: dict = {}  # the packed weights

    def _bind(self, x: ArrayLike, /, *, residual: ArrayLike | None = None, out: Array | None = None) -> tuple:
        operands = {"x": x, "weight": self._weight, "bias": self._bias, "residual": residual}
        return self._check, (*self._given, headroom(x, self._bias, residual)), operands, out

    def __call__(self, x: ArrayLike, /, *, residual: ArrayLike | None = None, out: Array | None = None) -> Array:
        """Run the layer on `x`. `residual` and `out` are those of `conv2d`."""
        try:
            if type(x) is not np.ndarray:
                return backend_for(x, residual).run(*self._bind(x, residual=residual, out=out), self._constants)
            alias = None
            if residual is out is None:  # then the shape, strides and dtype of `x` determine the Program
                alias = self._identity, x.shape, x.strides, x.dtype, x.flags.aligned, current.get()
                if (known := cache.calls.get(alias)) is not None:
                    return known.run([x, *self._inputs], None, self._constants)
            check, given, operands, out = self._bind(x, residual=residual, out=out)
            return backend_for(x, residual).run(check, given, operands, out, self._constants, alias)
        except REFUSALS as error:
            raise renamed(self._public_class(), error) from None

    def _public_class(self) -> Any:
        """Our own class of plan, even if this object is of a user's subclass."""
        return next(each for each in type(self).__mro__ if Plan in each.__bases__)

    def __repr__(self) -> str:
        weight = self._arguments["weight"]
        others = [f"{name}={value!r}" for name, value in self._arguments.items() if name not in ("weight", "bias")]
        return f"{self._public_class().__name__}(<{weight.dtype} {weight.shape}>, {', '.join(others)})"

    def __getstate__(self) -> dict[str, Any]:
        return {"version": _PICKLE_VERSION, "arguments": self._arguments}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["version"] > _PICKLE_VERSION:
            raise ValueError(
                f"{self._public_class().__name__}: this pickle has format {state['version']}, and this release reads "
                f"up to {_PICKLE_VERSION}. Upgrade numbakernels."
            )
        self._public_class().__init__(self, **state["arguments"])


@documented({**CONVOLUTION, "layout": LAYOUT})
class ConvPlan(Plan):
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

    _check, _operation = staticmethod(_checked_for_plan), Convolution

    algorithm = argument("algorithm")
    padding_mode = argument("padding_mode")
    weight_layout = argument("weight_layout")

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
        self._keep(**arguments_in(locals()))


@documented({**TRANSPOSED, "layout": LAYOUT})
class ConvTransposePlan(Plan):
    """A transposed convolution layer. It is to `conv_transpose2d` and its kin what a `ConvPlan` is to `conv2d`.

    Examples
    --------
    >>> plan = nk.ConvTransposePlan(np.ones((8, 3, 4, 4)), stride=2, padding=1, activation="tanh")
    >>> plan(np.ones((1, 8, 16, 16))).shape
    (1, 3, 32, 32)
    """

    __module__ = "numbakernels"
    _operation = TransposedConvolution

    algorithm = argument("algorithm")
    output_padding = argument("output_padding")

    @public
    def __init__(
        self,
        weight: ArrayLike,
        bias: ArrayLike | None = None,
        stride: PerAxis = 1,
        padding: Padding = 0,
        output_padding: PerAxis = 0,
        groups: int = 1,
        dilation: PerAxis = 1,
        *,
        layout: str | None = None,
        activation: Activation = None,
        algorithm: str = "auto",
    ) -> None:
        self._check = _TRANSPOSED_CHECKS[is_known_finite(weight)]
        self._keep(**arguments_in(locals()))
