"""`OrtValue`, which holds an array, a list of arrays or None."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import helper

from ..._backends.arrays import as_array
from ..._operations.arguments import show
from ..._operations.dtypes import native
from ...onnx._types import dtype_of
from ._metadata import tensor_type_name


def check_device(device_type: str) -> None:
    if device_type != "cpu":
        raise RuntimeError(f'the only device is "cpu", got {show(device_type)}.')


def element_dtype(element_type: Any) -> np.dtype:
    """ONNX Runtime takes a type of NumPy's, or the number that ONNX gives it."""
    return dtype_of(element_type) if isinstance(element_type, int) else np.dtype(element_type)


def unwrapped(value: Any) -> Any:
    """What an OrtValue holds, be it ours or ONNX Runtime's. Any other value is given back."""
    if isinstance(value, OrtValue):
        return value._held
    return value.numpy() if hasattr(value, "is_tensor_sequence") else value


class OrtValue:
    """A value on the CPU. One that is made from a C-ordered array shares its memory."""

    def __init__(self, held: np.ndarray | list[np.ndarray] | None) -> None:
        self._held = held

    @classmethod
    def ortvalue_from_numpy(cls, numpy_obj: np.ndarray, device_type: str = "cpu", device_id: int = 0) -> OrtValue:
        check_device(device_type)
        array = as_array("numpy_obj", numpy_obj)
        return cls(np.asarray(array, native(array.dtype), order="C"))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls, shape: Sequence[int], element_type: Any, device_type: str = "cpu", device_id: int = 0
    ) -> OrtValue:
        return cls.ortvalue_from_numpy(np.zeros(shape, element_dtype(element_type)), device_type)

    @classmethod
    def from_dlpack(cls, data: Any) -> OrtValue:
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> np.ndarray:
        if not isinstance(self._held, np.ndarray):
            raise RuntimeError("the OrtValue holds no tensor.")
        return self._held

    def update_inplace(self, data: Any) -> None:
        held, array = self.numpy(), as_array("data", unwrapped(data))
        if (array.size, native(array.dtype)) != (held.size, held.dtype):
            raise RuntimeError(f"the OrtValue holds {held.size} of {held.dtype}, got {array.size} of {array.dtype}.")
        held[...] = array.reshape(held.shape)

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def element_type(self) -> int:
        return helper.np_dtype_to_tensor_dtype(self.numpy().dtype)

    def data_type(self) -> str:
        if isinstance(self._held, list) and self._held:
            return f"seq({OrtValue(self._held[0]).data_type()})"
        return tensor_type_name(self.element_type())

    def data_ptr(self) -> int:
        return self.numpy().ctypes.data

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def device_name(self) -> str:
        return "cpu"

    def has_value(self) -> bool:
        return self._held is not None

    def is_tensor(self) -> bool:
        return isinstance(self._held, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._held, list)

    def is_sparse_tensor(self) -> bool:
        return False

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **keywords: Any) -> Any:
        return self.numpy().__dlpack__(**keywords)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()
