"""Validated descriptions of work. They hold no arrays, so decisions can be cached by them."""

from typing import NamedTuple

import numpy as np

from .._codegen.types import Element
from .geometry import Geometry


class Convolution(NamedTuple):
    """A complex one has two real channels for each of the caller's."""

    geometry: Geometry
    rank: int
    groups: int
    dtype: np.dtype
    work: np.dtype
    bounds: tuple[float, float]  # of the activation
    prepacked: bool  # whether the weights are packed once for many calls
    fill: float = 0

    @property
    def element(self) -> Element:
        return Element(self.work, self.work)

    @property
    def group_in(self) -> int:
        return self.geometry.channels // self.groups

    @property
    def group_out(self) -> int:
        return self.geometry.out_channels // self.groups

    @property
    def k(self) -> int:
        """Products per output."""
        return self.group_in * self.geometry.taps

    @property
    def weight_count(self) -> int:
        return self.geometry.out_channels * self.k

    @property
    def finish(self) -> dict[str, float]:
        return {"low": self.bounds[0], "high": self.bounds[1], "fill": self.fill}


class Reduction(NamedTuple):
    """What a pool makes of a window's cells."""

    kind: str  # "max", "min", "avg", "lp" or "rms"
    power: float = 0
    count_padding: bool = True
    divisor: int = 0
    zero_point: int = 0
    omit_nan: bool = False
    indices: bool = False

    @property
    def is_extreme(self) -> bool:
        return self.kind in ("max", "min")


class Pooling(NamedTuple):
    geometry: Geometry
    reduction: Reduction
    work: np.dtype
    adaptive: bool  # the windows are uneven, and the axes give only their count
    has_empty_window: bool
