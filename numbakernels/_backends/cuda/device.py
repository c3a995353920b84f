"""Foreign arrays, streams and launches. CuPy holds the arrays; in Numba's simulator, NumPy does."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from types import SimpleNamespace
from typing import Any

import numba
import numpy as np

from ..._operations.arguments import UnsupportedError
from ..arrays import is_on_device

SIMULATED = bool(numba.config.ENABLE_CUDASIM)
try:
    from numba import cuda

    xp: Any = np if SIMULATED else __import__("cupy")
except ImportError as error:
    raise UnsupportedError(f"GPU arrays need the extra numbakernels[cuda] ({error}).") from None

_BLOCK = 16 if SIMULATED else 256
_DEFAULT_STREAMS = (None, 0, 1)


def is_tensor(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch"), "Tensor", ()))


def as_array(name: str, value: Any) -> Any:
    """A view, never a copy."""
    if not SIMULATED and type(value) is xp.ndarray:
        return value
    if not is_on_device(value):
        raise TypeError(f"{name} is on the host while x is on a GPU, and nothing is copied silently. Move one of them.")
    try:
        interface = value.__cuda_array_interface__
    except RuntimeError as error:
        raise TypeError(f"{name} cannot be read as an array ({error}).") from None
    if SIMULATED:
        return np.asarray(SimpleNamespace(__array_interface__=interface, owner=value))
    # The caller's stream orders the work, so CuPy need not wait for it.
    return xp.asarray(SimpleNamespace(__cuda_array_interface__=interface | {"stream": None}, owner=value))


class Caller:
    """The library and stream that an array comes from. Results go back to the same ones."""

    def __init__(self, x: Any) -> None:
        self.x = x

    def _stream(self) -> int:
        if is_tensor(self.x):
            return sys.modules["torch"].cuda.current_stream(self.x.device).cuda_stream
        stream = self.x.__cuda_array_interface__.get("stream")
        return 0 if stream in _DEFAULT_STREAMS else stream

    def __cuda_stream__(self) -> tuple[int, int]:
        """The protocol by which CuPy adopts another library's stream."""
        return 0, self._stream()

    @contextlib.contextmanager
    def active(self, *arrays: Any) -> Iterator[None]:
        if SIMULATED:
            with np.errstate(all="ignore"):
                yield
            return
        if any(
            array.size and array.device.id != xp.cuda.runtime.getDevice()
            for array in arrays
            if isinstance(array, xp.ndarray)
        ):
            raise ValueError("all arrays must be on the current GPU. Select their device first.")
        with contextlib.nullcontext() if isinstance(self.x, xp.ndarray) else xp.cuda.Stream.from_external(self):
            yield

    def empty(self, shape: tuple[int, ...], dtype: np.dtype, order: tuple[int, ...] | None) -> Any:
        """With its axes in `order` in memory."""
        order = order or tuple(range(len(shape)))
        dense, back = [shape[axis] for axis in order], sorted(range(len(order)), key=order.__getitem__)
        if is_tensor(self.x):
            return self.x.new_empty(dense, dtype=getattr(sys.modules["torch"], dtype.name)).permute(back)
        array = xp.empty(dense, dtype).transpose(back)
        return cuda.as_cuda_array(array, sync=False) if getattr(self.x, "__cuda_ndarray__", False) else array


class Kernel:
    """A kernel of a thread count and flat arrays of one dtype, compiled on first use.

    It takes pointers and is launched through CuPy, which costs a tenth of passing arrays through Numba.
    """

    def __init__(self, function: Callable[..., None], dtype: np.dtype) -> None:
        self._function, self._dtype = function, dtype
        self._compiled: dict[int, Any] = {}  # by device

    def _compile(self, arrays: int) -> Any:
        signature = (numba.int32, *[numba.types.CPointer(numba.from_dtype(self._dtype))] * arrays)
        kernel = cuda.jit(signature)(self._function).overloads[signature]
        module = xp.cuda.Module()
        module.load(kernel.inspect_asm(cc=cuda.get_current_device().compute_capability).encode())
        return module.get_function(kernel.entry_name)

    def __call__(self, threads: int, *arrays: Any) -> None:
        if SIMULATED:
            flat = [(cuda.InOut if array.flags.writeable else cuda.In)(array.reshape(-1)) for array in arrays]
            cuda.jit(self._function)[-(-threads // _BLOCK), _BLOCK](threads, *flat)
        else:
            self.launch(threads, [array.data.ptr for array in arrays])

    def launch(self, threads: int, pointers: Sequence[int], stream: Any = None) -> None:
        """On CuPy's current stream, unless one is given."""
        device = xp.cuda.runtime.getDevice()
        if device not in self._compiled:
            self._compiled[device] = self._compile(len(pointers))
        self._compiled[device]((-(-threads // _BLOCK),), (_BLOCK,), (np.int32(threads), *pointers), 0, stream)


def multiply(left: Any, right: Any) -> Any:
    """Batched, by cuBLAS."""
    if os.environ.get("CUPY_TF32", "0") != "0":
        raise UnsupportedError("CUPY_TF32 would make the matrix products break the error bound. Unset it.")
    return xp.matmul(left, right)


def synchronise() -> None:
    if not SIMULATED:
        xp.cuda.get_current_stream().synchronize()


def own_copy(name: str, value: Any) -> Any:
    """For a plan, complete by the time it returns."""
    array = as_array(name, value)
    with Caller(value).active(array):
        copy = array.copy()
        synchronise()
    return copy
