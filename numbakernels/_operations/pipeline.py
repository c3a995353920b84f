"""Describes a drop-in's whole call as a list of Operations and NumPy steps, which suits images of any shape."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._runtime.nested import converted
from .._runtime.program import Result
from .._runtime.sizes import FIXED_OPERANDS
from .._runtime.view import Buffer, View

OUTPUT = Buffer("output", 0)


class Pipeline(NamedTuple):
    """The steps, each an Operation or a NumPy step. Its own temporaries have the lowest buffer numbers."""

    steps: tuple[Any, ...]
    temporaries: tuple[View, ...]
    result: Result


class Step(NamedTuple):
    """`make(*arguments)` gives a step of the Pipeline, once the stand-ins among the arguments have their shapes."""

    make: Callable[..., Any]
    arguments: tuple
    floats: tuple[str, ...] = ()  # the float arguments in hex, so that a cache key tells -0.0 from 0.0


class Extent(NamedTuple):
    """The result's size along one axis is `(the image's size + margin) // divisor`."""

    margin: int = 0
    divisor: int = 1


def stand_in(buffer: Buffer, ndim: int, dtype: np.dtype) -> View:
    """A placeholder for an array of unknown shape and strides. Its dtype and offset may be changed, as by `parts`."""
    return View(buffer, dtype, (1,) * ndim, (0,) * ndim)


def _filled_in(views: Mapping[Buffer, View], view: View) -> View:
    known = views.get(view.buffer)
    return view if known is None else known._replace(dtype=view.dtype, offset=view.offset)


class PipelineArguments(NamedTuple):
    """Everything about a drop-in's call but its arrays. Weights count as arrays, so new ones need no new plan."""

    name: str
    operands: tuple[str, ...]  # the image comes first. Those with fixed shapes have real Views, and not stand-ins.
    steps: tuple[Step, ...]
    temporaries: tuple[np.dtype, ...]  # each has the result's shape
    extents: tuple[Extent, ...]
    dtype: np.dtype

    def result_for(self, shape: tuple[int, ...]) -> Result:
        pairs = zip(shape, self.extents, strict=True)
        return Result(tuple((size + extent.margin) // extent.divisor for size, extent in pairs), self.dtype)

    def describe(self, *views: Any) -> Pipeline:
        *inputs, out = views
        result = self.result_for(inputs[0].shape)
        images = [view for name, view in zip(self.operands, inputs, strict=True) if not name.startswith(FIXED_OPERANDS)]
        temporaries = tuple(
            View.dense(Buffer("temporary", number), result.shape, dtype)
            for number, dtype in enumerate(self.temporaries)
        )
        y = result.fresh() if out is None else out
        # Kernels need at least one axis.
        known = {view.buffer: view if view.ndim else view.reshaped((1,)) for view in (*images, *temporaries, y)}
        fill_in = partial(_filled_in, known)
        steps = [step.make(*converted(step.arguments, View, fill_in)) for step in self.steps] if y.size else []
        return Pipeline(tuple(steps), temporaries, result)
