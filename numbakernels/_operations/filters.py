"""The drop-ins' filters, over any axes of an array, as Operations. The drop-ins check the arguments themselves.

A filter's `x` and `y` are real. Its `fill` is the value of the padding in constant mode.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime.view import View


def between_passes(y: View) -> View:
    """View a bool result as uint8, since SciPy keeps any byte in it between the passes of a filter."""
    return y._replace(dtype=np.dtype(np.uint8)) if y.dtype.kind == "b" else y


class Footprint(NamedTuple):
    """A filter's window: some cells of a box of the array's rank. The box starts `before` cells ahead of its output."""

    shape: tuple[int, ...]
    before: tuple[int, ...]
    mode: int
    cells: bytes | None = None  # flat int64 indices, in the order of their terms. None stands for all.

    @classmethod
    def line(cls, ndim: int, axis: int, size: int, before: int, mode: int) -> "Footprint":
        earlier, later = (0,) * axis, (0,) * (ndim - axis - 1)
        return cls((1,) * axis + (size,) + (1,) * len(later), (*earlier, before, *later), mode)

    def only(self, cells: np.ndarray) -> "Footprint":
        return self._replace(cells=cells.astype(np.int64).tobytes())

    @property
    def area(self) -> int:
        return math.prod(self.shape) if self.cells is None else len(self.cells) // 8

    @property
    def spanned(self) -> list[int]:
        return [axis for axis, size in enumerate(self.shape) if size > 1]

    def positions(self) -> np.ndarray:
        """A row of coordinates for each cell."""
        cells = np.arange(self.area) if self.cells is None else np.frombuffer(self.cells, np.int64)
        return np.array(np.unravel_index(cells, self.shape)).T

    def runs(self, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """The positions where its runs of cells along an axis start, and those just after their ends."""
        if self.cells is None:
            across = self._replace(shape=(*self.shape[:axis], 1, *self.shape[axis + 1 :]))
            stops = (starts := across.positions()).copy()
            stops[:, axis] = self.shape[axis]
            return starts, stops
        mask = np.zeros(self.shape, np.int8)
        mask.flat[np.frombuffer(self.cells, np.int64)] = 1
        edges, order = np.diff(mask.swapaxes(axis, -1), prepend=0, append=0), list(range(mask.ndim))
        order[axis], order[-1] = order[-1], order[axis]
        return np.argwhere(edges > 0)[:, order], np.argwhere(edges < 0)[:, order]


class Pass(NamedTuple):
    """One window of a filter, and how its cells are reduced.

    A sum multiplies each cell by its weight. A minimum or maximum adds the weights instead, as in grey morphology.
    A symmetric kernel has a `partner_sign` of 1, and an antisymmetric one -1. It lists only its middle cell and those
    of one side, and each of the latter shares its weight with the cell opposite.
    """

    reduction: int
    footprint: Footprint
    weights: Any = None  # a View of the work dtype; the passes' weights are adjacent in memory
    partner_sign: int = 0


class Gaps(NamedTuple):
    """How sums and means treat the cells that are NaN, in the image or in the padding."""

    are_omitted: bool = True  # each result is then divided by the weight of its other cells. Else they hold the fill.
    are_kept: bool = False  # whether the result is NaN wherever the image is
    scale: float = 1.0  # of the result


class Filter(NamedTuple):
    """Passes that run in turn, each along different axes. Each rounds to the dtype of `y`, which may be `x` itself.

    With `gaps` only the last one rounds. The weights of each must then sum to 1, unless it is the only one.
    """

    passes: tuple[Pass, ...]
    work: np.dtype
    fill: float
    x: View
    y: View
    gaps: Gaps | None = None


class RunningMean(NamedTuple):
    """A 1-D mean filter by a running float64 sum, which adds a cell and drops one at each step. `y` is not `x`."""

    axis: int
    line: Footprint
    fill: float
    x: View
    y: View


class RankFilter(NamedTuple):
    """The cell that has this rank within each window. NaN sorts last.

    If NaN is omitted, `ranks` has the rank for each count of other cells from 0 to the whole window, as int64.
    """

    footprint: Footprint
    rank: int
    work: np.dtype
    fill: float
    x: View
    y: View
    ranks: bytes | None = None


class BinaryMorphology(NamedTuple):
    """Erosions and dilations. Each runs `repeats` times, or until nothing changes if that is 0, where `mask` is set."""

    passes: tuple[Pass, ...]
    repeats: int
    fill: bool
    mask: View | None
    x: View  # both of bool, and they may be the same
    y: View


class DistanceTransform(NamedTuple):
    """The Euclidean distance to the nearest cell that is 0, or that cell's flat index. `y` is dense, and of float64."""

    sampling: tuple[float, ...]  # the spacing of the cells along each axis
    finds_nearest: bool
    x: View
    y: View


class Correlation(NamedTuple):
    """A correlation as in `scipy.signal`. It may sum in any order, and may be complex. The kernel is contiguous."""

    kernel: View
    before: tuple[int, ...]
    mode: int
    fill: complex
    algorithm: str
    x: View
    y: View
