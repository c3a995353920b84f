"""`IOBinding`, which names a run's inputs and the places for its outputs beforehand."""

import copy
import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._environment import ignored
from ._values import OrtValue, check_device, element_dtype, unwrapped


def _value_at(address: int, element_type: Any, shape: Sequence[int] | None) -> OrtValue:
    """A view of the caller's memory, which the caller must keep alive."""
    if element_type is None or shape is None:
        raise ValueError("a buffer_ptr needs its element_type and shape.")
    dtype, size = element_dtype(element_type), math.prod(shape)
    if dtype.kind not in "fiubc" or min(shape, default=0) < 0 or (size and address <= 0):
        raise ValueError(f"no array of {dtype} with shape {tuple(shape)} can lie at the address {address}.")
    memory: Any = (ctypes.c_byte * (size * dtype.itemsize)).from_address(address) if size else bytearray()
    return OrtValue(np.frombuffer(memory, dtype).reshape(shape))


class IOBinding:
    """Each run reads the inputs' present values, and copies its results to the outputs that were given memory."""

    synchronize_inputs = synchronize_outputs = ignored

    def __init__(self, session: Any) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._places: dict[str, Any] = {}  # an OrtValue, or None if each run makes a new one
        self._outputs: list[Any] = []

    def bind_cpu_input(self, name: str, arr_on_cpu: np.ndarray) -> None:
        self._inputs[name] = arr_on_cpu

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self._inputs[name] = ortvalue

    def bind_input(
        self, name: str, device_type: str, device_id: int, element_type: Any, shape: Sequence[int], buffer_ptr: int
    ) -> None:
        check_device(device_type)
        self._inputs[name] = _value_at(buffer_ptr, element_type, shape)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._places[name] = ortvalue

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        check_device(device_type)
        self._places[name] = None if buffer_ptr is None else _value_at(buffer_ptr, element_type, shape)

    def clear_binding_inputs(self) -> None:
        self._inputs = {}

    def clear_binding_outputs(self) -> None:
        self._places, self._outputs = {}, []

    def get_outputs(self) -> list[OrtValue]:
        """The last run's outputs, in the order in which they were bound."""
        return [self._session._wrapped(output) for output in self._outputs]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return copy.deepcopy(self._outputs)

    def _run(self, run_options: Any) -> None:
        if not self._places:
            raise ValueError("no output is bound.")
        results = self._session._results(list(self._places), self._inputs, run_options)
        places = list(map(unwrapped, self._places.values()))
        for name, place, result in zip(self._places, places, results, strict=True):
            made = (result.dtype, result.shape) if isinstance(result, np.ndarray) else "no tensor"
            if place is not None and made != (place.dtype, place.shape):
                raise ValueError(f'the output "{name}" is bound to {place.dtype, place.shape}, but is {made}.')
        for value, result in zip(self._places.values(), results, strict=True):
            if value is not None:
                value.update_inplace(result)
        self._outputs = [result if place is None else place for place, result in zip(places, results, strict=True)]
