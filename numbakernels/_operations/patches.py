"""The arguments of im2col and col2im, checked and turned into Operations."""

import math
from typing import Any, NamedTuple

import numpy as np

from .._runtime.program import Result
from .._runtime.view import View
from . import arguments
from .activation import Activation
from .dtypes import INT64, check_precisions, native
from .geometry import Axis, Geometry
from .image import MAX_RESULT_BYTES, Image, output_view
from .pooling import Sliding


class Unfolding(NamedTuple):
    """im2col, from an image (*batch, C, D, H, W) to patches (*batch, tap, C, D, H, W), with an image for each tap."""

    geometry: Geometry
    fill: bytes  # the padding's value
    x: View
    y: View
    ones: View | None  # the bias column
    result: Result


class Folding(NamedTuple):
    """col2im, which adds patches `x` into an image `y`. The axes are as in Unfolding."""

    geometry: Geometry
    x: View
    y: View
    result: Result
    bias: View | None = None  # a transposed convolution has an epilogue
    residual: View | None = None
    activation: Activation | None = None


def _sliding(kernel_size: Any, dilation: Any, padding: Any, stride: Any, layout: Any) -> tuple[Sliding, bool]:
    rank, channels_first = arguments.layout(layout)
    steps = arguments.per_axis("stride", stride, rank)
    return Sliding.checked(rank, kernel_size, steps, padding, dilation), channels_first


def _geometry(image: Image, axes: tuple[Axis, ...]) -> Geometry:
    """The layout decides the order within a patch, even for one channel."""
    geometry = Geometry.of(math.prod(image.batch), image.channels, image.channels, image.channels_first, axes)
    return geometry._replace(planar=image.channels_first)


def _patch_per_column(matrix: View, channels_first: bool) -> View:
    return matrix if channels_first else matrix.transposed((*range(matrix.ndim - 2), -1, -2))


def by_taps(columns: View, geometry: Geometry) -> View:
    batch, lead, outs = columns.shape[:-2], range(columns.ndim - 2), [axis.out for axis in geometry.axes]
    if not geometry.planar:
        return columns.reshaped((*batch, geometry.taps, geometry.channels, *outs))
    return columns.reshaped((*batch, geometry.channels, geometry.taps, *outs)).transposed((*lead, -4, -5, -3, -2, -1))


def _checked_pad_value(value: Any) -> tuple[np.dtype, bytes]:
    """Return the value's dtype and bytes. In a cache key, bytes tell 0.0 from -0.0, and NaN equals itself."""
    try:
        given = np.asarray(value)
    except ValueError:
        given = np.asarray(None)
    if given.dtype.kind not in "fiubc":
        raise TypeError(f"pad_value must be a number, got {arguments.show(value)}.")
    if given.ndim:
        raise ValueError(f"pad_value must be a scalar, got shape {given.shape}.")
    return given.dtype, given.tobytes()


def _fill(pad_value: tuple[np.dtype, bytes], dtype: np.dtype) -> bytes:
    given = np.ndarray((), *pad_value)
    with np.errstate(all="ignore"):
        cast = (given if dtype.kind == "c" else given.real).astype(dtype)
    if (dtype.kind != "c" and given.imag) or (dtype.kind in "biu" and cast.item() != given.item()):
        raise ValueError(f"pad_value must be a value of dtype {dtype}, got {arguments.show(given.item())}.")
    return cast.tobytes()


class UnfoldArguments(NamedTuple):
    windows: Sliding
    channels_first: bool
    pad_value: tuple[np.dtype, bytes]
    bias_column: bool

    @classmethod
    def checked(cls, pad_value: Any, bias_column: Any, *windows: Any) -> "UnfoldArguments":
        return cls(*_sliding(*windows), _checked_pad_value(pad_value), arguments.flag("bias_column", bias_column))

    def describe(self, x: View, out: View | None) -> Unfolding:
        rank = len(self.windows.kernel)
        image = Image.of_shape(x.shape, rank, self.channels_first, may_be_bare=False)
        geometry = _geometry(image, self.windows.place(image.spatial)[0])
        length, count = image.channels * geometry.taps, math.prod(axis.out for axis in geometry.axes)
        sides = length + self.bias_column, count
        result = Result((*image.batch, *(sides if self.channels_first else sides[::-1])), native(x.dtype))
        columns = _patch_per_column(output_view(result, out), self.channels_first)
        patches, ones = (columns.sliced(part, slice(None)) for part in (slice(length), slice(length, None)))
        fill, y = _fill(self.pad_value, result.dtype), by_taps(patches, geometry)
        return Unfolding(geometry, fill, image.arranged(x), y, ones if self.bias_column else None, result)


class FoldArguments(NamedTuple):
    windows: Sliding
    channels_first: bool
    sizes: tuple[int, ...]

    @classmethod
    def checked(cls, output_size: Any, *windows: Any) -> "FoldArguments":
        sliding, channels_first = _sliding(*windows)
        sizes = arguments.per_axis("output_size", output_size, len(sliding.kernel), high=MAX_RESULT_BYTES)
        return cls(sliding, channels_first, sizes)

    def describe(self, columns: View, out: View | None) -> Folding:
        check_precisions(columns=columns)
        shape, axes, taps = columns.shape, self.windows.place(self.sizes)[0], math.prod(self.windows.kernel)
        if len(shape) < 2:
            raise ValueError(f"columns needs at least 2 axes, got shape {shape}.")
        columns = _patch_per_column(columns, self.channels_first)
        (length, count), expected = columns.shape[-2:], math.prod(axis.out for axis in axes)
        if not length or length % taps:
            raise ValueError(
                f"columns must hold patches of a multiple of {taps} values, got {length} in shape {shape}."
            )
        if count != expected:
            raise ValueError(
                f"columns must hold the {expected} patches of output_size {self.sizes}, got {count} in shape {shape}."
            )
        image = Image(shape[:-2], length // taps, self.sizes, self.channels_first)
        dtype = native(columns.dtype) if columns.dtype.kind in "fc" else INT64
        result = image.result(image.channels, self.sizes, dtype)
        geometry, y = _geometry(image, axes), image.arranged(output_view(result, out))
        return Folding(geometry, by_taps(columns, geometry), y, result)
