"""What a convolution applies to its sums, and the Operation that applies it alone."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime.program import Result
from .._runtime.view import View
from . import arguments
from .dtypes import FLOAT64, check_precisions, native, value_range, work_type
from .geometry import Axis, Geometry
from .image import output_view

_CLAMPS = {"relu": (0, math.inf), "relu6": (0, 6)}
_FUNCTIONS = "leaky_relu", "sigmoid", "tanh", "silu", "gelu", "hardswish", "hardsigmoid"
_DEFAULT_SLOPE = 0.01


class Activation(NamedTuple):
    """A clamp, and then a chain of functions, each with one parameter that it may ignore."""

    low: float = -math.inf
    high: float = math.inf
    chain: tuple[tuple[str, float], ...] = ()

    @classmethod
    def checked(cls, value: Any) -> "Activation":
        if value is None:
            return cls()
        if isinstance(value, str):
            name = arguments.one_of("activation", value, (*_CLAMPS, *_FUNCTIONS))
            return cls(*_CLAMPS[name]) if name in _CLAMPS else cls(chain=((name, _DEFAULT_SLOPE),))
        if not arguments.is_sequence(value) or len(value) != 2:
            raise TypeError(
                f'activation must be None, a name, (low, high) or ("leaky_relu", slope), got {arguments.show(value)}.'
            )
        if isinstance(value[0], str):
            name = arguments.one_of("an activation with a slope", value[0], ("leaky_relu",))
            if abs(slope := arguments.real("activation's slope", value[1])) > float(np.finfo(np.float32).max):
                raise ValueError(f"activation's slope must be finite in float32, got {slope}.")
            return cls(chain=((name, slope + 0.0),))
        low, high = map(_bound, value)
        if low > high:
            raise ValueError(f"activation needs low <= high, got {arguments.show(value)}.")
        return cls(low, high)

    def for_result(self, dtype: np.dtype) -> "Activation":
        """With bounds that the work type holds."""
        work = work_type(dtype)
        if dtype.kind == "c" and self != Activation():
            raise TypeError(f"activation needs real numbers, got {dtype}.")
        if work.kind == "f":
            with np.errstate(over="ignore"):
                return self._replace(low=float(work.type(self.low)), high=float(work.type(self.high)))
        if self.chain:
            raise TypeError(f'activation="{self.chain[0][0]}" needs a float result, got {dtype}. Use float arrays.')
        lowest, highest = (0, 1) if dtype.kind == "b" else value_range(work)
        low, high = max(self.low, lowest), min(self.high, highest)
        if low > high or low % 1 or high % 1:
            raise ValueError(
                f"activation needs whole bounds that {dtype} can reach, got {(self.low, self.high)}. Use float arrays."
            )
        return Activation(int(low), int(high))


def _bound(value: Any) -> float:
    """An integer stays one, since a float would round a large one. -0.0 becomes 0.0, as one key serves both."""
    bound = arguments.real("activation", value)
    return int(value) if isinstance(value, int | np.integer) else bound + 0.0


class Elementwise(NamedTuple):
    """`y = activation(x)`, both being (*batch, 1, 1, H, W)."""

    geometry: Geometry
    activation: Activation
    x: View
    y: View
    result: Result


class ElementwiseArguments(NamedTuple):
    activation: Activation

    @classmethod
    def checked(cls, activation: Any) -> "ElementwiseArguments":
        return cls(Activation.checked(activation))

    def describe(self, x: View, out: View | None) -> Elementwise:
        """The work goes through `x` in the order of its memory, which a fresh result keeps if that is dense."""
        check_precisions(x=x)
        if x.dtype.kind == "c":
            raise TypeError(f"x must hold real numbers, got {x.dtype}.")
        dtype = FLOAT64 if self.activation.chain and x.dtype.kind != "f" else native(x.dtype)
        order = tuple(sorted(range(x.ndim), key=lambda axis: -abs(x.strides[axis])))
        result = Result(x.shape, dtype, order if not x.is_contiguous and x.transposed(order).is_contiguous else None)
        x, y = x.transposed(order), output_view(result, out).transposed(order)
        *batch, height, width = 1, 1, *_common_runs(x, y)
        x, y = (view.reshaped((*batch, 1, 1, height, width)) for view in (x, y))
        geometry = Geometry.of(math.prod(batch), 1, 1, True, (Axis(height, height), Axis(width, width)))
        return Elementwise(geometry, self.activation.for_result(dtype), x, y, result)


def _common_runs(x: View, y: View) -> list[int]:
    """The shape with the fewest axes that both views can take."""
    sizes, first = [], 0
    for stop in range(1, x.ndim + 1):
        if stop == x.ndim or any(len(view.runs(first, stop + 1)) > 1 for view in (x, y)):
            sizes.append(math.prod(x.shape[first:stop]))
            first = stop
    return sizes
