"""The session that `patch` puts into an installed ONNX Runtime. It hands what we cannot do over to that.

The options, values and errors stay ONNX Runtime's own, so that they serve a session whoever runs it.
"""

import functools
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime

from .._replacements import Replacement, is_patched
from . import capi
from ._binding import IOBinding
from ._environment import CPU_PROVIDER
from ._session import InferenceSession as OurSession
from ._values import unwrapped

TheirSession: Any = onnxruntime.InferenceSession
_their_providers = onnxruntime.get_available_providers
_handing_over = threading.RLock()
# These methods change a model's weights, and the options cannot be asked afterwards whether one was called.
_WEIGHT_SETTERS = {
    onnxruntime.SessionOptions: [
        "add_initializer",
        "add_external_initializers",
        "add_external_initializers_from_files_in_memory",
    ],
    onnxruntime.RunOptions: ["add_active_adapter"],
}
_KEPT_STATE = "_model_path", "_enable_fallback"  # when a session is handed over
_NATIVE_STATE = "_sess", "_inputs_meta", "_outputs_meta", "_model_meta", "_model_bytes"
_options_with_weights: weakref.WeakSet = weakref.WeakSet()


def _noting_weights(setter: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(setter)
    def call(options: Any, *args: Any, **keywords: Any) -> Any:
        _options_with_weights.add(options)
        return setter(options, *args, **keywords)

    return call


def get_available_providers() -> list[str]:
    """Packages ask for all that are listed. Azure's is in every build and computes nothing, so it is left out."""
    return [name for name in _their_providers() if name != "AzureExecutionProvider" or not is_patched("onnxruntime")]


def _reason_in_providers(providers: Sequence[Any] | None) -> str | None:
    names = [each[0] if isinstance(each, tuple) else each for each in providers or ()]
    return next((f"it asks for {name}" for name in names if name != CPU_PROVIDER), None)


def _reason_in_options(options: Any) -> str | None:
    if options in _options_with_weights:
        return "its options replace weights"
    if getattr(options, "optimized_model_filepath", "") or getattr(options, "enable_profiling", False):
        return "its options ask for a file of ONNX Runtime's"
    return "its options name providers" if getattr(options, "has_providers", bool)() else None


class InferenceSession(OurSession, TheirSession):
    """Our session until it has a `fallback_reason`, and ONNX Runtime's from then on.

    It is one class for both, because packages derive their own from it and check for it with `isinstance`.
    """

    def __init__(
        self,
        path_or_bytes: Any,
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Any] | None = None,
        **kwargs: Any,
    ) -> None:
        self._their_arguments = (sess_options, providers, provider_options), kwargs
        reason = _reason_in_providers(providers) or _reason_in_options(sess_options)
        if reason is None and is_patched("onnxruntime"):
            try:
                return OurSession.__init__(self, path_or_bytes, sess_options or onnxruntime.SessionOptions())
            except (ValueError, TypeError, OSError) as refusal:
                reason = str(refusal)
        self._hand_over(reason or "the patch is undone", path_or_bytes)

    def _was_ours(self) -> bool:
        return "_output_names" in vars(self)

    def _hand_over(self, reason: str, model: Any = None) -> None:
        """A session that was ours passes on its own copy of the model, since the file may be gone."""
        with _handing_over:
            if self.fallback_reason is None:
                args, keywords = self._their_arguments
                kept = {name: vars(self)[name] for name in _KEPT_STATE if name in vars(self)}
                source = self._network._model.parsed.serialized() if self._was_ours() else model
                TheirSession.__init__(self, source, *args, **keywords)
                self.__dict__.update(kept)
                self.fallback_reason = reason

    def __getattr__(self, name: str) -> Any:
        """ONNX Runtime's own classes, such as its `IOBinding`, take the native session from `_sess`."""
        if name not in _NATIVE_STATE or not self._was_ours():
            raise AttributeError(f"{type(self).__name__!r} object has no attribute {name!r}")
        self._hand_over("its native session was asked for")
        return object.__getattribute__(self, name)

    def disable_fallback(self) -> None:
        self._enable_fallback = False

    def enable_fallback(self) -> None:
        self._enable_fallback = True

    def _wrapped(self, result: Any) -> Any:
        is_tensor = isinstance(result, np.ndarray)
        return onnxruntime.OrtValue.ortvalue_from_numpy(result) if is_tensor else super()._wrapped(result)

    def _results(self, wanted: Sequence[str] | None, given: Mapping[str, Any], run_options: Any) -> list[Any]:
        """Some nodes are refused only when the first run traces them."""
        if run_options is not None and run_options in _options_with_weights:
            self._hand_over("a run's options replace weights")
        if self.fallback_reason is None:
            try:
                return super()._results(wanted, given, run_options)
            except capi.NotImplemented as refusal:
                self._hand_over(str(refusal))
        return TheirSession.run(self, wanted, {name: unwrapped(value) for name, value in given.items()}, run_options)

    def run_with_iobinding(self, iobinding: Any, run_options: Any = None) -> None:
        """A binding of ours still serves after the session is handed over."""
        owner = OurSession if isinstance(iobinding, IOBinding) else TheirSession
        owner.run_with_iobinding(self, iobinding, run_options)

    def set_providers(self, providers: Sequence[Any] | None = None, provider_options: Any = None) -> None:
        if reason := _reason_in_providers(providers):
            self._hand_over(reason)
        if self.fallback_reason is not None:
            TheirSession.set_providers(self, providers, provider_options)


def _by_whoever_runs(name: str) -> Callable[..., Any]:
    """The method that calls ours or ONNX Runtime's. One that we lack hands the session over."""
    ours, theirs = getattr(OurSession, name, None), getattr(TheirSession, name)

    @functools.wraps(theirs)
    def method(session: InferenceSession, *args: Any, **keywords: Any) -> Any:
        if ours is None:
            session._hand_over(f"{name} was called")
        if ours is None or session.fallback_reason is not None:
            return theirs(session, *args, **keywords)
        try:
            return ours(session, *args, **keywords)
        except (capi.Fail, capi.InvalidArgument) as error:
            raise getattr(onnxruntime.capi.onnxruntime_pybind11_state, type(error).__name__)(*error.args) from error

    return method


for _name in dir(TheirSession):
    if not _name.startswith("_") and _name not in vars(InferenceSession) and callable(getattr(TheirSession, _name)):
        setattr(InferenceSession, _name, _by_whoever_runs(_name))


def replacements() -> Iterator[Replacement]:
    yield onnxruntime, "InferenceSession", InferenceSession
    yield onnxruntime, "get_available_providers", get_available_providers
    for options, names in _WEIGHT_SETTERS.items():
        for name in vars(options).keys() & names:
            yield options, name, _noting_weights(getattr(options, name))
