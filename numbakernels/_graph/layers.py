"""The backend that gets calls such as `conv2d` on traced arrays. It records each as a node, and computes nothing."""

import contextlib
import inspect
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from .._backends.arrays import is_absent
from .._operations import options
from .._operations.activation import LARGEST_SLOPE, Activation
from .._operations.arguments import is_traced
from .._operations.chain import VARIABLE, Chain, Link, Source, in_turn
from .._operations.convolution import ConvolutionArguments
from .._operations.dtypes import FLOAT64, INT64
from .._operations.elementwise import ElementwiseArguments
from .._operations.gradients import InputGradientArguments, WeightGradientArguments
from .._operations.grid_sampling import GridArguments
from .._operations.image import Unplaced, check_out
from .._operations.interpolation import InterpolationArguments
from .._operations.patches import FoldArguments, UnfoldArguments
from .._operations.pipeline import PipelineArguments
from .._operations.pool_gradients import AverageGradientArguments, MaximumGradientArguments
from .._operations.pooling import Adaptive, PoolArguments
from .._operations.quantization import DequantizeArguments, QuantizeArguments
from .._operations.quantized_convolution import QuantizedArguments
from .._operations.recurrence import RecurrenceArguments
from .._operations.transposed import TransposedArguments
from .._operations.unpooling import UnpoolArguments
from .._runtime.nested import converted
from .._runtime.program import Result
from .nodes import Later, Layer, Map, Node
from .numbers import Number, derived, numbers_in, present, settled
from .session import pinning_on_error
from .shapes import check_size
from .values import check_target, first_traced, node_of

_NAMES = {
    ConvolutionArguments: "conv",
    TransposedArguments: "conv_transpose",
    InterpolationArguments: "interpolate",
    GridArguments: "grid_sample",
    ElementwiseArguments: "activate",
    QuantizedArguments: "quantized_conv",
    QuantizeArguments: "quantize",
    DequantizeArguments: "dequantize",
    UnpoolArguments: "max_unpool",
    InputGradientArguments: "conv_input",
    WeightGradientArguments: "conv_weight",
    MaximumGradientArguments: "max_pool_input",
    AverageGradientArguments: "avg_pool_input",
    UnfoldArguments: "im2col",
    FoldArguments: "col2im",
    RecurrenceArguments: "recurrence",
}


def _unplaced(node: Node | None) -> Any:
    return node and Unplaced.of_shape(node.shape, node.dtype, getattr(node, "weak", False))


@contextlib.contextmanager
def _keeping_numbers() -> Iterator[None]:
    token = is_traced.set(True)
    try:
        yield
    finally:
        is_traced.reset(token)


def layer(arguments: Any, operands: Mapping[str, Node | None], name: str) -> Layer:
    inputs, settings = tuple(operands.values()), options.current.get()
    views = list(map(_unplaced, inputs))
    if isinstance(arguments, PipelineArguments):
        result = arguments.result_for(views[0].shape)
    else:
        with _keeping_numbers():
            result = arguments.describe(*views, Unplaced.of_shape((), INT64)).result
    check_size(result.shape, result.dtype)
    fields = {"arguments": arguments, "operands": tuple(operands), "options": settings, "names": (name,)}
    return Layer(result.shape, result.dtype, inputs, **fields)


def _name(arguments: Any) -> str:
    if isinstance(arguments, PoolArguments):
        return f"{'adaptive_' * isinstance(arguments.windows, Adaptive)}{arguments.reduction.kind}_pool"
    return arguments.name if isinstance(arguments, PipelineArguments) else _NAMES[type(arguments)]


def _axes(ndim: int, arguments: Any) -> tuple[int, range] | None:
    if (first := ndim - arguments.rank - 1) < 0:
        return None
    return (first, range(first + 1, ndim)) if arguments.channels_first else (ndim - 1, range(first, ndim - 1))


def image_axes(node: Layer) -> tuple[int, range] | None:
    """The layer's channel axis and its spatial axes, or None unless both its input and its result have such axes."""
    arguments = getattr(node.arguments, "forward", node.arguments)
    if not isinstance(arguments, ConvolutionArguments | PoolArguments | InterpolationArguments | GridArguments):
        return None
    is_spatial = isinstance(arguments, ConvolutionArguments) and node.inputs[1].ndim == arguments.rank
    return None if is_spatial else _axes(node.ndim, arguments)


