"""Checks an ONNX model, and converts it to named tuples and NumPy arrays."""

import copy
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import checker, external_data_helper, helper

from .._operations.arguments import UnsupportedError, show
from ._parsing import Parsed, load_external_data, parse
from ._scopes import STANDARD_DOMAINS, Scope, Scopes
from ._types import dtype_of, elements_of, is_of_ml_dtypes

OLDEST_OPSET = 9


class Tensor(NamedTuple):
    """An input or output. An axis is a size, a name or None, and an undeclared shape or dtype is None."""

    name: str
    dtype: np.dtype | None
    shape: tuple[int | str | None, ...] | None
    containers: tuple[str, ...] = ()  # "optional" and "sequence", from the outermost inwards


class Operator(NamedTuple):
    """A node. Its kind starts with its domain, unless that is ONNX's. What is left out has an empty name."""

    kind: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    proto: onnx.NodeProto
    opset: int
    graphs: dict[str, "Graph"]  # its branches or its body, by attribute
    reads: tuple[str, ...]  # its inputs, and the values that those graphs take from outside

    @property
    def schema(self) -> onnx.defs.OpSchema:
        return onnx.defs.get_schema(self.kind, self.opset)

    def __str__(self) -> str:
        return f'{self.kind} "{self.proto.name or next(iter(self.outputs), "")}"'


class Graph(NamedTuple):
    """A subgraph. Its initializers are among the model's."""

    inputs: list[Tensor]
    outputs: list[Tensor]
    operators: list[Operator]


class Model(NamedTuple):
    parsed: Parsed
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


def _parsed(source: Any) -> Parsed:
    if isinstance(source, onnx.ModelProto):
        parsed = Parsed(copy.deepcopy(source), {})
    elif isinstance(source, bytes | bytearray | memoryview):
        with _faults_of("the bytes are truncated, or no ONNX model"):
            parsed = parse(io.BytesIO(bytes(source)))
    elif isinstance(source, str | os.PathLike):
        with open(source, "rb") as file, _faults_of(f"{source} is truncated, or no ONNX model"):
            parsed = parse(file)
        with _faults_of(f"the external data of {source} cannot be read"):
            load_external_data(parsed, os.path.dirname(os.path.abspath(source)))
    else:
        raise TypeError(f"model must be a path, bytes or a ModelProto, got {show(source)}.")
    if not parsed.proto.graph.output:
        raise ValueError("the model has no graph with outputs. It may be empty or truncated.")
    return parsed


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

    attributes = (each for each in operator.proto.attribute if each.name not in operator.graphs)
    return {each.name: plain(helper.get_attribute_value(each)) for each in attributes}


def _is_of_numpy(dtype: np.dtype) -> bool:
    return dtype.kind in "fiubc" and not is_of_ml_dtypes(dtype)


def _tensor(info: onnx.ValueInfoProto) -> Tensor:
    declared, containers = info.type, []
    while (kind := declared.WhichOneof("value")) in ("optional_type", "sequence_type"):
        declared = getattr(declared, kind).elem_type
        containers.append(kind.removesuffix("_type"))
    if kind not in (None, "tensor_type"):
        raise UnsupportedError(f'"{info.name}" is a {kind}, and only tensors, sequences and optionals are supported.')
    tensor = declared.tensor_type
    with _faults_of(f'"{info.name}" has an unknown element type'):
        dtype = dtype_of(tensor.elem_type) if tensor.elem_type else None
    sizes = [axis.dim_value if axis.dim_value > 0 else axis.dim_param or None for axis in tensor.shape.dim]
    return Tensor(info.name, dtype, tuple(sizes) if tensor.HasField("shape") else None, tuple(containers))


def _public(tensor: Tensor) -> Tensor:
    """Checks an input or output of the model itself."""
    if tensor.dtype is not None and not _is_of_numpy(tensor.dtype):
        raise UnsupportedError(f'"{tensor.name}" holds {tensor.dtype}, and only the numbers of NumPy are supported.')
    return tensor


def needed_for(operators: Sequence[Operator], names: Iterable[str]) -> list[Operator]:
    needed, kept = set(names), []
    for operator in reversed(operators):
        if not needed.isdisjoint(operator.outputs):
            needed.update(operator.reads)
            kept.append(operator)
    return kept[::-1]


def read_from_outside(operators: Sequence[Operator], outputs: Iterable[str] = ()) -> list[str]:
    """The values that the nodes read, or that are among the `outputs`, and that none of the nodes makes."""
    made = {name for operator in operators for name in operator.outputs}
    names = [*(name for operator in operators for name in operator.reads), *outputs]
    return [name for name in dict.fromkeys(names) if name not in made]


def names_of(tensors: Iterable[Tensor]) -> list[str]:
    return [tensor.name for tensor in tensors]


