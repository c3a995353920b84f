"""Describes a model, its inputs and its outputs in ONNX Runtime's terms."""

import contextlib
import math
from typing import NamedTuple

import onnx
from onnx import helper, shape_inference

from ...onnx._parsing import MOST_ELEMENTS_OF_A_SHAPE

Axis = int | str | None
_FIRST_IR_WITH_DEFAULTS = 4  # Before it, every constant had to be listed among the inputs.


class NodeArg(NamedTuple):
    name: str
    type: str
    shape: list[Axis]


class ModelMetadata(NamedTuple):
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def model_metadata(model: onnx.ModelProto) -> ModelMetadata:
    custom = {entry.key: entry.value for entry in model.metadata_props}
    texts = model.producer_name, model.graph.name, model.domain, model.doc_string, model.graph.doc_string
    return ModelMetadata(*texts, model.model_version, custom)


def tensor_type_name(element_type: int) -> str:
    return f"tensor({onnx.TensorProto.DataType.Name(element_type).lower()})"


def _type_name(declared: onnx.TypeProto) -> str:
    if declared.HasField("sequence_type"):
        return f"seq({_type_name(declared.sequence_type.elem_type)})"
    if declared.HasField("optional_type"):
        return f"optional({_type_name(declared.optional_type.elem_type)})"
    return tensor_type_name(declared.tensor_type.elem_type)


def _shape(declared: onnx.TypeProto) -> list[Axis] | None:
    if declared.HasField("optional_type"):
        return _shape(declared.optional_type.elem_type)
    if not declared.tensor_type.HasField("shape"):
        return None
    return [
        axis.dim_value if axis.HasField("dim_value") and axis.dim_value >= 0 else axis.dim_param or None
        for axis in declared.tensor_type.shape.dim
    ]


def _node_arg(info: onnx.ValueInfoProto) -> NodeArg:
    return NodeArg(info.name, _type_name(info.type), _shape(info.type) or [])


def inputs_of(model: onnx.ModelProto) -> list[NodeArg]:
    constants = {tensor.name for tensor in model.graph.initializer}
    return [_node_arg(info) for info in model.graph.input if info.name not in constants]


def inputs_with_defaults(model: onnx.ModelProto) -> list[NodeArg]:
    constants = {tensor.name for tensor in model.graph.initializer if model.ir_version >= _FIRST_IR_WITH_DEFAULTS}
    return [_node_arg(info) for info in model.graph.input if info.name in constants]


def _outline(model: onnx.ModelProto) -> onnx.ModelProto:
    """A copy for inference. Weights and defaults are inputs in it, and the outputs have no declared types."""
    graph, defaults = model.graph, {each.name for each in inputs_with_defaults(model)}
    inputs, constants = {info.name: info for info in graph.input}, []
    for tensor in graph.initializer:
        if tensor.name not in defaults and math.prod(tensor.dims) <= MOST_ELEMENTS_OF_A_SHAPE:
            constants.append(tensor)
        else:
            inputs.setdefault(tensor.name, helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    outline = onnx.GraphProto(
        node=graph.node, input=inputs.values(), initializer=constants, value_info=graph.value_info
    )
    return onnx.ModelProto(
        ir_version=model.ir_version, opset_import=model.opset_import, functions=model.functions, graph=outline
    )


def _merged_axis(declared: Axis, inferred: Axis) -> Axis:
    is_made_up = isinstance(inferred, str) and inferred.startswith("unk__")  # inference names the axes it cannot tell
    return inferred if isinstance(inferred, int) or (declared is None and not is_made_up) else declared


def _merged_shape(declared: list[Axis] | None, inferred: list[Axis] | None) -> list[Axis]:
    """What the two shapes say together. If they contradict each other, only what they share is known."""
    if inferred is None:
        return declared or []
    if declared is None:
        declared = [None] * len(inferred)
    if len(declared) != len(inferred):
        return []
    pairs = list(zip(declared, inferred, strict=True))
    if any(isinstance(a, int) and isinstance(b, int) and a != b for a, b in pairs):
        return [a if a == b else None for a, b in pairs]
    return [_merged_axis(*pair) for pair in pairs]


def _merged(info: onnx.ValueInfoProto, found: onnx.TypeProto) -> NodeArg:
    type_name = _type_name(info.type if info.type.WhichOneof("value") else found)
    return NodeArg(info.name, type_name, _merged_shape(_shape(info.type), _shape(found)))


def outputs_of(model: onnx.ModelProto) -> list[NodeArg]:
    outline = _outline(model)
    with contextlib.suppress(shape_inference.InferenceError, onnx.checker.ValidationError, ValueError):
        outline = shape_inference.infer_shapes(outline)
    found = {info.name: info.type for info in (*outline.graph.input, *outline.graph.value_info)}
    return [_merged(info, found.get(info.name, onnx.TypeProto())) for info in model.graph.output]
