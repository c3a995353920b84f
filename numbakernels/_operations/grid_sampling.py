"""Grid sampling's arguments, checked and turned into an Operation."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime.program import Result
from .._runtime.view import View
from . import arguments
from .dtypes import FLOAT64, check_precisions, native
from .geometry import Axis, Geometry
from .image import Image, output_view

NEAREST, LINEAR, CUBIC = 1, 2, 4  # the taps along an axis
MODES = {"nearest": NEAREST, "bilinear": LINEAR, "bicubic": CUBIC}
PADDING_MODES = "zeros", "border", "reflection"
ZEROS, BORDER, REFLECTION = range(3)


class GridSampling(NamedTuple):
    """`x` and `y` are (*batch, C, *spatial), and `grid` is (*batch, *outputs, samples, rank).

    The geometry has the pixels as one row.
    """

    geometry: Geometry
    settings: "GridArguments"
    x: View
    grid: View
    y: View
    result: Result


class GridArguments(NamedTuple):
    """The defaults are for a grid that counts in cells."""

    taps: tuple[int, ...]  # of each spatial axis
    channels_first: bool = True
    pool: str | None = None  # "avg" or "max", over a further axis of the grid. The maximum is of the weighted cells.
    padding: int = ZEROS
    is_normalised: bool = False  # whether the image reaches from -1 to 1
    align_corners: bool = True
    # PyTorch reflects a position before it rounds it, and ONNX Runtime afterwards. That decides the ties of "nearest".
    reflects_places: bool = False

    @classmethod
    def checked(cls, shape: tuple[int, ...], mode: Any, padding_mode: Any, aligns: Any, layout: Any) -> "GridArguments":
        """`shape` ends the grid's. The default layout stands for channels first at any rank, as in PyTorch."""
        taps, (rank, channels_first) = MODES[arguments.one_of("mode", mode, MODES)], arguments.layout(layout)
        if layout == "NCHW" and shape in ((1,), (3,)):
            rank = int(shape[0])
        padding = PADDING_MODES.index(arguments.one_of("padding_mode", padding_mode, PADDING_MODES))
        aligns = aligns is not None and arguments.flag("align_corners", aligns)
        return cls((taps,) * rank, channels_first, None, padding, True, aligns, taps == NEAREST)

    @property
    def rank(self) -> int:
        return len(self.taps)

    def describe(self, x: View, grid: View, out: View | None) -> GridSampling:
        check_precisions(x=x, grid=grid)
        if "c" in (x.dtype.kind, grid.dtype.kind):
            raise TypeError(f"x and grid must hold real numbers, got {x.dtype} and {grid.dtype}.")
        image, rank = Image.of(x, self.rank, self.channels_first, may_be_bare=self.channels_first), self.rank
        first = len(image.batch)
        has_axes = grid.ndim == first + rank + bool(self.pool) + 1
        if not has_axes or grid.shape[:first] != image.batch or grid.shape[-1] != rank:
            wanted = ", ".join(map(str, (*image.batch, *["any"] * rank, rank)))
            raise ValueError(f"grid must have the shape ({wanted}) for x of shape {x.shape}, got {grid.shape}.")
        outputs, dtype = grid.shape[first : first + rank], native(np.result_type(x.dtype, grid.dtype))
        result = image.result(image.channels, outputs, dtype if dtype.kind == "f" else FLOAT64)
        pixels = Axis(math.prod(image.spatial), math.prod(outputs))
        geometry = Geometry.of(math.prod(image.batch), image.channels, image.channels, image.planar, (pixels,))
        samples = grid if self.pool else grid.reshaped((*grid.shape[:-1], 1, rank))
        y = image.arranged(output_view(result, out))
        return GridSampling(geometry, self, image.arranged(x), samples, y, result)
