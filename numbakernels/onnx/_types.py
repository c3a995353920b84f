"""ONNX's element types, and casts between them.

The narrow types are float16 and those that NumPy lacks, such as bfloat16 and int4. They are computed in a wider work
type: float32, int8 or uint8.
"""

import math
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper, numpy_helper

from .._graph.numpy_steps import numpy_step
from .._operations.arguments import UnsupportedError, one_of
from .._operations.dtypes import FLOAT32

# Before version 1.19, onnx maps these to types of NumPy's that are not the same, and misreads some tensors.
_ML_DTYPES = {
    "BFLOAT16": ml_dtypes.bfloat16,
    "FLOAT8E4M3FN": ml_dtypes.float8_e4m3fn,
    "FLOAT8E4M3FNUZ": ml_dtypes.float8_e4m3fnuz,
    "FLOAT8E5M2": ml_dtypes.float8_e5m2,
    "FLOAT8E5M2FNUZ": ml_dtypes.float8_e5m2fnuz,
    "FLOAT4E2M1": ml_dtypes.float4_e2m1fn,
    "INT4": ml_dtypes.int4,
    "UINT4": ml_dtypes.uint4,
}


@dataclass(frozen=True, eq=False)
class Widened:
    """A value of a narrow `dtype`, held in an array of its work type. Only a cast or an output rounds it."""

    array: Any
    dtype: np.dtype


def dtype_of(element_type: int) -> np.dtype:
    name = TensorProto.DataType.Name(element_type)
    return np.dtype(_ML_DTYPES.get(name) or helper.tensor_dtype_to_np_dtype(element_type))


def elements_of(tensor: TensorProto) -> np.ndarray:
    if TensorProto.DataType.Name(tensor.data_type) not in _ML_DTYPES:
        return numpy_helper.to_array(tensor)
    dtype = dtype_of(tensor.data_type)
    word = f"u{dtype.itemsize}"
    bits = np.frombuffer(tensor.raw_data, word) if tensor.raw_data else np.array(tensor.int32_data).astype(word)
    if dtype.type in (ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.float4_e2m1fn):  # a byte holds two
        bits = np.stack([bits & 15, bits >> 4], 1).ravel()[: math.prod(tensor.dims)]
    return bits.view(dtype).reshape(tuple(tensor.dims))


def is_of_ml_dtypes(dtype: np.dtype) -> bool:
    return dtype.type.__module__ == "ml_dtypes"


def is_narrow(dtype: np.dtype) -> bool:
    return dtype.type is np.float16 or is_of_ml_dtypes(dtype)


def work_type(dtype: np.dtype) -> np.dtype:
    if not is_narrow(dtype):
        return dtype
    return FLOAT32 if "float" in dtype.name else np.dtype("u1" if dtype.name.startswith("u") else "i1")


def widened(value: Any) -> Any:
    if isinstance(value, Widened):
        return value.array
    if value is None or not is_narrow(value.dtype):
        return value
    wide = value.astype(work_type(value.dtype))
    if isinstance(wide, np.ndarray):
        wide.flags.writeable = False  # so that tracing need not copy it
    return wide


def narrowed(value: Any) -> Any:
    return value.array.astype(value.dtype) if isinstance(value, Widened) else value


@numpy_step
def _round_to_power_of_two(x: np.ndarray, *, saturate: int, round_mode: str) -> np.ndarray:
    """Rounds to the values of float8e8m0, which has only powers of two: no sign, zero or infinity."""
    size = np.abs(x.astype(float))
    fraction, exponent = np.frexp(size.clip(2.0**-127, 2.0**127))
    goes_up = {"up": fraction > 0.5, "nearest": fraction >= 0.75, "down": False}
    powers = np.ldexp(0.5, exponent + goes_up[one_of("round_mode", round_mode, tuple(goes_up))])
    has_value = ~np.isnan(size) if saturate else (size >= 2.0**-127) & (size <= 2.0**127)
    return np.where(has_value, powers, np.nan).astype(FLOAT32)


@numpy_step
def _round_to(x: np.ndarray, *, dtype: np.dtype, saturate: int) -> np.ndarray:
    if saturate and dtype.name.startswith("float8"):
        largest = float(ml_dtypes.finfo(dtype).max)
        x = np.clip(x, -largest, largest)
    return x.astype(dtype).astype(work_type(dtype))


def cast(x: Any, dtype: np.dtype, saturate: int = 1, round_mode: str = "up") -> Any:
    if dtype.kind == "O":
        raise UnsupportedError("a cast to strings is not supported.")
    if dtype.type is ml_dtypes.float8_e8m0fnu:
        return Widened(_round_to_power_of_two(x, saturate=saturate, round_mode=round_mode), dtype)
    if is_of_ml_dtypes(dtype):
        return Widened(_round_to(x, dtype=dtype, saturate=saturate), dtype)
    return x.astype(dtype, copy=False)
