"""What a convolution applies to its sums."""

import math
from typing import Any, NamedTuple

import numpy as np

from . import arguments
from .dtypes import value_range, work_type

_CLAMPS = {"relu": (0, math.inf), "relu6": (0, 6)}


class Activation(NamedTuple):
    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def checked(cls, value: Any) -> "Activation":
        if value is None:
            return cls()
        if isinstance(value, str):
            return cls(*_CLAMPS[arguments.one_of("activation", value, _CLAMPS)])
        if not arguments.is_sequence(value) or len(value) != 2:
            raise TypeError(f'activation must be None, "relu", "relu6" or (low, high), got {arguments.show(value)}.')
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
        lowest, highest = value_range(work)
        low, high = max(self.low, lowest), min(self.high, highest)
        if low > high or low % 1 or high % 1:
            raise ValueError(
                f"activation needs whole bounds that {dtype} can reach, got {(self.low, self.high)}. Use float arrays."
            )
        return Activation(int(low), int(high))


def _bound(value: Any) -> float:
    """An integer stays one, since a float would round a large one."""
    bound = arguments.real("activation", value)
    return int(value) if isinstance(value, int | np.integer) else bound
