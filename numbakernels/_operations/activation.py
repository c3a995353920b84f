"""Checks the argument `activation`, and represents it as a clamp and a chain of functions."""

import math
from typing import Any, NamedTuple

import numpy as np

from . import arguments
from .chain import Chain, Link, Source
from .dtypes import value_range, work_type

_CLAMPS = {"relu": (0, math.inf), "relu6": (0, 6)}
_FUNCTIONS = "leaky_relu", "sigmoid", "tanh", "silu", "gelu", "hardswish", "hardsigmoid"
_DEFAULT_SLOPE, LARGEST_SLOPE = 0.01, float(np.finfo(np.float32).max)


class Activation(NamedTuple):
    """A clamp, and then a chain whose first operand is the clamped value."""

    low: float = -math.inf
    high: float = math.inf
    chain: Chain = ()

    @classmethod
    def checked(cls, value: Any) -> "Activation":
        if value is None:
            return cls()
        if isinstance(value, str):
            name = arguments.one_of("activation", value, (*_CLAMPS, *_FUNCTIONS))
            return cls(*_CLAMPS[name]) if name in _CLAMPS else cls._of_function(name, _DEFAULT_SLOPE)
        if not arguments.is_sequence(value) or len(value) != 2:
            raise TypeError(
                f'activation must be None, a name, (low, high) or ("leaky_relu", slope), got {arguments.show(value)}.'
            )
        if isinstance(value[0], str):
            name = arguments.one_of("an activation with a slope", value[0], ("leaky_relu",))
            if abs(slope := arguments.real("activation's slope", value[1])) > LARGEST_SLOPE:
                raise ValueError(f"activation's slope must be finite in float32, got {slope}.")
            return cls._of_function(name, slope)
        low, high = map(_bound, value)
        if low > high:
            raise ValueError(f"activation needs low <= high, got {arguments.show(value)}.")
        return cls(low, high)

    @classmethod
    def _of_function(cls, name: str, slope: float) -> "Activation":
        return cls(chain=(Link(name, right=Source.of_number(slope)),))

    def for_result(self, dtype: np.dtype) -> "Activation":
        """Check the activation against the result's dtype, and convert its bounds to the dtype that kernels use."""
        work = work_type(dtype)
        if dtype.kind == "c" and self != Activation():
            raise TypeError(f"activation needs real numbers, got {dtype}.")
        if work.kind == "f":
            with np.errstate(over="ignore"):
                return self._replace(low=float(work.type(self.low)), high=float(work.type(self.high)))
        if self.chain:
            name = self.chain[0].function
            raise TypeError(f'activation="{name}" needs a float result, got {dtype}. Use float arrays.')
        lowest, highest = (0, 1) if dtype.kind == "b" else value_range(work)
        low, high = max(self.low, lowest), min(self.high, highest)
        if low > high or low % 1 or high % 1:
            raise ValueError(
                f"activation needs whole bounds that {dtype} can reach, got {(self.low, self.high)}. Use float arrays."
            )
        return Activation(int(low), int(high))


def _bound(value: Any) -> float:
    """A clamp's bound. An integer stays exact. -0.0 becomes 0.0, since a cache key cannot tell them apart."""
    bound = arguments.real("activation", value)
    return int(value) if isinstance(value, int | np.integer) else bound + 0.0
