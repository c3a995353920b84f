"""Builds a network's steps. A step is the Program that a plain call would run, with the views of its operands."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from .._backends import host
from .._operations import options
from .._operations.activation import Activation
from .._operations.chain import Chain, names_of
from .._operations.elementwise import Elementwise
from .._operations.options import Options
from .._runtime.program import NumpyStep, Program, Result, assign
from .._runtime.view import Buffer, View


class Step(NamedTuple):
    names: tuple[str, ...]
    program: Program
    inputs: tuple[View | None, ...]
    outputs: tuple[View, ...]
    packed: dict | None = None  # the cache of a layer's packed weights

    @property
    def views(self) -> list[View]:
        return [view for view in (*self.inputs, *self.outputs) if view is not None]


def _numbered(role: Any, views: Sequence[View | None]) -> list[Any]:
    """The views as a plain call would have them, each in a buffer of its own, so equal layers share a Program."""
    return [view and view._replace(buffer=Buffer(role, number), offset=0) for number, view in enumerate(views)]


def kernel_step(
    names: tuple[str, ...],
    describe: Callable[..., Any],
    inputs: Sequence[View | None],
    y: View,
    settings: Options | None = None,
) -> Step:
    operation = describe(*_numbered("input", inputs), *_numbered("output", [y]))
    lowered = host.lowered(operation, len(inputs), settings or options.current.get())
    return Step(names, lowered.program, tuple(inputs), (y,))


def numpy_step(name: str, function: Callable[..., Any], inputs: Sequence[View], outputs: Sequence[View]) -> Step:
    """A step that calls `function(*outputs, *inputs)` on NumPy arrays."""
    step = NumpyStep(function, (*_numbered("output", outputs), *_numbered("input", inputs)))
    results = tuple(Result(view.shape, view.dtype) for view in outputs)
    return Step((name,), Program((step,), len(inputs), (), results, ()), tuple(inputs), tuple(outputs))


def _elementwise(chain: Chain, *views: View) -> Elementwise:
    *operands, y = views
    activation = Activation(chain=chain) if chain else Activation().for_result(y.dtype)
    return Elementwise.of(activation, operands, y, Result(y.shape, y.dtype))


def chain_step(chain: Chain, operands: Sequence[View], y: View) -> Step:
    names = names_of(chain) or ("copy",)
    return kernel_step(names, partial(_elementwise, chain), [view.broadcast(y.shape) for view in operands], y)


def copy_step(source: View, target: View) -> Step:
    are_real = all(view.dtype.kind in "fiub" and view.dtype.itemsize <= 8 for view in (source, target))
    if are_real and target.dtype.isnative:
        return chain_step((), [source], target)
    return numpy_step("copy", assign, [source], [target])
