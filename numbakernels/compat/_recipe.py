"""The body of a drop-in checks its arguments, and writes down the steps of the call. They become one Program."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._operations.dtypes import native
from .._operations.filters import Pipeline
from .._runtime.program import NumpyStep, Result, assign
from .._runtime.view import Buffer, View, real_part

MOST_KEPT_BYTES = 64 << 10  # of an argument that later calls are compared with


class Recipe:
    """Steps that read the view `x`, and leave the result in the view `y`.

    `y` stands in for a result that kernels cannot write. So it is real if `is_real`, though the result need not be.
    """

    def __init__(self, x: np.ndarray, result: Result, out: np.ndarray | None = None, is_real: bool = False) -> None:
        self.arrays: list[np.ndarray] = []
        self.warnings: list[str] = []
        self.out = out
        self.is_reusable = True  # unless it depends on what no key holds, such as the image's values
        self._steps: list[Any] = []
        self._temporaries: list[View] = []
        self._result, self.x = result, self._input(x)
        self.writes_out = out is not None and not np.may_share_memory(out, x)
        self._target = View.of(Buffer("output", 0), out) if self.writes_out else result.fresh()
        written = native(real_part(result.dtype) if is_real else result.dtype)
        self.y = self._target if written == result.dtype else self.temporary(written)

    def _input(self, array: np.ndarray) -> View:
        self.arrays.append(array)
        return View.of(Buffer("input", len(self.arrays) - 1), self.arrays[-1])

    def capture(self, array: np.ndarray) -> View:
        """A further argument. It is copied if later calls may use it, or if the result is to overwrite it."""
        is_at_risk = self.out is not None and np.may_share_memory(self.out, array)
        self.is_reusable &= not is_at_risk
        return self._input(array.copy() if array.nbytes <= MOST_KEPT_BYTES or is_at_risk else array)

    def temporary(self, dtype: np.dtype) -> View:
        self._temporaries.append(View.dense(Buffer("temporary", len(self._temporaries)), self._result.shape, dtype))
        return self._temporaries[-1]

    def add(self, operation: Any) -> None:
        self._steps.append(operation)

    def numpy(self, function: Callable[..., object], *views: View) -> None:
        self._steps.append(NumpyStep(function, views))

    def serves_again(self, image: np.ndarray) -> bool:
        """For another image like this one, with equal arguments."""
        return self.arrays[0] is image and self.is_reusable

    def pipeline(self) -> Pipeline:
        last = [] if self.y == self._target else [NumpyStep(assign, (self._target, self.y))]
        return Pipeline((*self._steps, *last) if self.y.size else (), tuple(self._temporaries), self._result)
