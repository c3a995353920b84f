"""Shares equal weights among a network's traces, so that each weight is stored once and packed once."""

import weakref
from collections.abc import Hashable

import numpy as np

_SAMPLES = 64


class Weight:
    def __init__(self, array: np.ndarray) -> None:
        self.array = array
        self.packed: dict[Hashable, dict[Hashable, np.ndarray]] = {}  # its packed forms, for each layer that uses it


class Weights:
    """The weights of one network, looked up by content. A weight is dropped when no trace uses it any more."""

    def __init__(self) -> None:
        self._known: weakref.WeakValueDictionary[Hashable, Weight] = weakref.WeakValueDictionary()

    def of(self, array: np.ndarray) -> Weight:
        samples = array.flat[:: max(1, array.size // _SAMPLES) | 1].tobytes()
        known = self._known.get(key := (array.shape, array.strides, array.dtype, samples))
        if known is None or not (known.array is array or np.array_equal(known.array, array, equal_nan=True)):
            known = self._known[key] = Weight(array)
        return known
