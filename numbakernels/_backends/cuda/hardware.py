"""Access to a real GPU, through CuPy. Work is queued on CuPy's current stream, and a stream is known by its handle."""

import contextlib
import functools
import re
import weakref
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import cupy as xp
import numba
import numpy as np
from cuda.bindings import driver
from cuda.core import Linker, LinkerOptions, ObjectCode
from numba import cuda

from ..._runtime.view import View
from .steps import Kernel, Launch, Product

_AS_IT_IS, _TRANSPOSED = 0, 1  # cuBLAS's codes, as are these two by item size
_TYPES = {2: xp.cuda.runtime.CUDA_R_16F, 4: xp.cuda.runtime.CUDA_R_32F, 8: xp.cuda.runtime.CUDA_R_64F}
_SUMS = {4: xp.cuda.cublas.CUBLAS_COMPUTE_32F, 8: xp.cuda.cublas.CUBLAS_COMPUTE_64F}
_ZERO_AND_ONE = {np.dtype(dtype): np.array([0, 1], dtype) for dtype in (np.float32, np.float64)}

_retired_graphs: list[int] = []  # They are destroyed later, since that would spoil a capture of the caller's.

current_gpu = xp.cuda.runtime.getDevice


def _capability(gpu: int) -> tuple[int, int]:
    return divmod(int(xp.cuda.Device(gpu).compute_capability), 10)


def has_tensor_cores() -> bool:
    """Those before Ampere keep fewer bits of their sums."""
    return _capability(current_gpu()) >= (8, 0)


def gpu_of(address: int) -> int:
    return xp.cuda.runtime.pointerGetAttributes(address).device


def current_stream() -> int:
    return xp.cuda.get_current_stream().ptr


def is_capturing() -> bool:
    return xp.cuda.get_current_stream().is_capturing()


@functools.lru_cache(maxsize=64)
def on_stream(handle: int) -> Any:
    """The stream as CuPy has it, which `with` makes the current one."""
    return xp.cuda.Stream.from_external(SimpleNamespace(__cuda_stream__=lambda: (0, handle)))


def order(first: int, then: int) -> None:
    """Makes the later work of the stream `then` wait for what `first` has queued so far. The host does not wait."""
    event = xp.cuda.Event(disable_timing=True)
    event.record(on_stream(first))
    on_stream(then).wait_event(event)


def array_at(address: int, view: View) -> Any:
    interface = {"data": (address, False), "typestr": view.dtype.str, "shape": view.shape, "strides": view.strides}
    return xp.asarray(SimpleNamespace(__cuda_array_interface__=interface | {"version": 3}))


def address_of(array: Any) -> int:
    return array.data.ptr


def lasting(shape: tuple[int, ...], dtype: np.dtype, write: Callable[[Any], object]) -> Any:
    """An array that is safe on any stream: `write` has finished filling it, and its memory is outside CuPy's pool."""
    with xp.cuda.using_allocator(None):
        array = xp.empty(shape, dtype)
    write(array)
    xp.cuda.get_current_stream().synchronize()
    return array


def cubin_of(kernel: Kernel, dtypes: tuple[np.dtype, ...], capability: tuple[int, int]) -> tuple[bytes, str]:
    """The kernel's machine code and its entry's name. A CUDA driver would refuse PTX from a newer compiler."""
    signature = numba.int64, *(numba.types.CPointer(numba.from_dtype(dtype)) for dtype in dtypes)
    bounds = (kernel.block, kernel.resident_blocks) if kernel.resident_blocks else kernel.block
    ptx, _ = cuda.compile_ptx(kernel.function, signature, cc=capability, launch_bounds=bounds)
    linker = Linker(ObjectCode.from_ptx(ptx.encode()), options=LinkerOptions(arch="sm_{}{}".format(*capability)))
    return bytes(linker.link("cubin").code), re.findall(r"\.entry ([^\s(]+)", ptx)[0]


@functools.lru_cache(maxsize=512)
def _loaded(kernel: Kernel, dtypes: tuple[np.dtype, ...], gpu: int) -> Any:
    cubin, name = cubin_of(kernel, dtypes, _capability(gpu))
    module = xp.cuda.Module()
    module.load(cubin)
    return module.get_function(name)


