"""ONNX Runtime's `InferenceSession`, over `nk.onnx.load`. It needs the extra `numbakernels[onnx]`."""

from __future__ import annotations

import enum
import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._api.inspection import options
from .._api.public import public
from .._operations.arguments import integer
from ..onnx import load
from ..onnx._reading import Tensor

__all__ = [
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "ModelMetadata",
    "NodeArg",
    "RunOptions",
    "SessionOptions",
    "get_available_providers",
    "get_device",
    "set_default_logger_severity",
]
_TYPE_NAMES = {"float32": "float", "float64": "double"}


def __dir__() -> list[str]:
    return __all__


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class SessionOptions:
    """It heeds `intra_op_num_threads`, of which 0 is the default count. Any other setting is accepted, and ignored."""

    intra_op_num_threads = inter_op_num_threads = 0
    graph_optimization_level = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode = ExecutionMode.ORT_SEQUENTIAL

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Ignored."""

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        """Ignored, since each set of shapes is compiled for itself."""


class RunOptions:
    """Any setting is accepted, and ignored."""


class NodeArg(NamedTuple):
    name: str
    type: str
    shape: list[int | str | None]


class ModelMetadata(NamedTuple):
    producer_name: str
    graph_name: str
    domain: str
    description: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _node_arg(tensor: Tensor) -> NodeArg:
    dtype = "undefined" if tensor.dtype is None else tensor.dtype.name
    return NodeArg(tensor.name, f"tensor({_TYPE_NAMES.get(dtype, dtype)})", list(tensor.shape or ()))


def get_available_providers() -> list[str]:
    return ["CPUExecutionProvider"]


def get_device() -> str:
    return "CPU"


def set_default_logger_severity(level: int) -> None:
    """Ignored, since nothing is logged."""


class InferenceSession:
    """Runs an ONNX model on the CPU, whatever providers are asked for."""

    @public
    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> None:
        threads = integer("intra_op_num_threads", getattr(sess_options, "intra_op_num_threads", 0), 0)
        self._options = {"threads": threads} if threads else {}
        self._network: Any = load(path_or_bytes)

    @public
    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: Any = None
    ) -> list[np.ndarray]:
        """The outputs with these names, or all of them."""
        names = [output.name for output in self._network._model.outputs]
        if unknown := [name for name in output_names or () if name not in names]:
            raise ValueError(f"the model has the outputs {names}, got {unknown}.")
        with options(**self._options):  # type: ignore[arg-type]
            results = self._network(**input_feed)
        return [results[names.index(name)] if len(names) > 1 else results for name in output_names or names]

    def get_inputs(self) -> list[NodeArg]:
        return list(map(_node_arg, self._network._model.inputs))

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have defaults, which `run` may be fed too."""
        return list(map(_node_arg, self._network._model.optional_inputs))

    def get_outputs(self) -> list[NodeArg]:
        return list(map(_node_arg, self._network._model.outputs))

    def get_modelmeta(self) -> ModelMetadata:
        model = self._network._model.proto
        custom = {entry.key: entry.value for entry in model.metadata_props}
        texts = model.producer_name, model.graph.name, model.domain, model.doc_string, model.graph.doc_string
        return ModelMetadata(*texts, model.model_version, custom)

    def get_providers(self) -> list[str]:
        return get_available_providers()
