"""`load`, and the Network that it returns, which checks its inputs against the model and pickles as the model."""

from __future__ import annotations

import os
import reprlib
from typing import Any

import numpy as np
import onnx

from .._api.network import ByValue, Network, unpickled
from .._api.public import public
from .._backends.arrays import Traced, as_array
from .._graph.trace import Call
from .._operations.dtypes import native
from ._analysis import check_support, dependencies, inputs_by_value
from ._interpreter import Interpreter
from ._reading import Tensor, read

_PICKLE_VERSION = 1


def _fits(shape: tuple[int, ...], declared: tuple) -> bool:
    pairs = zip(shape, declared, strict=False)
    return len(shape) == len(declared) and all(size == wanted for size, wanted in pairs if type(wanted) is int)


def _checked_input(declared: Tensor, value: Any) -> Any:
    name, dtype, shape = declared
    if isinstance(value, list | tuple | int | float) and dtype is not None:
        would_truncate = np.asarray(value).dtype.kind == "f" and dtype.kind in "biu"
        value = np.asarray(value, None if would_truncate else dtype)
    array: Any = value if isinstance(value, Traced) else as_array(f'the input "{name}"', value)
    if dtype is not None and array.dtype != dtype and native(array.dtype) != dtype:
        raise TypeError(f'the input "{name}" must have dtype {dtype}, got {array.dtype}. Use .astype().')
    if shape is not None and not _fits(array.shape, shape):
        raise ValueError(f'the input "{name}" must have shape {shape}, got {array.shape}.')
    return array


class LoadedNetwork(Network):
    def __init__(self, source: Any) -> None:
        self._model = model = read(source)
        check_support(model, depends := dependencies(model))
        self._by_value = inputs_by_value(model, depends)
        self._declared = {tensor.name: tensor for tensor in (*model.inputs, *model.optional_inputs)}
        super().__init__(Interpreter(model))
        self.__name__ = model.proto.graph.name or "model"

    def _bind_inputs(self, args: tuple, keywords: dict[str, Any]) -> tuple[tuple, dict[str, Any]]:
        names = [tensor.name for tensor in self._model.inputs]
        given = dict(zip(names, args, strict=False)) | keywords
        if len(args) + len(keywords) != len(given) or not set(names) <= given.keys() <= self._declared.keys():
            optional = [tensor.name for tensor in self._model.optional_inputs]
            by_position = [f"{len(args)} by position"] * bool(args)
            got = ", ".join([*by_position, *(f'"{name}"' for name in keywords)]) or "none"
            by_name = f" and by name {reprlib.repr(optional)}" if optional else ""
            raise TypeError(f"the model takes the inputs {names}{by_name}, got {got}.")
        inputs = {name: _checked_input(self._declared[name], given[name]) for name in sorted(given)}
        by_value = {name: ByValue(np.array(value)) for name, value in inputs.items() if name in self._by_value}
        if len(by_value) == len(inputs):  # without a traced input, a random draw would become a constant
            inputs[""] = np.zeros(1, np.float32)
        return (), inputs | by_value

    def _free_extents(self, given: tuple[tuple, dict[str, Any]], call: Call) -> list[bool]:
        """An extent that the model declares has been checked, and never varies."""
        names, free = [name for name, value in given[1].items() if not isinstance(value, ByValue)], []
        for name, array in zip(names, call.arrays, strict=True):
            declared = self._declared[name].shape if name else array.shape
            free += [True] * array.ndim if declared is None else [type(size) is not int for size in declared]
        return free

    def __reduce__(self) -> tuple:
        return _from_pickle, (_PICKLE_VERSION, self._token, self._model.proto.SerializeToString())


def _from_pickle(version: int, *state: Any) -> Network:
    """Stored pickles refer to this function by name, so it must not be moved or renamed."""
    if version > _PICKLE_VERSION:
        raise ValueError(
            f"Network: this pickle has format {version}, and this release reads up to {_PICKLE_VERSION}. "
            "Upgrade numbakernels."
        )
    token, model = state
    return unpickled(token, lambda: LoadedNetwork(model))


@public
def load(model: str | os.PathLike[str] | bytes | onnx.ModelProto) -> Network:
    """Load an ONNX model of opset 9 or later.

    Control flow, shapes that depend on the data and custom domains raise `UnsupportedError`.

    Parameters
    ----------
    model : path, bytes or ModelProto
        A model with external data must be given by its path.

    Returns
    -------
    Network
        It takes the model's inputs by position or by name, and gives its output, or a tuple of several.
        An input that has a default may be given by name.

    Examples
    --------
    >>> import onnx.parser
    >>> text = '<ir_version: 9, opset_import: ["": 17]> relu (float[N] x) => (float[N] y) { y = Relu(x) }'
    >>> model = nk.onnx.load(onnx.parser.parse_model(text))
    >>> model(np.float32([-1, 2]))
    array([0., 2.], dtype=float32)
    """
    return LoadedNetwork(model)