def _function_of(launch: Launch) -> Any:
    return _loaded(launch.kernel, tuple((view or launch.kernel).dtype for view in launch.views), current_gpu())


def launcher(launch: Launch) -> Callable[..., None]:
    """A function that launches it on its views' addresses. Passing arrays through Numba costs ten times as much."""
    function, grid, block, items = _function_of(launch), (launch.blocks,), (launch.kernel.block,), launch.items
    return lambda *addresses: function(grid, block, (items, *addresses))


def _checked(status: Any, handle: Any) -> Any:
    if status != driver.CUresult.CUDA_SUCCESS:
        raise xp.cuda.driver.CUDADriverError(int(status))
    return handle


def _add_node(graph: Any, after: list[Any], launch: Launch, function: Any, addresses: list[int]) -> Any:
    arguments = np.array([launch.items, *addresses], np.uint64)
    places = np.arange(len(arguments), dtype=np.uint64) * arguments.itemsize + arguments.ctypes.data
    node = driver.CUDA_KERNEL_NODE_PARAMS()
    node.func, node.kernelParams = function.ptr, places.ctypes.data
    node.gridDimX, node.blockDimX = launch.blocks, launch.kernel.block
    node.gridDimY = node.gridDimZ = node.blockDimY = node.blockDimZ = 1
    return _checked(*driver.cuGraphAddKernelNode(graph, after or None, len(after), node))


class Graph:
    """Launches on fixed addresses, which a call of the graph queues all at once.

    It is built node by node. Capturing a stream would take in cuBLAS too, but any other thread that waits for the
    device meanwhile would get an error.
    """

    def __init__(self, launches: list[tuple[Launch, list[int]]]) -> None:
        while _retired_graphs:
            with contextlib.suppress(IndexError):  # another thread took the last one
                driver.cuGraphExecDestroy(_retired_graphs.pop())
        self._functions = [_function_of(launch) for launch, _ in launches]  # which must stay loaded
        graph, last = _checked(*driver.cuGraphCreate(0)), list[Any]()
        try:
            for (launch, addresses), function in zip(launches, self._functions, strict=True):
                last = [_add_node(graph, last, launch, function, addresses)]
            self._handle = xp.cuda.runtime.graphInstantiate(int(graph))
        finally:
            driver.cuGraphDestroy(graph)
        weakref.finalize(self, _retired_graphs.append, self._handle)

    def __call__(self) -> None:
        xp.cuda.runtime.graphLaunch(self._handle, current_stream())


def _matrices(view: View) -> tuple[int, int, int, int]:
    """A batch of matrices as cuBLAS takes it: whether it is transposed, its type, and its row and batch strides."""
    (_, rows, columns), (batch, row, column) = view.shape, (stride // view.dtype.itemsize for stride in view.strides)
    if columns == 1 or column == 1:
        return _AS_IT_IS, _TYPES[view.dtype.itemsize], row if rows > 1 else columns, batch
    return _TRANSPOSED, _TYPES[view.dtype.itemsize], column, batch


def multiplier(product: Product) -> Callable[..., None]:
    """CuPy's own product may use TF32, and so break the error bound. cuBLAS is column-major: the operands swap."""
    (count, rows, columns), depth, dtype = product.result.shape, product.left.shape[2], product.result.dtype
    (left_form, *of_left), (right_form, *of_right), (_, *of_result) = map(_matrices, product.views)
    gemm = xp.cuda.cublas.gemmStridedBatchedEx
    settings = count, _SUMS[dtype.itemsize], xp.cuda.cublas.CUBLAS_GEMM_DEFAULT
    zero = _ZERO_AND_ONE[dtype].ctypes.data
    kept = zero + dtype.itemsize * product.accumulates  # the factor of what the result holds
    sizes, handle = (right_form, left_form, columns, rows, depth, zero + dtype.itemsize), xp.cuda.get_cublas_handle

    def multiply(left: int, right: int, result: int) -> None:
        gemm(handle(), *sizes, right, *of_right, left, *of_left, kept, result, *of_result, *settings)

    return multiply
