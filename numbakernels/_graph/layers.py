"""The backend that gets calls such as `conv2d` on traced arrays. It records each as a node, and computes nothing."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .._backends.arrays import is_absent
from .._operations import options
from .._operations.activation import Activation
from .._operations.chain import Chain, Link, Source, in_turn
from .._operations.convolution import ConvolutionArguments
from .._operations.dtypes import INT64
from .._operations.elementwise import ElementwiseArguments
from .._operations.gradients import InputGradientArguments, WeightGradientArguments
from .._operations.image import check_out, check_size
from .._operations.interpolation import InterpolationArguments
from .._operations.patches import FoldArguments, UnfoldArguments
from .._operations.pipeline import PipelineArguments
from .._operations.pool_gradients import AverageGradientArguments, MaximumGradientArguments
from .._operations.pooling import Adaptive, PoolArguments
from .._operations.quantization import DequantizeArguments, QuantizeArguments
from .._operations.quantized_convolution import QuantizedArguments
from .._operations.transposed import TransposedArguments
from .._operations.unpooling import UnpoolArguments
from .._runtime.program import Result
from .._runtime.view import Buffer, View
from .nodes import Later, Layer, Map, Node
from .values import check_target, first_traced, node_of

_NAMES = {
    ConvolutionArguments: "conv",
    TransposedArguments: "conv_transpose",
    InterpolationArguments: "interpolate",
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
}


def dense_view(node: Node | None) -> Any:
    """A C-contiguous view of the node. The real strides are chosen later, and checking a call does not need them."""
    return node and View.dense(Buffer("input", 0), node.shape, node.dtype)._replace(weak=getattr(node, "weak", False))


def layer(arguments: Any, inputs: tuple[Node | None, ...], name: str) -> Layer:
    result = arguments.describe(*map(dense_view, inputs), None).result
    check_size(result)
    return Layer(result.shape, result.dtype, inputs, arguments=arguments, options=options.current.get(), names=(name,))


def _name(arguments: Any) -> str:
    if isinstance(arguments, PoolArguments):
        return f"{'adaptive_' * isinstance(arguments.windows, Adaptive)}{arguments.reduction.kind}_pool"
    return arguments.name if isinstance(arguments, PipelineArguments) else _NAMES[type(arguments)]


def image_axes(node: Layer) -> tuple[int, range] | None:
    """The layer's channel axis and its spatial axes, or None unless both its input and its result have such axes."""
    arguments = getattr(node.arguments, "forward", node.arguments)
    if not isinstance(arguments, ConvolutionArguments | PoolArguments | InterpolationArguments):
        return None
    first = node.ndim - arguments.rank - 1
    if first < 0 or (isinstance(arguments, ConvolutionArguments) and node.inputs[1].ndim == arguments.rank):
        return None
    if arguments.channels_first:
        return first, range(first + 1, node.ndim)
    return node.ndim - 1, range(first, node.ndim - 1)


def has_indices(node: Layer) -> bool:
    return isinstance(node.arguments, PoolArguments) and node.arguments.reduction.indices


def _as_chain(activation: Activation) -> Chain:
    if activation.chain:
        return activation.chain
    bounds = [("maximum", activation.low), ("minimum", activation.high)]
    links = [Link(function, right=Source.of_number(bound)) for function, bound in bounds if np.isfinite(bound)]
    return in_turn(*((link,) for link in links))


def run(check: Callable[..., Any], arguments: tuple, operands: Mapping[str, Any], out: Any, *_: Any) -> Any:
    checked, x = check(*arguments), first_traced([*operands.values(), out])
    inputs = tuple(None if is_absent(name, value) else node_of(value, name) for name, value in operands.items())
    node = layer(checked, inputs, _name(checked))
    chain = _as_chain(checked.activation) if isinstance(checked, ElementwiseArguments) else ()
    y = x.new_array(Map(node.shape, node.dtype, inputs, chain=chain) if chain and node.dtype.kind == "f" else node)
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
