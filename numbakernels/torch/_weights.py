"""Decides when a region may treat its weights as constants, which are folded and packed once."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from ._tensors import as_array, memory_order

_ROW = 1024  # elements that share one number of a fingerprint
_MOST_COMPARED = 16 * _ROW  # elements; a larger weight has a fingerprint
_CALM_CALLS = 8  # without a change, before weights that have changed are packed again


def _marks(tensors: Sequence[torch.Tensor]) -> list[Any]:
    return [(tensor.data_ptr(), tensor._version, tensor.stride(), tensor.shape) for tensor in tensors]


@functools.cache
def _probe(dtype: torch.dtype) -> torch.Tensor:
    return torch.from_numpy(np.random.default_rng(0).uniform(1, 2, _ROW)).to(dtype)


def _fingerprint(weight: torch.Tensor) -> bytes:
    """The products of its rows with a random vector. Any change beyond rounding alters one, and so does a shuffle."""
    stored = weight.permute(memory_order(weight)).reshape(-1)
    whole = len(stored) // _ROW * _ROW
    products = stored[:whole].view(-1, _ROW).mv(_probe(weight.dtype))
    if not math.isfinite(products.sum()):  # an infinity, as in a mask, would hide changes to the rest of its row
        return as_array(stored).tobytes()
    return as_array(products).tobytes() + as_array(stored[whole:]).tobytes()


def _contents(array: np.ndarray, weight: torch.Tensor) -> bytes:
    return _fingerprint(weight) if array.size > _MOST_COMPARED else array.tobytes()


class Snapshot:
    """The weights of one model, as they were at one time. `networks` holds what has been traced on them.

    PyTorch counts the versions of a tensor, but misses writes through `.data` or NumPy, and a batch norm's updates of
    its statistics. So the contents are compared too.
    """

    def __init__(self, tensors: Sequence[torch.Tensor], is_first: bool) -> None:
        self._detached = [tensor.detach() for tensor in tensors]
        self.arrays = list(map(as_array, tensors))
        for array in self.arrays:
            array.flags.writeable = False  # or a trace would copy it
        self._marks, self._contents, self._calls = _marks(tensors), self._read(), _CALM_CALLS if is_first else 0
        self.networks: dict[Any, Any] = {}

    def _read(self) -> list[bytes]:
        return list(map(_contents, self.arrays, self._detached))

    def is_current(self, tensors: Sequence[torch.Tensor]) -> bool:
        self._calls += 1
        return _marks(tensors) == self._marks and self._read() == self._contents

    @property
    def is_worth_packing(self) -> bool:
        """Weights that change every few calls, as a moving average of a model does, are better packed in each call."""
        return self._calls >= _CALM_CALLS
