"""Tensors as arrays that share their memory, and the order in which a tensor's axes lie there."""

import functools
from typing import Any

import numpy as np
import torch

Order = tuple[int, ...]  # the axes, from the longest stride to the shortest


def _hint(size: Any) -> int:
    """A symbolic size's value in the call that was traced. Asking for it adds no guard."""
    return size.node.hint or 1 if isinstance(size, torch.SymInt) else size


def memory_order(tensor: torch.Tensor) -> Order:
    """An axis of size 1 comes after another of its stride, so a dense array in this order has these very strides."""
    keys = [(-_hint(stride), _hint(size) == 1) for size, stride in zip(tensor.shape, tensor.stride(), strict=True)]
    return tuple(sorted(range(tensor.ndim), key=keys.__getitem__))


def inverse(order: Order) -> Order:
    return tuple(map(order.index, range(len(order))))


def in_memory_order(tensor: torch.Tensor, order: Order) -> torch.Tensor:
    return tensor if memory_order(tensor) == order else tensor.permute(order).contiguous().permute(inverse(order))


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """`Tensor.numpy` would forbid the tensor's owner to resize it ever after."""
    return np.from_dlpack(tensor.detach().resolve_neg())


class Results:
    """Allocates a region's results in PyTorch's own memory. A tensor in NumPy's could never be resized."""

    def __init__(self) -> None:
        self._tensors: dict[int, torch.Tensor] = {}  # by the ids of their arrays

    def lend(self, shape: tuple[int, ...], dtype: np.dtype, strides: tuple[int, ...]) -> np.ndarray:
        steps = [stride // dtype.itemsize for stride in strides]
        tensor = torch.empty_strided(shape, steps, dtype=_dtype_like(dtype), device="cpu")
        self._tensors[id(array := np.from_dlpack(tensor))] = tensor
        return array

    def tensor_of(self, array: np.ndarray) -> torch.Tensor:
        return self._tensors[id(array)]


@functools.cache
def _dtype_like(dtype: np.dtype) -> torch.dtype:
    return getattr(torch, dtype.name)


def as_stored(value: torch.Tensor | int) -> tuple[np.ndarray, Order | None]:
    """A tensor's array with its axes in memory order, and that order unless it is the tensor's own.

    A size becomes the extent of an empty array, so that a trace holds for any value of it.
    """
    if not isinstance(value, torch.Tensor):
        return np.empty((value, 0)), None
    array = as_array(value)
    if array.flags.c_contiguous or 0 in array.strides:
        return array, None
    return array.transpose(order := memory_order(value)), order
