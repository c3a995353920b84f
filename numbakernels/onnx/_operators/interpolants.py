"""Which cells lie around a position between them, and what each weighs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np


class Interpolant(NamedTuple):
    reach: int  # in cells, to each side
    weight: Callable[[np.ndarray], np.ndarray]  # by distance

    def taps(self, positions: np.ndarray, stretch: float = 1) -> tuple[np.ndarray, np.ndarray]:
        """The cells and their weights, with the taps on a new first axis. Stretching it filters against aliasing."""
        reach = math.ceil(self.reach * stretch)
        cells = np.add.outer(np.arange(1 - reach, reach + 1), np.floor(positions))
        return cells.astype(np.int64), self.weight(np.abs(cells - positions) / stretch)


LINEAR = Interpolant(1, lambda distance: np.maximum(1 - distance, 0))


def cubic(a: float) -> Interpolant:
    """Keys' cubic convolution."""

    def weight(d: np.ndarray) -> np.ndarray:
        return np.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * np.minimum(d - 2, 0) ** 2)

    return Interpolant(2, weight)


def weighted(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A cell without weight adds nothing, even if it is not finite."""
    return np.where(weights == 0, 0, values * weights.astype(values.dtype))