class _Reader:
    """Reads the graphs of one model, and collects their initializers."""

    def __init__(self, proto: onnx.ModelProto) -> None:
        self.scopes, self.initializers = Scopes(proto), dict[str, np.ndarray]()
        self._known, self._context = set[str](), checker.C.CheckerContext()
        self._renamed: dict[str, str] = {}  # the latest value of each name that several nodes give to an output
        self._context.ir_version = proto.ir_version

    def graph(self, proto: onnx.GraphProto, scope: Scope, weights: dict[int, np.ndarray]) -> Graph:
        """It has only the nodes that its outputs need. `weights` are the initializers that are arrays already."""
        if proto.sparse_initializer:
            raise UnsupportedError("the model has sparse initializers, and only dense ones are supported.")
        for position, tensor in enumerate(proto.initializer):
            array = weights[position] if position in weights else array_of(tensor)
            self.initializers[scope.rename(tensor.name)] = array
        self._known.update(scope.rename(each.name) for each in (*proto.initializer, *proto.input))
        inputs = self._tensors(proto.input, scope)
        operators = [self._operator(*each) for each in self.scopes.inlined(proto.node, scope)]
        outputs = self._tensors(proto.output, scope)
        if missing := set(names_of(outputs)) - self._known:
            raise ValueError(f'nothing makes the output "{min(missing)}".')
        return Graph(inputs, outputs, needed_for(operators, names_of(outputs)))

    def _name(self, name: str, scope: Scope) -> str:
        return self._renamed.get(name := scope.rename(name), name)

    def _tensors(self, infos: Iterable[onnx.ValueInfoProto], scope: Scope) -> list[Tensor]:
        return [_tensor(info)._replace(name=self._name(info.name, scope)) for info in infos]

    def _operator(self, node: onnx.NodeProto, scope: Scope) -> Operator:
        inputs = tuple(self._name(name, scope) for name in node.input)
        subgraphs = {each.name: each.g for each in node.attribute if each.type == onnx.AttributeProto.GRAPH}
        graphs = {name: self.graph(each, self.scopes.of_subgraph(each, scope), {}) for name, each in subgraphs.items()}
        for name in self._known.intersection(map(scope.rename, node.output)):
            self._renamed[name] = f"{name} (value {len(self._known)})"
        outputs, reads = tuple(self._name(name, scope) for name in node.output), list(filter(None, inputs))
        for graph in graphs.values():
            own = names_of(graph.inputs)
            reads += [name for name in read_from_outside(graph.operators, names_of(graph.outputs)) if name not in own]
        kind = node.op_type if node.domain in STANDARD_DOMAINS else f"{node.domain}.{node.op_type}"
        operator = Operator(kind, inputs, outputs, node, scope.opset, graphs, tuple(reads))
        if node.domain in STANDARD_DOMAINS:
            self._check(operator)
        if missing := [name for name in reads if name not in self._known]:
            raise ValueError(f'the node {operator} reads "{min(missing)}", which nothing before it makes.')
        self._known.update(filter(None, outputs))
        return operator

    def _check(self, operator: Operator) -> None:
        """Nodes are checked one by one, since ONNX's check of a whole model would copy all its weights."""
        operator.proto.domain = ""  # onnx finds its schemas under this spelling alone
        if operator.opset < OLDEST_OPSET:
            raise UnsupportedError(
                f"the model has opset {operator.opset}, and the oldest supported is {OLDEST_OPSET}. "
                "Use onnx.version_converter."
            )
        if operator.kind != "Constant" and not operator.graphs:
            self._context.opset_imports = {"": operator.opset}
            with _faults_of(f"the node {operator} is invalid"):
                checker.check_node(operator.proto, self._context)


def _choose_outputs(graph: onnx.GraphProto, names: Sequence[str]) -> None:
    """They go into the model itself, so that it pickles with them."""
    if not isinstance(names, list | tuple) or not names or not all(isinstance(name, str) for name in names):
        raise TypeError(f"outputs must be a list of one or more names, got {show(names)}.")
    declared = {info.name: info for info in graph.output}
    chosen = onnx.GraphProto(output=[declared.get(name) or onnx.ValueInfoProto(name=name) for name in names])
    graph.ClearField("output")
    graph.output.extend(chosen.output)


def read(source: Any, outputs: Sequence[str] | None = None) -> Model:
    proto, weights = parsed = _parsed(source)
    if not proto.opset_import:
        raise ValueError("the model names no opset. It may be truncated.")
    if outputs is not None:
        _choose_outputs(proto.graph, outputs)
    reader = _Reader(proto)
    graph, initializers = reader.graph(proto.graph, reader.scopes.outermost, weights), reader.initializers
    inputs = [_public(tensor) for tensor in graph.inputs if tensor.name not in initializers]
    feedable = {name for name, default in initializers.items() if _is_of_numpy(default.dtype)}
    optional_inputs = [tensor for tensor in graph.inputs if tensor.name in feedable]
    return Model(parsed, inputs, optional_inputs, list(map(_public, graph.outputs)), initializers, graph.operators)
