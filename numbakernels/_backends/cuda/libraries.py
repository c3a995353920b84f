"""Reads and allocates the GPU arrays of CuPy, PyTorch and others: an address, a layout and a stream for each.

`__cuda_array_interface__` would serve for all, but PyTorch and CuPy take longer to build it than a launch takes.
"""

import sys
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numba import cuda

from ..._runtime.program import Result
from ..._runtime.view import Buffer, View, dense_strides
from ..arrays import is_on_device
from .device import device

_LEGACY_STREAM = 1  # the interface's name for the stream whose handle is 0
Allocator = Callable[[], tuple[Any, int]]  # gives an array and its address
_IS_SIMULATED = device.xp is np  # then NumPy's arrays stand in for CuPy's


class Operand(NamedTuple):
    array: Any
    address: int
    layout: tuple  # all that a Program depends on
    stream: int | None  # None if no work is pending


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def _interface(name: str, value: Any) -> dict[str, Any]:
    if _IS_SIMULATED and isinstance(value, np.ndarray):
        return value.__array_interface__
    try:
        return value.__cuda_array_interface__
    except RuntimeError as error:
        raise TypeError(f"{name} cannot be read as an array ({error}).") from None


def own_operand(array: Any, stream: int | None) -> Operand:
    """For an array of CuPy, or of NumPy in the simulator."""
    layout = array.shape, array.strides, array.dtype, 0 if _IS_SIMULATED else array.data.device_id
    return Operand(array, device.address_of(array), layout, stream)


def _tensor_operand(tensor: Any) -> Operand:
    """The stream is read as Triton reads it. The public way builds an object, in a tenth of a small call's time."""
    gpu = tensor.get_device()
    layout = tensor.shape, tensor.stride(), tensor.dtype, gpu, tensor.requires_grad
    return Operand(tensor, tensor.data_ptr(), layout, sys.modules["torch"]._C._cuda_getCurrentRawStream(gpu))


def _interface_operand(name: str, value: Any) -> Operand:
    interface = _interface(name, value)
    if interface.get("mask") is not None:
        raise ValueError(f"{name} has a mask, and its masked entries would be read as data. Fill them, as with NaN.")
    address, is_read_only = interface["data"]
    stream, strides = interface.get("stream"), interface.get("strides") or ()
    gpu = device.gpu_of(address) if address else None
    layout = type(value), tuple(interface["shape"]), tuple(strides), interface["typestr"], is_read_only, gpu
    return Operand(value, address, layout, 0 if stream == _LEGACY_STREAM else stream)


def operand(name: str, value: Any) -> Operand:
    if is_tensor(value) and value.is_cuda:
        return _tensor_operand(value)
    if type(value) is device.xp.ndarray and not _IS_SIMULATED:
        return own_operand(value, device.current_stream())
    if not is_on_device(value):
        raise TypeError(f"{name} is on the host while x is on a GPU, and nothing is copied silently. Move one of them.")
    return _interface_operand(name, value)


def view_of(name: str, given: Operand, buffer: Buffer) -> View:
    interface = _interface(name, given.array)
    shape, dtype = tuple(interface["shape"]), np.dtype(interface["typestr"])
    view = View(buffer, dtype, shape, tuple(interface.get("strides") or dense_strides(shape, dtype.itemsize)))
    if dtype.kind not in "fiubc":
        raise TypeError(f"{name} must hold numbers, got dtype {dtype}.")
    if buffer.role == "output" and interface["data"][1]:
        raise ValueError(f"{name} must be writable, got a read-only array.")
    if view.size and device.gpu_of(given.address) != device.current_gpu():
        raise ValueError("all arrays must be on the current GPU. Select their device first.")
    return view


def allocator(like: Any, result: Result) -> Allocator:
    """It makes arrays of the library of `like`, on the current stream. For an unknown library they are CuPy's."""
    view, xp = result.fresh(), device.xp
    if is_tensor(like):
        torch, steps = sys.modules["torch"], tuple(stride // view.dtype.itemsize for stride in view.strides)
        # Inductor allocates like this too. The public functions take a third of a small call's time.
        new = partial(torch._C._dynamo.guards._empty_strided_cuda, view.shape, steps, getattr(torch, view.dtype.name))
        return lambda: (tensor := new(), tensor.data_ptr())
    order, is_numbas = result.order, getattr(like, "__cuda_ndarray__", False)
    stored, back = (view.transposed(order).shape, np.argsort(order).tolist()) if order else (view.shape, None)

    def allocate() -> tuple[Any, int]:
        array = xp.empty(stored, view.dtype).transpose(back) if back else xp.empty(stored, view.dtype)
        return cuda.as_cuda_array(array, sync=False) if is_numbas else array, device.address_of(array)

    return allocate
