"""The operators that cost nothing: views, and arithmetic on sizes."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

aten = torch.ops.aten
_TO_THE_END = 2**63 - 1


def _along(x: Any, dim: int, index: Any) -> Any:
    return x[(slice(None),) * (dim % x.ndim) + (index, ...)]


def _slice(x: Any, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1) -> Any:
    return _along(x, dim, slice(start, None if type(end) is int and end == _TO_THE_END else end, step))


def _split(x: Any, sizes: Sequence[int], dim: int = 0) -> list[Any]:
    return [_slice(x, dim, *ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


def _split_evenly(x: Any, size: int, dim: int = 0) -> list[Any]:
    return _split(x, [size] * -(-x.shape[dim] // size), dim)


def _squeeze(x: Any, dims: int | Sequence[int]) -> Any:
    given = dims if isinstance(dims, Sequence) else [dims]
    return np.squeeze(x, tuple(dim for dim in given if x.ndim and x.shape[dim] == 1))


def _expand(x: Any, sizes: Sequence[int]) -> Any:
    own = [1] * (len(sizes) - x.ndim) + list(x.shape)
    return np.broadcast_to(x, [old if new == -1 else new for old, new in zip(own, sizes, strict=True)])


OPERATORS: dict[Any, Callable[..., Any]] = {
    aten.detach.default: lambda x: x,
    aten.alias.default: lambda x: x,
    aten.view.default: lambda x, sizes: np.reshape(x, tuple(sizes)),
    aten._unsafe_view.default: lambda x, sizes: np.reshape(x, tuple(sizes)),
    aten.t.default: lambda x: x.T,
    aten.transpose.int: lambda x, first, second: np.swapaxes(x, first, second) if x.ndim else x,
    aten.permute.default: lambda x, dims: np.transpose(x, tuple(dims)),
    aten.expand.default: _expand,
    aten.unsqueeze.default: lambda x, dim: np.expand_dims(x, dim),
    aten.squeeze.dim: _squeeze,
    aten.squeeze.dims: _squeeze,
    aten.select.int: _along,
    aten.slice.Tensor: _slice,
    aten.split.Tensor: _split_evenly,
    aten.split_with_sizes.default: _split,
    aten.sym_size.int: lambda x, dim: x.shape[dim],
    **{each: each for each in (operator.getitem, operator.add, operator.sub, operator.mul, operator.floordiv)},
}
