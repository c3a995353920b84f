"""Parses and checks an ONNX model, and converts it to named tuples and NumPy arrays."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import checker, external_data_helper, helper

from .._operations.arguments import UnsupportedError, show
from ._functions import STANDARD_DOMAINS, inlined
from ._types import dtype_of, elements_of, is_of_ml_dtypes

OLDEST_OPSET = 9


class Tensor(NamedTuple):
    """An input or output. An axis is a size, a name or None, and an undeclared shape or dtype is None."""

    name: str
    dtype: np.dtype | None
    shape: tuple[int | str | None, ...] | None


class Operator(NamedTuple):
    """A node. An input or output that is left out has an empty name."""

    kind: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    proto: onnx.NodeProto
    opset: int

    @property
    def schema(self) -> onnx.defs.OpSchema:
        return onnx.defs.get_schema(self.kind, self.opset)

    def __str__(self) -> str:
        domain = f"{self.proto.domain}." if self.proto.domain else ""
        return f'{domain}{self.kind} "{self.proto.name or next(iter(self.outputs), "")}"'


class Model(NamedTuple):
    proto: onnx.ModelProto
    inputs: list[Tensor]
    optional_inputs: list[Tensor]  # their defaults are among the initializers
    outputs: list[Tensor]
    initializers: dict[str, np.ndarray]
    operators: list[Operator]  # each after its inputs


@contextmanager
def _faults_of(what: str) -> Iterator[None]:
    try:
        yield
    except (DecodeError, checker.ValidationError, ValueError, TypeError, KeyError, OverflowError) as error:
        raise ValueError(f"{what}: {str(error).strip().splitlines()[0]}") from None


def _parsed(source: Any) -> onnx.ModelProto:
    proto = onnx.ModelProto()
    if isinstance(source, onnx.ModelProto):
        proto.CopyFrom(source)
    elif isinstance(source, bytes | bytearray | memoryview):
        with _faults_of("the bytes are truncated, or no ONNX model"):
            proto.ParseFromString(bytes(source))
    elif isinstance(source, str | os.PathLike):
        with _faults_of(f"{source} is truncated, or no ONNX model"):
            proto = onnx.load(os.fspath(source), "protobuf", load_external_data=False)
        with _faults_of(f"the external data of {source} cannot be read"):
            onnx.load_external_data_for_model(proto, os.path.dirname(os.path.abspath(source)))
    else:
        raise TypeError(f"model must be a path, bytes or a ModelProto, got {show(source)}.")
    if not proto.graph.output:
        raise ValueError("the model has no graph with outputs. It may be empty or truncated.")
    return proto


def array_of(tensor: onnx.TensorProto) -> np.ndarray:
    if external_data_helper.uses_external_data(tensor):
        raise ValueError(f'the tensor "{tensor.name}" lies in external data. Load the model by its path.')
    with _faults_of(f'the tensor "{tensor.name}" does not hold the {list(tensor.dims)} elements that it declares'):
        array = elements_of(tensor)
        if array.shape != tuple(tensor.dims):
            raise ValueError("a size is negative")
    for each in (array, array.base):  # so that tracing need not copy it
        if isinstance(each, np.ndarray):
            each.flags.writeable = False
    return array


def attributes_of(operator: Operator) -> dict[str, Any]:
    def plain(value: Any) -> Any:
        if isinstance(value, onnx.TensorProto):
            return array_of(value)
        if isinstance(value, list):
            return list(map(plain, value))
        return value.decode() if isinstance(value, bytes) else value

    return {each.name: plain(helper.get_attribute_value(each)) for each in operator.proto.attribute}


def _is_of_numpy(dtype: np.dtype) -> bool:
    return dtype.kind in "fiubc" and not is_of_ml_dtypes(dtype)


def _tensor(info: onnx.ValueInfoProto) -> Tensor:
    if info.type.WhichOneof("value") not in (None, "tensor_type"):
        raise UnsupportedError(f'"{info.name}" is a {info.type.WhichOneof("value")}, and only tensors are supported.')
    declared = info.type.tensor_type
    with _faults_of(f'"{info.name}" has an unknown element type'):
        dtype = dtype_of(declared.elem_type) if declared.elem_type else None
    if dtype is not None and not _is_of_numpy(dtype):
        raise UnsupportedError(f'"{info.name}" holds {dtype}, and only the numbers of NumPy are supported.')
    sizes = [axis.dim_value if axis.dim_value > 0 else axis.dim_param or None for axis in declared.shape.dim]
    return Tensor(info.name, dtype, tuple(sizes) if declared.HasField("shape") else None)


def _operator(node: onnx.NodeProto, opset: int) -> Operator:
    if node.domain in STANDARD_DOMAINS:
        node.domain = ""  # onnx finds its schemas under this spelling alone
        if opset < OLDEST_OPSET:
            raise UnsupportedError(
                f"the model has opset {opset}, and the oldest supported is {OLDEST_OPSET}. Use onnx.version_converter."
            )
    return Operator(node.op_type, tuple(node.input), tuple(node.output), node, opset)


def _check_operators(proto: onnx.ModelProto, operators: list[Operator], known: set[str]) -> None:
    """Checks the nodes one by one, since ONNX's check of a whole model would copy all its weights."""
    context = checker.C.CheckerContext()
    context.ir_version = proto.ir_version
    for operator in operators:
        has_graph = any(each.type == onnx.AttributeProto.GRAPH for each in operator.proto.attribute)
        if not operator.proto.domain and operator.kind != "Constant" and not has_graph:
            context.opset_imports = {"": operator.opset}
            with _faults_of(f"the node {operator} is invalid"):
                checker.check_node(operator.proto, context)
        if missing := set(operator.inputs) - known:
            raise ValueError(f'the node {operator} reads "{min(missing)}", which nothing before it makes.')
        known.update(operator.outputs)
    if missing := {info.name for info in proto.graph.output} - known:
        raise ValueError(f'nothing makes the output "{min(missing)}".')


def read(source: Any) -> Model:
    proto = _parsed(source)
    graph = proto.graph
    if not proto.opset_import:
        raise ValueError("the model names no opset. It may be truncated.")
    if graph.sparse_initializer:
        raise UnsupportedError("the model has sparse initializers, and only dense ones are supported.")
    operators = [_operator(*each) for each in inlined(proto)]
    initializers = {tensor.name: array_of(tensor) for tensor in graph.initializer}
    _check_operators(proto, operators, {"", *initializers, *(info.name for info in graph.input)})
    inputs = [_tensor(info) for info in graph.input if info.name not in initializers]
    feedable = {name for name, default in initializers.items() if _is_of_numpy(default.dtype)}
    optional_inputs = [_tensor(info) for info in graph.input if info.name in feedable]
    return Model(proto, inputs, optional_inputs, list(map(_tensor, graph.output)), initializers, operators)
