"""A drop-in's whole call: a list of Operations and NumPy steps that is written down once, for images of any shape."""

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
    """Its steps are Operations or NumPy steps, and its temporaries come first by number."""

    steps: tuple[Any, ...]
    temporaries: tuple[View, ...]
    result: Result


class Step(NamedTuple):
    """`make(*arguments)` gives a step of the Pipeline, once the stand-ins among the arguments have their shapes."""

    make: Callable[..., Any]
    arguments: tuple
    floats: tuple[str, ...] = ()  # those among the arguments, spelled out, since a key would take -0.0 for 0.0


class Extent(NamedTuple):
    """Of the result, along one axis: the image's extent plus `margin`, over `divisor`."""

    margin: int = 0
    divisor: int = 1


def stand_in(buffer: Buffer, ndim: int, dtype: np.dtype) -> View:
    """For an array whose shape and strides are not known yet. Its dtype and offset may be changed, as by `parts`."""
    return View(buffer, dtype, (1,) * ndim, (0,) * ndim)


def _filled_in(views: Mapping[Buffer, View], view: View) -> View:
    known = views.get(view.buffer)
    return view if known is None else known._replace(dtype=view.dtype, offset=view.offset)


class PipelineArguments(NamedTuple):
    """Everything about a drop-in's call but its arrays. Weights are arrays too, so other values need no planning."""

    name: str
    operands: tuple[str, ...]  # the image comes first. Those with fixed shapes have real Views, and not stand-ins.
    steps: tuple[Step, ...]
    temporaries: tuple[np.dtype, ...]  # each has the result's shape
    extents: tuple[Extent, ...]
    dtype: np.dtype

    def describe(self, *views: Any) -> Pipeline:
        *inputs, out = views
        pairs = zip(inputs[0].shape, self.extents, strict=True)
        result = Result(tuple((size + extent.margin) // extent.divisor for size, extent in pairs), self.dtype)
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
