"""Decides when a region may treat its weights as constants, which are folded and packed once."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

_SAMPLES = 32  # of a weight that is too large to compare whole
_MOST_COMPARED = 4096  # elements
_CALM_CALLS = 8  # without a change, before weights that have changed are packed again


def _marks(tensors: Sequence[torch.Tensor]) -> list[Any]:
    return [(tensor.data_ptr(), tensor._version, tensor.stride(), tensor.shape) for tensor in tensors]


def _sample(array: np.ndarray) -> np.ndarray:
    """A view of some elements, in all parts of the array."""
    if array.size <= _MOST_COMPARED:
        return array
    stored = array.transpose(np.argsort(array.strides)[::-1])
    return stored.reshape(-1)[:: array.size // _SAMPLES | 1] if stored.flags.c_contiguous else array


class Snapshot:
    """The weights of one model, as they were at one time. `networks` holds what has been traced on them.

    PyTorch counts the versions of a tensor, but misses writes through `.data` and a batch norm's updates of its
    statistics. So the contents are compared too: those of a small tensor whole, and a sample of a large one.
    """

    def __init__(self, tensors: Sequence[torch.Tensor], is_first: bool) -> None:
        self.arrays = [tensor.numpy(force=True) for tensor in tensors]
        for array in self.arrays:
            array.flags.writeable = False  # or a trace would copy it
        self._marks, self._samples = _marks(tensors), list(map(_sample, self.arrays))
        self._contents, self._calls = self._read(), _CALM_CALLS if is_first else 0
        self.networks: dict[Any, Any] = {}

    def _read(self) -> list[bytes]:
        return [sample.tobytes() for sample in self._samples]

    def is_current(self, tensors: Sequence[torch.Tensor]) -> bool:
        self._calls += 1
        return _marks(tensors) == self._marks and self._read() == self._contents

    @property
    def is_worth_packing(self) -> bool:
        """Weights that change every few calls, as a moving average of a model does, are better packed in each call."""
        return self._calls >= _CALM_CALLS
