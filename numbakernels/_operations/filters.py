"""The drop-ins' filters over any axes of an array, as Operations. The drop-ins check the arguments themselves."""

import math
from typing import NamedTuple

import numpy as np

from .._runtime.program import Result
from .._runtime.view import View
from .geometry import Axis, Geometry
from .image import output_view


class LineFilter(NamedTuple):
    """The mean, maximum or minimum of a window along the W of (*batch, C, 1, 1, W)."""

    geometry: Geometry
    reduction: int
    work: np.dtype
    fill: float
    x: View
    y: View
    result: Result


class LineFilterArguments(NamedTuple):
    axis: int
    size: int
    before: int
    mode: int
    fill: float
    reduction: int
    work: str
    result_dtype: str

    def describe(self, x: View, out: View | None) -> LineFilter:
        """Axes that follow this one are the channels. If there are none, the rows are, and get transposed."""
        result, length = Result(x.shape, np.dtype(self.result_dtype)), x.shape[self.axis]
        planar = math.prod(x.shape[self.axis + 1 :]) == 1
        others = x.runs(0, self.axis), x.runs(self.axis + 1)
        *batch, channels = [size for runs in others for size, _ in runs] or [1]
        order = (*range(self.axis), *range(self.axis + 1, x.ndim), self.axis)
        x, y = (
            view.transposed(order).reshaped((*batch, channels, 1, 1, length)) for view in (x, output_view(result, out))
        )
        window = Axis(length, length, self.size, 1, 1, self.before, self.size - 1 - self.before)
        geometry = Geometry(math.prod(batch), channels, channels, planar, Axis(), Axis(), window, self.mode)
        return LineFilter(geometry, self.reduction, np.dtype(self.work), self.fill, x, y, result)


class Footprint(NamedTuple):
    """Reduces some cells of a window, in their order, at any rank of at least 2."""

    axes: tuple[Axis, ...]
    mode: int
    fill: float
    reduction: int
    work: np.dtype
    cells: bytes  # int64, flat within the window
    partner_sign: int  # for a sum: unless it is 0, the cell that lies opposite shares each weight, with this sign
    x: View
    weights: View | None
    y: View
    result: Result


class FootprintArguments(NamedTuple):
    window: tuple[int, ...]
    pads: tuple[tuple[int, int], ...]
    mode: int
    fill: float
    reduction: int
    cells: bytes
    partner_sign: int
    work: str
    result_dtype: str

    def describe(self, x: View, weights: View | None, out: View | None) -> Footprint:
        axes = tuple(
            Axis(size, size + before + after - taps + 1, taps, 1, 1, before, after)
            for size, taps, (before, after) in zip(x.shape, self.window, self.pads, strict=True)
        )
        result, added = Result(tuple(axis.out for axis in axes), np.dtype(self.result_dtype)), max(0, 2 - x.ndim)
        x, y = (view.reshaped((1,) * added + view.shape) for view in (x, output_view(result, out)))
        axes = (Axis(),) * added + axes
        return Footprint(
            axes,
            self.mode,
            self.fill,
            self.reduction,
            np.dtype(self.work),
            self.cells,
            self.partner_sign,
            x,
            weights,
            y,
            result,
        )
