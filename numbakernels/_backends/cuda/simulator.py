"""The functions of `hardware.py`, for Numba's CUDA simulator. NumPy holds the arrays, and work is done at once."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import numpy as xp
from numba import cuda

from ..._runtime import executor
from ..._runtime.view import View
from .steps import Launch, Product


def current_gpu() -> int:
    return 0


def has_tensor_cores() -> bool:
    return True


def gpu_of(address: int) -> int:
    return 0


def current_stream() -> int:
    """No array has this stream, so every call goes through `on_stream`."""
    return -1


def is_capturing() -> bool:
    return False


def on_stream(handle: int) -> AbstractContextManager[Any]:
    return xp.errstate(all="ignore")


def order(first: int, then: int) -> None:
    pass


def array_at(address: int, view: View) -> Any:
    return executor.array_at(address, view, xp.empty(0))


def address_of(array: Any) -> int:
    return array.ctypes.data


def lasting(shape: tuple[int, ...], dtype: xp.dtype, write: Callable[[Any], object]) -> Any:
    write(array := xp.empty(shape, dtype))
    return array


def launcher(launch: Launch) -> Callable[..., None]:
    """Each simulated thread is a Python thread, so a launch of one block starts no more than it needs."""
    kernel, items, views = launch
    threads = kernel.block if kernel.team > 1 else min(items, kernel.block)

    def run(*addresses: int) -> None:
        flat = [view and array_at(address, view).reshape(-1) for address, view in zip(addresses, views, strict=True)]
        cuda.jit(kernel.function)[launch.blocks, threads](items, *flat)

    return run


class Graph:
    def __init__(self, launches: list[tuple[Launch, list[int]]]) -> None:
        self._launches = launches

    def __call__(self) -> None:
        for launch, addresses in self._launches:
            launcher(launch)(*addresses)


def multiplier(product: Product) -> Callable[..., None]:
    def multiply(*addresses: int) -> None:
        left, right, result = map(array_at, addresses, product.views)
        result[...] = xp.matmul(left, right, dtype=result.dtype) + (result if product.accumulates else 0)

    return multiply