def gradient_axes(node: Layer) -> tuple[int, range] | None:
    """The same for the gradient of a layer's input."""
    if not isinstance(node.arguments, InputGradientArguments | MaximumGradientArguments | AverageGradientArguments):
        return None
    arguments = getattr(node.arguments, "layer", getattr(node.arguments, "pool", node.arguments))
    is_spatial = isinstance(arguments, ConvolutionArguments) and node.inputs[0].ndim == arguments.rank
    return None if is_spatial else _axes(node.ndim, arguments)


def has_indices(node: Layer) -> bool:
    return isinstance(node.arguments, PoolArguments) and node.arguments.reduction.indices


def _as_chain(activation: Activation) -> Chain:
    if activation.chain:
        return activation.chain
    bounds = [("maximum", activation.low), ("minimum", activation.high)]
    links = [Link(function, right=Source.of_number(bound)) for function, bound in bounds if np.isfinite(bound)]
    return in_turn(*((link,) for link in links))


@np.errstate(over="ignore")
def source_of(number: Any, dtype: np.dtype) -> Source:
    if type(number) is not Number or not number.ledger.is_open:
        return Source.of_number(np.asarray(number, dtype).item())
    # A chain rounds its variables to float32 at most.
    number.ledger.variables.append(derived(_as_float16, number) if dtype == np.float16 else number)
    return Source(VARIABLE, len(number.ledger.variables) - 1)


@np.errstate(over="ignore")
def _as_float16(number: float) -> np.float16:
    return np.float16(number)


def _without_varying_activation(check: Callable[..., Any], arguments: tuple, x: Any) -> tuple[tuple, Any]:
    """Takes a valid slope or clamp that holds a Number out of a call on floats, which would otherwise pin it."""
    names = list(inspect.signature(check).parameters) if numbers_in(arguments) else []
    place = names.index("activation") if "activation" in names else len(arguments)
    if place >= len(arguments) or not numbers_in(given := arguments[place]) or getattr(x, "dtype", INT64).kind != "f":
        return arguments, None
    Activation.checked(present(given))
    is_valid = abs(given[1]) <= LARGEST_SLOPE if isinstance(given[0], str) else given[0] <= given[1]
    return ((*arguments[:place], None, *arguments[place + 1 :]), given) if is_valid else (arguments, None)


def _activated(y: Any, activation: Any) -> Any:
    if not isinstance(activation[0], str):
        return np.clip(y, *(derived(float, bound) for bound in activation))
    link = Link("leaky_relu", right=source_of(activation[1], FLOAT64))
    return y.new_array(Map(y.shape, y.dtype, (y.node,), chain=(link,)))


@pinning_on_error
def run(check: Callable[..., Any], arguments: tuple, operands: Mapping[str, Any], out: Any, *_: Any) -> Any:
    arguments = converted(arguments, Number, settled)
    arguments, activation = _without_varying_activation(check, arguments, next(iter(operands.values())))
    with _keeping_numbers():
        checked, x = check(*arguments), first_traced([*operands.values(), out])
    inputs = {name: None if is_absent(name, value) else node_of(value, name) for name, value in operands.items()}
    node = layer(checked, inputs, _name(checked))
    chain = _as_chain(checked.activation) if isinstance(checked, ElementwiseArguments) else ()
    y = x.new_array(Map(node.shape, node.dtype, node.inputs, chain=chain) if chain and node.dtype.kind == "f" else node)
    y = y if activation is None else _activated(y, activation)
    if out is not None:
        check_target(out)
        check_out(Result(y.shape, y.dtype), out)
        out.overwrite(y)
        y = out
    return (y, x.new_array(Later(node.shape, INT64, (node,), number=1))) if has_indices(node) else y


def explain(*_: Any) -> Any:
    raise TypeError("a traced call has no decision yet. Use explain on the whole network.")


def own_copy(name: str, _: Any) -> Any:
    raise TypeError(f"a plan's {name} cannot be traced. Use a function such as conv2d.")
