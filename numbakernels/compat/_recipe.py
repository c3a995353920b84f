"""The body of a drop-in checks its arguments, and writes down the steps of the call in a Recipe."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._operations.dtypes import native
from .._operations.filters import Filter, Pass
from .._operations.pipeline import OUTPUT, Extent, PipelineArguments, Step, stand_in
from .._runtime.program import NumpyStep, assign
from .._runtime.view import Buffer, View, real_part

MOST_KEPT_BYTES = 64 << 10  # of an argument that later calls are compared with


def _numpy_step(function: Callable[..., object], *arguments: Any) -> NumpyStep:
    views = tuple(each for each in arguments if isinstance(each, View))
    return NumpyStep(partial(function, *arguments[: -len(views)]), views)


class Recipe:
    """Steps that read `x`, and leave the result in `y`. Both are stand-ins, which have no shape yet.

    `y` is a temporary if kernels cannot write the result. So it is real if `is_real`, though the result need not be.
    The result has the image's shape, unless `extents` says otherwise.
    """

    def __init__(
        self,
        image: np.ndarray,
        dtype: np.dtype,
        extents: Sequence[Extent] | None = None,
        out: np.ndarray | None = None,
        is_real: bool = False,
    ) -> None:
        self.image, self.out = image, out
        self.captured: dict[str, np.ndarray] = {}
        self.warnings: list[str] = []
        self.is_reusable = True  # unless it depends on what no key holds, such as the image's values
        self.suits_any_shape = extents is None  # unless the body has looked at the image's shape
        self.writes_out = out is not None and not np.may_share_memory(out, image)
        self._dtype, self._extents = dtype, tuple(extents or [Extent()] * image.ndim)
        self._steps: list[Step] = []
        self._temporaries: list[np.dtype] = []
        self.x = stand_in(Buffer("input", 0), image.ndim, image.dtype)
        self._target = stand_in(OUTPUT, image.ndim, dtype)
        written = native(real_part(dtype) if is_real else dtype)
        self.y = self._target if written == dtype else self.temporary(written)

    def _capture(self, kind: str, array: np.ndarray) -> Buffer:
        """It is copied if later calls may use it, or if the result is to overwrite it."""
        is_at_risk = self.out is not None and np.may_share_memory(self.out, array)
        self.is_reusable &= not is_at_risk
        number = 1 + len(self.captured)
        self.captured[f"{kind}{number}"] = array.copy() if array.nbytes <= MOST_KEPT_BYTES or is_at_risk else array
        return Buffer("input", number)

    def weights(self, array: np.ndarray) -> View:
        """The operand's name gives it a fixed shape, as a layer's weight has."""
        array = np.require(array, requirements=["C", "A"])
        return View.dense(self._capture("weight", array), array.shape, array.dtype)

    def mask(self, array: np.ndarray) -> View:
        """It has the image's shape."""
        self.suits_any_shape = False
        return stand_in(self._capture("mask", array), array.ndim, array.dtype)

    def temporary(self, dtype: np.dtype) -> View:
        self._temporaries.append(dtype)
        return stand_in(Buffer("temporary", len(self._temporaries) - 1), self.image.ndim, dtype)

    def add(self, operation: Any) -> None:
        self.add_made_by(type(operation), *operation)

    def add_made_by(self, make: Callable[..., Any], *arguments: Any) -> None:
        """For an Operation that can be made only when the shapes are known."""
        self._steps.append(Step(make, arguments, tuple(each.hex() for each in arguments if type(each) is float)))

    def add_filter(self, passes: Sequence[Pass], work: np.dtype, fill: float, x: View, y: View) -> None:
        """These passes have arrays for weights. They become one operand, in which each follows the one before."""
        if passes[0].weights is not None:
            joined = self.weights(np.concatenate([one.weights for one in passes], dtype=work, casting="unsafe"))
            ends = np.cumsum([len(one.weights) for one in passes]).tolist()
            parts = [joined.sliced(slice(start, stop)) for start, stop in zip([0, *ends], ends, strict=False)]
            passes = [one._replace(weights=part) for one, part in zip(passes, parts, strict=True)]
        self.add(Filter(tuple(passes), work, fill, x, y))

    def numpy(self, function: Callable[..., object], *arguments: Any) -> None:
        """The Views come last among the arguments, and reach the function as arrays."""
        self.add_made_by(_numpy_step, function, *arguments)

    def serves_again(self, image: np.ndarray) -> bool:
        """For another image like this one, with equal arguments."""
        return self.image is image and self.is_reusable

    def arguments(self, name: str) -> PipelineArguments:
        last = [] if self.y == self._target else [Step(_numpy_step, (assign, self._target, self.y))]
        operands, steps = ("x", *self.captured), (*self._steps, *last)
        return PipelineArguments(name, operands, steps, tuple(self._temporaries), self._extents, self._dtype)
