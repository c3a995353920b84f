"""`Recipe`, in which a drop-in lists the steps of a call, so that they can be run on images of any shape."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._operations.dtypes import native
from .._operations.filters import Filter, Gaps, Pass
from .._operations.pipeline import OUTPUT, Extent, PipelineArguments, Step, stand_in
from .._runtime.program import NumpyStep, assign
from .._runtime.view import Buffer, View, real_part

MOST_KEPT_BYTES = 64 << 10  # the largest array argument whose bytes may be part of a cache key


def _numpy_step(function: Callable[..., object], *arguments: Any) -> NumpyStep:
    views = tuple(each for each in arguments if isinstance(each, View))
    return NumpyStep(partial(function, *arguments[: -len(views)]), views)


class Recipe:
    """Steps that read `x`, and leave the result in `y`. Both are placeholder Views, which have no shape yet.

    If kernels cannot write the result directly, `y` is a temporary that a last step copies to it. That is so for a
    result of the other byte order, and for a complex result when `is_real` says that the values are real.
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
        self.operations: list[Any] = []  # those of its steps that `add` was given
        self.is_reusable = True  # unless it depends on something outside the cache key, such as the image's values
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
        """Make the array an operand. It is copied if later calls may reuse it, or if the result would overwrite it."""
        is_at_risk = self.out is not None and np.may_share_memory(self.out, array)
        self.is_reusable &= not is_at_risk
        number = 1 + len(self.captured)
        self.captured[f"{kind}{number}"] = array.copy() if array.nbytes <= MOST_KEPT_BYTES or is_at_risk else array
        return Buffer("input", number)

    def weights(self, array: np.ndarray) -> View:
        """Add an array of weights. An operand whose name starts with "weight" keeps its shape, whatever the image's."""
        array = np.require(array, requirements=["C", "A"])
        return View.dense(self._capture("weight", array), array.shape, array.dtype)

    def mask(self, array: np.ndarray) -> View:
        """Add a mask, which has the shape of the image."""
        self.suits_any_shape = False
        return stand_in(self._capture("mask", array), array.ndim, array.dtype)

    def temporary(self, dtype: np.dtype) -> View:
        self._temporaries.append(dtype)
        return stand_in(Buffer("temporary", len(self._temporaries) - 1), self.image.ndim, dtype)

    def add(self, operation: Any) -> None:
        self.operations.append(operation)
        self.add_made_by(type(operation), *operation)

    def add_made_by(self, make: Callable[..., Any], *arguments: Any) -> None:
        """Add the step `make(*arguments)`, which is made later, when the shapes are known."""
        self._steps.append(Step(make, arguments, tuple(each.hex() for each in arguments if type(each) is float)))

    def add_filter(
        self, passes: Sequence[Pass], work: np.dtype, fill: float, x: View, y: View, gaps: Gaps | None = None
    ) -> None:
        """Add a Filter. The passes' weights, given as arrays, are concatenated into one operand."""
        if passes[0].weights is not None:
            joined = self.weights(np.concatenate([one.weights for one in passes], dtype=work, casting="unsafe"))
            ends = np.cumsum([len(one.weights) for one in passes]).tolist()
            parts = [joined.sliced(slice(start, stop)) for start, stop in zip([0, *ends], ends, strict=False)]
            passes = [one._replace(weights=part) for one, part in zip(passes, parts, strict=True)]
        self.add(Filter(tuple(passes), work, fill, x, y, gaps))

    def numpy(self, function: Callable[..., object], *arguments: Any) -> None:
        """Add a step that calls a NumPy function. Views must be the last arguments, and reach it as arrays."""
        self.add_made_by(_numpy_step, function, *arguments)

    def serves_again(self, image: np.ndarray) -> bool:
        """Whether the recipe can be reused for equal arguments and another image of this one's shape and dtype."""
        return self.image is image and self.is_reusable

    def arguments(self, name: str) -> PipelineArguments:
        last = [] if self.y == self._target else [Step(_numpy_step, (assign, self._target, self.y))]
        operands, steps = ("x", *self.captured), (*self._steps, *last)
        return PipelineArguments(name, operands, steps, tuple(self._temporaries), self._extents, self._dtype)
