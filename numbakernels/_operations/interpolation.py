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

_LINEAR_RANKS = {"linear": 1, "bilinear": 2, "trilinear": 3}


class Sampling(Protocol):
    """Says where the outputs along one axis lie in the input. It is part of a cache key, so it must be hashable."""

    def count(self, size: int) -> int: ...

    def positions(self, size: int) -> np.ndarray:
        """Each output's coordinate in input cells, in ascending order. Those beyond an edge are clamped to it."""


class TorchSampling(NamedTuple):
    """PyTorch's rule for the positions. Exactly one of `size` and `factor` is given."""

    size: int | None
    factor: float | None
    linear: bool
    align_corners: bool

    def count(self, size: int) -> int:  # type: ignore[override]
        return self.size or math.floor(size * min(self.factor or 1, 2**62))

    def positions(self, size: int) -> np.ndarray:
        outputs = np.arange(count := self.count(size), dtype=float)
        step = 1 / self.factor if self.factor else size / count
        if count == size:
            return outputs
        if not self.linear:  # PyTorch rounds the step and the product to float32, which decides ties
            return np.floor(outputs.astype(np.float32) * np.float32(step)).astype(float)
        return outputs * (size - 1) / max(count - 1, 1) if self.align_corners else (outputs + 0.5) * step - 0.5


class ListedSampling(NamedTuple):
    """Positions that are given one by one, as the bytes of float64."""

    listed: bytes

    def count(self, size: int) -> int:  # type: ignore[override]
        return len(self.positions(size))

    def positions(self, size: int) -> np.ndarray:
        return np.frombuffer(self.listed)


class Interpolation(NamedTuple):
    """`x` and `y` are (*batch, C, D, H, W). Unless it is `linear`, the positions are whole."""

    geometry: Geometry
    samplings: tuple[Sampling, ...]  # of the last axes
    linear: bool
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
    if mode in _LINEAR_RANKS:
        return _LINEAR_RANKS[mode]
    return len(sizes) if arguments.is_sequence(sizes) and 1 < len(sizes) <= 3 else {3: 1, 5: 3}.get(ndim, rank)


class InterpolationArguments(NamedTuple):
    samplings: tuple[Sampling, ...]
    channels_first: bool
    linear: bool

    @classmethod
    def checked(
        cls, ndim: int, size: Any, scale_factor: Any, mode: Any, align_corners: Any, layout: Any
    ) -> "InterpolationArguments":
        mode = arguments.one_of("mode", mode, ("nearest", *_LINEAR_RANKS))
        if (size is None) == (scale_factor is None):
            raise ValueError("one of size and scale_factor must be given, and not both.")
        if mode == "nearest" and align_corners is not None:
            raise ValueError('align_corners is for the linear modes, got mode="nearest".')
        rank, linear = _rank(ndim, mode, scale_factor if size is None else size, layout), mode != "nearest"
        if _LINEAR_RANKS.get(mode, rank) != rank:
            raise ValueError(f'mode="{mode}" is for {_LINEAR_RANKS[mode]} spatial axes, got layout="{layout}".')
        aligns = align_corners is not None and arguments.flag("align_corners", align_corners)
        if size is None:
            factors = map(_factor, arguments.entries("scale_factor", scale_factor, rank))
            samplings = [TorchSampling(None, factor, linear, aligns) for factor in factors]
        else:
            samplings = [TorchSampling(count, None, linear, aligns) for count in arguments.per_axis("size", size, rank)]
        return cls(tuple(samplings), arguments.layout(layout)[1], linear)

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
        dtype = FLOAT64 if self.linear and x.dtype.kind != "f" else native(x.dtype)
        result, axes = image.result(image.channels, counts, dtype), tuple(map(Axis, image.spatial, counts))
        geometry = Geometry.of(math.prod(image.batch), image.channels, image.channels, image.planar, axes)
        y = image.arranged(output_view(result, out))
        return Interpolation(geometry, self.samplings, self.linear, image.arranged(x), y, result)
