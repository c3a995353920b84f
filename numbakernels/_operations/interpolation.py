"""Interpolation's arguments, checked and turned into an Operation."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._runtime.program import Result
from .._runtime.view import View
from . import arguments
from .dtypes import FLOAT64, check_precisions, native
from .geometry import Axis, Geometry
from .image import Image, output_view

_RANKS = {"linear": 1, "bilinear": 2, "bicubic": 2, "trilinear": 3}
KEYS_PARAMETER = -0.75  # of Keys' cubic convolution, as PyTorch and OpenCV have it
Tables = tuple[np.ndarray, np.ndarray]  # of cells and of weights, with a row for each tap and a column for each output


class Interpolant(NamedTuple):
    """How the cells around a position are weighted. Those beyond an edge repeat it, unless they are excluded."""

    reach: int = 0  # in cells to each side: 0 for whole positions, 1 if it is linear and 2 if it is cubic
    antialias: bool = False
    excludes_outside: bool = False
    a: float = KEYS_PARAMETER

    def _weights(self, d: np.ndarray) -> np.ndarray:
        if self.reach == 1:
            return np.maximum(1 - d, 0)
        a = self.a
        return np.where(d < 1, ((a + 2) * d - (a + 3)) * d * d + 1, a * (d - 1) * np.minimum(d - 2, 0) ** 2)

    def taps(self, positions: np.ndarray, size: int, step: float) -> Tables:
        """`step` is the distance between outputs. The outer taps that no output weighs are left out."""
        if not self.reach:
            return positions.clip(0, size - 1).astype(np.int64)[None], np.ones((1, len(positions)))
        if self.reach == 1 and not self.antialias:  # an output beyond the last centre is then that very cell
            positions = positions.clip(0, size - 1)
        stretch = max(step, 1) if self.antialias else 1
        reach = math.ceil(self.reach * stretch)
        cells = np.add.outer(np.arange(1 - reach, reach + 1), np.floor(positions))
        weights, inside = self._weights(np.abs(cells - positions) / stretch), cells.clip(0, size - 1)
        if self.excludes_outside:
            weights *= cells == inside
        weights /= weights.sum(0)
        used = np.flatnonzero(weights.any(1))
        return inside[used[0] : used[-1] + 1].astype(np.int64), weights[used[0] : used[-1] + 1]


class Sampling(Protocol):
    """Says what the outputs along one axis read of the input. It is part of a cache key, so it must be hashable."""

    def count(self, size: int) -> int: ...

    def taps(self, size: int) -> Tables:
        """The cells ascend along both axes, and by one at most from tap to tap. A lone tap has the weight 1."""


class TorchSampling(NamedTuple):
    """PyTorch's rule for the positions. Exactly one of `size` and `factor` is given."""

    size: int | None
    factor: float | None
    interpolant: Interpolant
    align_corners: bool

    def count(self, size: int) -> int:  # type: ignore[override]
        return self.size or math.floor(size * min(self.factor or 1, 2**62))

    def taps(self, size: int) -> Tables:
        outputs, kind = np.arange(count := self.count(size), dtype=float), self.interpolant
        step = 1 / self.factor if self.factor else size / count
        if self.align_corners:
            step = (size - 1) / (count - 1) if count > 1 else 0
        if count == size and (kind.reach < 2 or kind.antialias):
            positions, step = outputs, 1
        elif not kind.reach:  # PyTorch rounds the step and the product to float32, which decides ties
            positions = np.floor(outputs.astype(np.float32) * np.float32(step)).astype(float)
        elif self.align_corners and not kind.antialias:  # PyTorch's antialiasing aligns the step alone
            positions = outputs * (size - 1) / max(count - 1, 1)
        else:
            positions = (outputs + 0.5) * step - 0.5
        return kind.taps(positions, size, step)


class ListedSampling(NamedTuple):
    """Tables that are given as their bytes."""

    outputs: int
    cells: bytes
    weights: bytes

    def count(self, size: int) -> int:  # type: ignore[override]
        return self.outputs

    def taps(self, size: int) -> Tables:
        shape = -1, self.outputs
        return np.frombuffer(self.cells, np.int64).reshape(shape), np.frombuffer(self.weights).reshape(shape)


