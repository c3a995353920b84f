"""Keeps quantised arrays in 8 bits, by running what lies between a dequantise and a quantise on the integers.

Any quantise that remains becomes element-wise arithmetic, and so does a dequantise that such arithmetic reads.
"""

from collections import Counter
from typing import Any

from ..._operations.activation import Activation
from ..._operations.chain import OPERAND, Chain, Link, Source
from ..._operations.dtypes import FLOAT32
from ..._operations.pooling import PoolArguments, Sliding
from ..._operations.quantization import (
    Addition,
    Affine,
    DequantizeArguments,
    QuantizeArguments,
    dequantizing,
    quantizing,
)
from ..._operations.quantized_convolution import QuantizedArguments
from ..nodes import Concat, Layer, Map, Node, Reduce, is_layer
from .epilogues import with_clamp_in_registers, without_first

_SUM_OF_TWO = Link("add", Source(OPERAND, 0), Source(OPERAND, 1)), Link("add", Source(OPERAND, 1), Source(OPERAND, 0))


def _mapped(chain: Chain, x: Node, dtype: Any) -> Map:
    return Map(x.shape, dtype, (x,), chain=chain)


def _of_sum(node: Map, output: Affine, uses: Counter[Node]) -> Layer | None:
    """Fuses the quantised sum of two dequantised arrays into the convolution that makes one of them, if it can."""
    if len(node.inputs) != 2 or node.chain[0] not in _SUM_OF_TWO:
        return None
    rereads = any(source.kind == OPERAND for link in node.chain[1:] for source in link.sources)
    low, high, rest = with_clamp_in_registers(Activation(chain=without_first(node.chain)))
    are_dequantized = all(is_layer(each, DequantizeArguments) and each.shape == node.shape for each in node.inputs)
    if rereads or rest or not are_dequantized:
        return None
    for own, other in node.inputs, node.inputs[::-1]:
        layer = own.inputs[0]
        if not is_layer(layer, QuantizedArguments) or uses[own] > 1 or uses[layer] > 1:
            continue
        settings = layer.arguments
        if settings.output == own.arguments.affine and not settings.addition and not settings.forward.activation.chain:
            return layer.changed(
                dtype=output.dtype,
                inputs=(*layer.inputs[:3], other.inputs[0], *layer.inputs[4:]),
                arguments=settings._replace(addition=Addition(other.arguments.affine, low, high, output)),
                names=(*layer.names, "residual", *(link.function for link in node.chain[1:]), "quantize"),
            )
    return None


def _is_plain_mean(node: Any) -> bool:
    """Whether the node is a mean that commutes with dequantising. Counted zero padding spoils that."""
    if isinstance(node, Reduce):
        return node.kind == "mean"
    if not is_layer(node, PoolArguments) or node.arguments.reduction.kind != "avg" or node.arguments.reduction.divisor:
        return False
    windows = node.arguments.windows
    is_padded = isinstance(windows, Sliding) and windows.padding not in ("valid", ((0, 0),) * node.arguments.rank)
    return not is_padded or not (node.arguments.reduction.count_padding and node.inputs[0].arguments.affine.zero_point)


def _of_mean(node: Any, output: Affine) -> Node:
    """Averages the integers themselves. If the scale and zero point stay the same, no floats are stored at all."""
    (integers,), source = node.inputs[0].inputs, node.inputs[0].arguments.affine
    if (
        isinstance(node, Layer) and source == output and source.zero_point % 2 == 0
    ):  # an odd one would round ties wrongly
        return node.changed(inputs=(integers,), dtype=output.dtype)
    changes = {"arguments": node.arguments._replace(as_dtype=FLOAT32.str)} if isinstance(node, Layer) else {}
    means = _mapped(dequantizing(source), node.changed(inputs=(integers,), **changes), FLOAT32)
    return _mapped(quantizing(output), means, output.dtype)


def _quantized(x: Any, output: Affine, uses: Counter[Node]) -> Node:
    if is_layer(x, DequantizeArguments) and x.arguments.affine == output:
        return x.inputs[0]
    if uses[x] == 1 and x.dtype == FLOAT32:
        if is_layer(x, QuantizedArguments):
            arguments = x.arguments._replace(output=output)
            return x.changed(dtype=output.dtype, arguments=arguments, names=(*x.names, "quantize"))
        if isinstance(x, Concat) and all(part.dtype == FLOAT32 for part in x.inputs):
            return x.changed(dtype=output.dtype, inputs=tuple(_quantized(part, output, uses) for part in x.inputs))
        if isinstance(x, Map) and (layer := _of_sum(x, output, uses)):
            return layer
        if x.inputs and is_layer(x.inputs[0], DequantizeArguments) and _is_plain_mean(x):
            return _of_mean(x, output)
    return _mapped(quantizing(output), x, output.dtype)


def fuse_quantization(node: Any, uses: Counter[Node]) -> Node:
    return _quantized(node.inputs[0], node.arguments.affine, uses) if is_layer(node, QuantizeArguments) else node


def expand_dequantization(node: Any, _: Counter[Node]) -> Node:
    """Gives each element-wise reader of a dequantise its own copy as arithmetic, which can join the reader's chain."""

    def spelled_out(source: Any) -> Any:
        if not is_layer(source, DequantizeArguments):
            return source
        return _mapped(dequantizing(source.arguments.affine), source.inputs[0], FLOAT32)

    return node.changed(inputs=tuple(map(spelled_out, node.inputs))) if isinstance(node, Map) else node
