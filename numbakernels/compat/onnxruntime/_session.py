"""`InferenceSession`, which runs a loaded network and raises ONNX Runtime's errors."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from ..._api.inspection import options
from ..._api.public import public
from ..._operations.arguments import UnsupportedError, integer
from ..._runtime.helpers import MAX_THREADS
from ..._runtime.lazy import lazy
from ...onnx import load
from . import _metadata, capi
from ._binding import IOBinding
from ._environment import CPU_PROVIDER, ignored
from ._metadata import ModelMetadata, NodeArg
from ._options import RunOptions, SessionOptions
from ._values import OrtValue, unwrapped


def _loaded(model: Any) -> Any:
    try:
        return load(model)
    except FileNotFoundError as error:
        raise capi.NoSuchFile(error.errno, error.strerror, error.filename) from None
    except UnsupportedError as error:
        raise capi.NotImplemented(*error.args) from None
    except ValueError as error:
        kind = capi.InvalidProtobuf if isinstance(error.__context__, DecodeError) else capi.InvalidGraph
        raise kind(*error.args) from None


def _copies(described: list[NodeArg]) -> list[NodeArg]:
    """Callers write a batch size into the shapes that they are given."""
    return [NodeArg(name, kind, list(shape)) for name, kind, shape in described]


class InferenceSession:
    """Runs an ONNX model on the CPU, whatever providers are asked for."""

    fallback_reason: str | None = None  # under `patch`, why the real ONNX Runtime runs this session

    @public
    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> None:
        threads = integer("intra_op_num_threads", getattr(sess_options, "intra_op_num_threads", 0), -(2**31))
        self._threads = min(max(threads, 0), MAX_THREADS)
        self._network = _loaded(path_or_bytes)
        self._output_names = [info.name for info in self._proto.graph.output]
        self._declared_inputs = inputs = _metadata.inputs_of(self._proto)
        self._required = {each.name for each in inputs if not each.type.startswith("optional")}
        # Packages read these private names of ONNX Runtime's.
        self._sess_options = sess_options or SessionOptions()
        self._model_path = os.fspath(path_or_bytes) if isinstance(path_or_bytes, str | os.PathLike) else None
        self._providers = [CPU_PROVIDER]
        self._provider_options: dict[str, dict[str, str]] = {CPU_PROVIDER: {}}

    @property
    def _proto(self) -> onnx.ModelProto:
        """The model without the elements of its weights."""
        return self._network._model.parsed.proto

    @lazy
    def _inferred_outputs(self) -> list[NodeArg]:
        return _metadata.outputs_of(self._proto)

    def _wrapped(self, result: Any) -> OrtValue:
        return OrtValue(result)

    def _error_for(self, error: Exception, feed: dict[str, Any]) -> Exception:
        """ONNX Runtime's errors tell a bad input from a node that fails."""
        try:
            self._network._given((), feed)
        except (ValueError, TypeError):
            return capi.InvalidArgument(*error.args)
        return (capi.NotImplemented if isinstance(error, UnsupportedError) else capi.Fail)(*error.args)

    def _results(self, wanted: Sequence[str] | None, given: Mapping[str, Any], run_options: Any) -> list[Any]:
        names = self._output_names
        if missing := self._required - given.keys():
            raise ValueError(f"the model needs the inputs {sorted(missing)} too, got {list(given)}.")
        if unknown := [name for name in wanted or () if name not in names]:
            raise capi.InvalidArgument(f"the model has the outputs {names}, got {unknown}.")
        if getattr(run_options, "terminate", False):
            raise capi.Fail("run_options.terminate is set.")
        feed = {name: unwrapped(value) for name, value in given.items() if value is not None or name in self._required}
        try:
            if self._threads:
                with options(threads=self._threads):
                    results = self._network(**feed)
            else:
                results = self._network(**feed)
        except (ValueError, TypeError, IndexError) as error:
            raise self._error_for(error, feed) from error
        return [results[names.index(name)] if len(names) > 1 else results for name in wanted or names]

    @public
    def run(
        self, output_names: Sequence[str] | None, input_feed: Mapping[str, Any], run_options: RunOptions | None = None
    ) -> list[Any]:
        """The outputs with these names, or all of them. A sequence is a list, and an empty optional is None."""
        return self._results(output_names, input_feed, run_options)

    @public
    def run_with_ort_values(
        self,
        output_names: Sequence[str] | None,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return list(map(self._wrapped, self._results(output_names, input_dict_ort_values, run_options)))

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(self, iobinding: IOBinding, run_options: RunOptions | None = None) -> None:
        """As in ONNX Runtime, a bound run that fails raises a RuntimeError."""
        if iobinding._session is not self:
            raise ValueError("InferenceSession.run_with_iobinding: the binding belongs to another session.")
        try:
            iobinding._run(run_options)
        except ValueError as error:
            raise RuntimeError(f"InferenceSession.run_with_iobinding: {error}") from error

    def get_inputs(self) -> list[NodeArg]:
        return _copies(self._declared_inputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        """The inputs that have defaults, which `run` may be fed too."""
        return _metadata.inputs_with_defaults(self._proto)

    def get_outputs(self) -> list[NodeArg]:
        """Their shapes are the declared ones, completed by ONNX's shape inference."""
        return _copies(self._inferred_outputs)

    def get_modelmeta(self) -> ModelMetadata:
        return _metadata.model_metadata(self._proto)

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return self._provider_options

    def end_profiling(self) -> str:
        """The name of the profile's file, which is empty since we write none. `nk.compare` times a model's steps."""
        return ""

    set_providers = disable_fallback = enable_fallback = ignored
