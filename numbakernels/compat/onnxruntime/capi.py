"""ONNX Runtime's error types. Each is also the error of Python's that `nk.onnx` raises in its place.

This one module stands for `onnxruntime.capi` and the modules in it, from which packages import the public names too.
"""

import sys
from typing import Any

from ..._operations.arguments import UnsupportedError

SUBMODULES = "onnxruntime_pybind11_state", "_pybind_state", "onnxruntime_inference_collection"


class Fail(ValueError):
    """A node failed, or the run was told to terminate."""


class InvalidArgument(ValueError, TypeError):
    """An input or output has the wrong name, shape or dtype."""


class InvalidGraph(ValueError):
    """The model breaks ONNX's rules."""


class InvalidProtobuf(ValueError):
    """The file is truncated, or no ONNX model."""


class NoSuchFile(FileNotFoundError):
    """The model's path leads nowhere."""


class NotImplemented(UnsupportedError):
    """The model is valid, but we cannot run it."""


class EPFail(Exception):
    """Never raised, since there is no other provider. Packages import it to catch it."""


class RuntimeException(Exception):
    """Never raised, since a node's failure is a `Fail`. Packages import it to catch it."""


def __getattr__(name: str) -> Any:
    package = sys.modules[__name__.rpartition(".")[0]]
    if name in SUBMODULES:
        return sys.modules[__name__]
    if name in vars(package).get("__all__", ()):
        return getattr(package, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


sys.modules.update({f"{__name__}.{name}": sys.modules[__name__] for name in SUBMODULES})