class AdjointSampling(NamedTuple):
    """The transpose of a sampling of `size` cells, which gives the gradient. It has two taps at least."""

    forward: Sampling
    size: int

    def count(self, size: int) -> int:  # type: ignore[override]
        return self.size

    def taps(self, size: int) -> Tables:
        cells, weights = self.forward.taps(self.size)
        inputs, outputs = np.arange(self.size), np.arange(size)
        firsts, stops = np.searchsorted(cells[-1], inputs), np.searchsorted(cells[0], inputs, "right")
        transposed = np.zeros((max((stops - firsts).max(), 2), self.size))
        np.add.at(transposed, (outputs - firsts[cells], cells), weights)
        return np.add.outer(np.arange(len(transposed)), firsts).clip(max=size - 1), transposed


class Interpolation(NamedTuple):
    """`x` and `y` are (*batch, C, D, H, W). Unless it `blends`, each output is a copy of one cell."""

    geometry: Geometry
    samplings: tuple[Sampling, ...]  # of the last axes
    blends: bool
    x: View
    y: View
    result: Result


def _factor(value: Any) -> float:
    if not 0 < (factor := arguments.real("scale_factor", value)) < math.inf:
        raise ValueError(f"scale_factor must be positive and finite, got {value}.")
    return factor


def _rank(ndim: int, mode: str, sizes: Any, layout: Any) -> int:
    """The default layout stands for channels first at any rank, as in PyTorch."""
    rank = arguments.layout(layout)[0]
    if layout != "NCHW":
        return rank
    if mode in _RANKS:
        return _RANKS[mode]
    return len(sizes) if arguments.is_sequence(sizes) and 1 < len(sizes) <= 3 else {3: 1, 5: 3}.get(ndim, rank)


class InterpolationArguments(NamedTuple):
    samplings: tuple[Sampling, ...]
    channels_first: bool
    blends: bool

    @classmethod
    def checked(
        cls, ndim: int, size: Any, scale_factor: Any, mode: Any, align_corners: Any, antialias: Any, layout: Any
    ) -> "InterpolationArguments":
        mode, antialias = arguments.one_of("mode", mode, ("nearest", *_RANKS)), arguments.flag("antialias", antialias)
        if (size is None) == (scale_factor is None):
            raise ValueError("one of size and scale_factor must be given, and not both.")
        if mode == "nearest" and (antialias or align_corners is not None):
            name = "antialias" if antialias else "align_corners"
            raise ValueError(f'{name} is for the linear modes and "bicubic", got mode="nearest".')
        rank = _rank(ndim, mode, scale_factor if size is None else size, layout)
        if _RANKS.get(mode, rank) != rank:
            raise ValueError(f'mode="{mode}" is for {_RANKS[mode]} spatial axes, got layout="{layout}".')
        aligns = align_corners is not None and arguments.flag("align_corners", align_corners)
        reach = {"nearest": 0, "bicubic": 2}.get(mode, 1)
        kind = Interpolant(reach, True, excludes_outside=True, a=-0.5) if antialias else Interpolant(reach)
        if size is None:
            factors = map(_factor, arguments.entries("scale_factor", scale_factor, rank))
            samplings = [TorchSampling(None, factor, kind, aligns) for factor in factors]
        else:
            samplings = [TorchSampling(count, None, kind, aligns) for count in arguments.per_axis("size", size, rank)]
        return cls(tuple(samplings), arguments.layout(layout)[1], reach > 0)

    @property
    def rank(self) -> int:
        return len(self.samplings)

    def describe(self, x: View, out: View | None) -> Interpolation:
        check_precisions(x=x)
        if x.dtype.kind == "c":
            raise TypeError(f"x must hold real numbers, got {x.dtype}. Use its parts.")
        image = Image.of(x, self.rank, self.channels_first, may_be_bare=self.channels_first)
        counts = tuple(sampling.count(size) for sampling, size in zip(self.samplings, image.spatial, strict=True))
        if any(count < 1 for count in counts):
            raise ValueError(f"scale_factor leaves no cell of the spatial axes {image.spatial}, got sizes {counts}.")
        dtype = FLOAT64 if self.blends and x.dtype.kind != "f" else native(x.dtype)
        result, axes = image.result(image.channels, counts, dtype), tuple(map(Axis, image.spatial, counts))
        geometry = Geometry.of(math.prod(image.batch), image.channels, image.channels, image.planar, axes)
        y = image.arranged(output_view(result, out))
        return Interpolation(geometry, self.samplings, self.blends, image.arranged(x), y, result)
