"""Parses an ONNX model, and reads its weights straight into arrays.

Protobuf would copy each weight into the message and again out of it, and the message would keep its copy. So the
fields that lead to the initializers are walked here, and protobuf gets all the others.
"""

import copy
import io
import math
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import TensorProto, external_data_helper

MOST_ELEMENTS_OF_A_SHAPE = 1024  # Larger tensors are weights. Shape inference reads the values of the others.
_WEIGHT_TYPES: dict[int, np.dtype] = {
    TensorProto.FLOAT: np.dtype("f4"),
    TensorProto.DOUBLE: np.dtype("f8"),
    TensorProto.FLOAT16: np.dtype("f2"),
    TensorProto.INT8: np.dtype("i1"),
    TensorProto.UINT8: np.dtype("u1"),
}
_VARINT, _DELIMITED = 0, 2  # two of protobuf's wire types


class Parsed(NamedTuple):
    """A model whose `weights` are missing from its `proto`. Their keys are positions among its graph's initializers."""

    proto: onnx.ModelProto
    weights: dict[int, np.ndarray]

    def serialized(self) -> bytes:
        whole = copy.deepcopy(self.proto)
        for position, weight in self.weights.items():
            whole.graph.initializer[position].raw_data = weight.tobytes()
        return whole.SerializeToString()


def _varint(stream: io.BufferedIOBase) -> int:
    """If the stream ends first, the number is huge. Such a field overruns its message, so protobuf refuses it."""
    number = 0
    for shift in range(0, 70, 7):
        (byte,) = stream.read(1) or b"\xff"
        number |= (byte & 127) << shift
        if byte < 128:
            break
    return number


def _merge_all_but(field: str, message: Any, stream: io.BufferedIOBase, stop: int) -> Iterator[int]:
    """Reads a message that ends at `stop`. It yields where each such `field` ends, and the caller reads that far.

    At anything unusual it hands the rest to protobuf, which also reports the faults.
    """
    wanted = message.DESCRIPTOR.fields_by_name[field].number, _DELIMITED
    while (start := stream.tell()) < stop:
        number, wire_type = divmod(_varint(stream), 8)
        value = _varint(stream)
        end = {_VARINT: stream.tell(), _DELIMITED: stream.tell() + value}.get(wire_type, stop)
        if (number, wire_type) == wanted and end <= stop:
            yield end
        else:
            stream.seek(start)
            message.MergeFromString(stream.read(min(end, stop) - start))


def _weight_bytes(tensor: TensorProto) -> int | None:
    """The size that it declares, or None if it is no weight."""
    dtype, size = _WEIGHT_TYPES.get(tensor.data_type), math.prod(max(0, axis) for axis in tensor.dims)
    return None if dtype is None or size <= MOST_ELEMENTS_OF_A_SHAPE else size * dtype.itemsize


def _as_weight(tensor: TensorProto, content: np.ndarray) -> np.ndarray:
    content.flags.writeable = False  # so that tracing need not copy it
    return content.view(_WEIGHT_TYPES[tensor.data_type]).reshape(tuple(tensor.dims))


def _read_initializer(tensor: TensorProto, stream: io.BufferedIOBase, stop: int) -> np.ndarray | None:
    content = None
    for end in _merge_all_but("raw_data", tensor, stream, stop):
        content = np.empty(end - stream.tell(), np.uint8)
        if stream.readinto(content.data) < content.size:
            raise ValueError("it shrank while it was read")
    if content is None:
        return None
    if external_data_helper.uses_external_data(tensor) or content.size != _weight_bytes(tensor):
        tensor.raw_data = content.tobytes()
        return None
    return _as_weight(tensor, content)


def parse(stream: io.BufferedIOBase) -> Parsed:
    stream = stream if stream.seekable() else io.BytesIO(stream.read())
    proto, weights, size = onnx.ModelProto(), {}, stream.seek(0, os.SEEK_END)
    stream.seek(0)
    for graph_end in _merge_all_but("graph", proto, stream, size):
        for tensor_end in _merge_all_but("initializer", proto.graph, stream, graph_end):
            if (weight := _read_initializer(proto.graph.initializer.add(), stream, tensor_end)) is not None:
                weights[len(proto.graph.initializer) - 1] = weight
    return Parsed(proto, weights)


def load_external_data(model: Parsed, folder: str) -> None:
    for position, tensor in enumerate(model.proto.graph.initializer):
        if external_data_helper.uses_external_data(tensor) and _weight_bytes(tensor):
            # The model's own message would hold on to the memory, even once the field is cleared.
            loaded = TensorProto(name=tensor.name, external_data=tensor.external_data)
            external_data_helper.load_external_data_for_tensor(loaded, folder)
            if (content := np.frombuffer(loaded.raw_data, np.uint8)).size == _weight_bytes(tensor):
                model.weights[position] = _as_weight(tensor, content)
                for field in ("data_location", "external_data", "raw_data"):
                    tensor.ClearField(field)
    onnx.load_external_data_for_model(model.proto, folder)
