"""Unpooling's arguments, checked and turned into an Operation."""

import math
from typing import Any, NamedTuple

from .._runtime.program import Result
from .._runtime.view import View
from . import arguments
from .dtypes import check_precisions, native
from .geometry import Axis, Geometry, extent
from .image import MAX_RESULT_BYTES, Image, output_view
from .pooling import Sliding
from .transposed import cropping


class Unpooling(NamedTuple):
    """Puts each value of `x` where its index points. The arrays are (*batch, C, D, H, W)."""

    geometry: Geometry
    rank: int
    x: View
    indices: View
    y: View
    result: Result


def check_indices(indices: View, name: str, shape: tuple[int, ...]) -> None:
    if indices.dtype.kind not in "iu":
        raise TypeError(f"indices must be integers, got dtype {indices.dtype}.")
    if indices.shape != shape:
        raise ValueError(f"indices must have the shape of {name}, {shape}, got {indices.shape}.")


class UnpoolArguments(NamedTuple):
    windows: Sliding
    channels_first: bool
    output_size: tuple[int, ...] | None

    @classmethod
    def checked(
        cls, rank: int, kernel_size: Any, stride: Any, padding: Any, output_size: Any, layout: Any
    ) -> "UnpoolArguments":
        windows = Sliding.checked(rank, kernel_size, stride, padding, 1)
        if output_size is not None:
            is_whole_shape = arguments.is_sequence(output_size) and len(output_size) > rank
            count, least = (len(output_size), 0) if is_whole_shape else (rank, 1)
            output_size = arguments.per_axis("output_size", output_size, count, least, MAX_RESULT_BYTES)
        return cls(windows, arguments.layout(layout, rank)[1], output_size)

    def describe(self, x: View, indices: View, out: View | None) -> Unpooling:
        check_precisions(x=x)
        rank = len(self.windows.kernel)
        image = Image.of(x, rank, self.channels_first, may_be_bare=self.channels_first)
        check_indices(indices, "x", x.shape)
        if self.output_size is None:
            spatial = _default_size(self.windows, image.spatial)
        else:
            spatial = _given_size(self.output_size, image, x.shape)
        result, axes = image.result(image.channels, spatial, native(x.dtype)), tuple(map(Axis, image.spatial, spatial))
        geometry = Geometry.of(math.prod(image.batch), image.channels, image.channels, image.planar, axes)
        y = image.arranged(output_view(result, out))
        return Unpooling(geometry, rank, image.arranged(x), image.arranged(indices), y, result)


def _default_size(windows: Sliding, sizes: tuple[int, ...]) -> tuple[int, ...]:
    lengths = []
    for index, (size, kernel, stride) in enumerate(zip(sizes, windows.kernel, windows.stride, strict=True)):
        pads = sum(cropping(windows.padding, index, kernel, stride, 0))
        lengths.append(extent(Axis(kernel=kernel, stride=stride), size) - pads)
    if min(lengths) < 1:
        raise ValueError(f"padding={arguments.show(windows.padding)} leaves no output. Use output_size.")
    return tuple(lengths)


def _given_size(output_size: tuple[int, ...], image: Image, shape: tuple[int, ...]) -> tuple[int, ...]:
    """The result's spatial sizes. `output_size` gives either those alone, or the whole shape."""
    rank = len(image.spatial)
    if len(output_size) != len(shape) or image.bare:
        return arguments.per_axis("output_size", output_size, rank, high=MAX_RESULT_BYTES)
    wanted = Image.of_shape(output_size, rank, image.channels_first, may_be_bare=False)
    if (wanted.batch, wanted.channels) != (image.batch, image.channels):
        raise ValueError(f"output_size must keep the batch and channels of x, of shape {shape}, got {output_size}.")
    return wanted.spatial
