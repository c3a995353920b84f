"""The Operation that applies an activation, or any other chain, to each element of an array."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime.program import Result
from .._runtime.view import View
from .activation import Activation
from .dtypes import FLOAT32, FLOAT64, check_precisions, native, work_type
from .geometry import Axis, Geometry
from .image import output_view


class Elementwise(NamedTuple):
    """`y = activation(x)`, where the chain may read `others` too. All are (*batch, 1, 1, H, W)."""

    geometry: Geometry
    activation: Activation
    x: View
    y: View
    result: Result
    others: tuple[View, ...] = ()

    @classmethod
    def of(cls, activation: Activation, operands: list[View], y: View, result: Result) -> "Elementwise":
        """The operands must have the shape of `y`. Elements are visited in the memory order of `y`."""
        views = [view.transposed(y.memory_order) for view in (y, *operands)]
        *batch, height, width = 1, 1, *_common_runs(views)
        y, x, *others = (view.reshaped((*batch, 1, 1, height, width)) for view in views)
        geometry = Geometry.of(math.prod(batch), 1, 1, True, (Axis(height, height), Axis(width, width)))
        return cls(geometry, activation, x, y, result, tuple(others))

    @classmethod
    def copy(cls, source: View, target: View) -> "Elementwise":
        return cls.of(Activation().for_result(target.dtype), [source], target, Result(target.shape, target.dtype))


class ElementwiseArguments(NamedTuple):
    activation: Activation

    @classmethod
    def checked(cls, activation: Any) -> "ElementwiseArguments":
        return cls(Activation.checked(activation))

    def describe(self, x: View, out: View | None) -> Elementwise:
        check_precisions(x=x)
        if x.dtype.kind == "c":
            raise TypeError(f"x must hold real numbers, got {x.dtype}.")
        dtype = FLOAT64 if self.activation.chain and x.dtype.kind != "f" else native(x.dtype)
        result = result_like(x, dtype)
        return Elementwise.of(self.activation.for_result(dtype), [x], output_view(result, out), result)


def result_like(x: View, dtype: np.dtype) -> Result:
    """A result of the shape of `x`, which keeps the memory order of `x` if that is dense."""
    order = x.memory_order
    return Result(x.shape, dtype, order if not x.is_contiguous and x.transposed(order).is_contiguous else None)


def chain_type(result: np.dtype) -> np.dtype:
    """The dtype that a chain computes in. A chain that ends by quantising computes in float32."""
    return work_type(result) if result.kind == "f" else FLOAT32


def _common_runs(views: list[View]) -> list[int]:
    """The shape with the fewest axes that all the views can take."""
    sizes, first, shape = [], 0, views[0].shape
    for stop in range(1, len(shape) + 1):
        if stop == len(shape) or any(len(view.runs(first, stop + 1)) > 1 for view in views):
            sizes.append(math.prod(shape[first:stop]))
            first = stop
    return sizes
