"""A network's steps. Each is a call of one of our operations or of a NumPy function, with the views of its operands."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..._operations import options
from ..._operations.activation import Activation
from ..._operations.chain import Chain, names_of
from ..._operations.elementwise import Elementwise
from ..._operations.options import Options
from ..._operations.pool_gradients import MaximumGradient
from ..._operations.transposed import TransposedConvolution
from ..._runtime.program import Result, assign
from ..._runtime.view import Buffer, View


def _in_order(operation: Any, planar: bool) -> Any:
    if isinstance(operation, TransposedConvolution):
        return operation._replace(whole=_in_order(operation.whole, planar))
    if isinstance(operation, MaximumGradient):
        return operation._replace(planar=planar)
    return operation._replace(geometry=operation.geometry._replace(planar=planar))


def numbered(role: Any, views: Sequence[View | None]) -> list[Any]:
    """The views as a plain call would have them, each in a buffer of its own, so equal layers share a Program."""
    return [view and view._replace(buffer=Buffer(role, number), offset=0) for number, view in enumerate(views)]


class Step(NamedTuple):
    """A kernel's step has `arguments` that `describe` its Operation. NumPy's calls `function(*outputs, *inputs)`."""

    names: tuple[str, ...]
    inputs: tuple[Any, ...]  # a View, or None for one that is left out
    outputs: tuple[View, ...]
    function: Callable[..., Any] | None = None
    arguments: Any = None
    operands: tuple[str, ...] = ()  # the names of the inputs
    options: Options = Options()
    # A plain call takes its memory order from its input, and only from a dense one. Here the result's layout decides.
    planar: bool | None = None
    spatial_axes: range | None = None  # of a layer that has channels
    packed: dict | None = None  # the cache of a layer's packed weights
    whole: "Step | None" = None  # the step that this one is a band of

    @property
    def views(self) -> list[View]:
        return [view for view in (*self.inputs, *self.outputs) if view is not None]

    @property
    def call_views(self) -> list[Any]:
        return [*numbered("input", self.inputs), *numbered("output", self.outputs[:1])]

    def operation(self, arguments: Any, views: Sequence[View | None]) -> Any:
        operation = arguments.describe(*views)
        return operation if self.planar is None else _in_order(operation, self.planar)


class ChainArguments(NamedTuple):
    chain: Chain

    def describe(self, *views: View) -> Elementwise:
        *operands, y = views
        activation = Activation(chain=self.chain) if self.chain else Activation().for_result(y.dtype)
        return Elementwise.of(activation, operands, y, Result(y.shape, y.dtype))


def kernel_step(names: tuple[str, ...], arguments: Any, inputs: Sequence[View], y: View) -> Step:
    return Step(names, tuple(inputs), (y,), None, arguments, ("x",) * len(inputs), options.current.get())


def chain_step(chain: Chain, operands: Sequence[View], y: View) -> Step:
    inputs = [view.broadcast(y.shape) for view in operands]
    return kernel_step(names_of(chain) or ("copy",), ChainArguments(chain), inputs, y)


def copy_step(source: View, target: View) -> Step:
    are_real = all(view.dtype.kind in "fiub" and view.dtype.itemsize <= 8 for view in (source, target))
    if are_real and target.dtype.isnative:
        return chain_step((), [source], target)
    return Step(("copy",), (source,), (target,), assign)
