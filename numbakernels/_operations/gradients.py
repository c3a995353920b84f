"""The gradients of a convolution: their arguments, checked and turned into Operations."""

from typing import Any, NamedTuple

import numpy as np

from .._runtime.program import Result
from .._runtime.view import View
from . import arguments
from .convolution import Convolution, ConvolutionArguments
from .dtypes import FLOAT64, check_precisions, native
from .geometry import extent, place_windows
from .image import MAX_RESULT_BYTES, Image, output_view
from .transposed import TransposedArguments, TransposedConvolution


def checked_shape(name: str, value: Any) -> tuple[int, ...]:
    if not arguments.is_sequence(value) or any(map(arguments.is_sequence, value)):
        raise TypeError(f"{name} must be a whole shape, as an array's .shape gives it, got {arguments.show(value)}.")
    return tuple(arguments.integer(name, size, 0, MAX_RESULT_BYTES) for size in value)


def gradient_type(**operands: View) -> np.dtype:
    check_precisions(**operands)
    for name, view in operands.items():
        if view.dtype.kind == "c":
            raise TypeError(f"{name} must be real, got dtype {view.dtype}. Take the gradients of its parts.")
    dtype = np.result_type(*(view.dtype for view in operands.values()))
    return native(dtype) if dtype.kind == "f" else FLOAT64


def check_grad_output(grad_output: View, shape: tuple[int, ...]) -> None:
    if grad_output.shape != shape:
        raise ValueError(f"grad_output must have the shape of the forward result, {shape}, got {grad_output.shape}.")


def _checked_layer(
    rank: int, stride: Any, padding: Any, dilation: Any, groups: Any, layout: Any, algorithm: Any
) -> ConvolutionArguments:
    return ConvolutionArguments.checked(rank, stride, padding, dilation, groups, layout, algorithm=algorithm)


def _input_image(layer: ConvolutionArguments, name: str, shape: tuple[int, ...], weight: View) -> Image:
    is_spatial = weight.ndim == layer.rank
    image = Image.of_shape(shape, layer.rank, layer.channels_first, may_be_bare=is_spatial, name=name)
    if not is_spatial:
        why = f"a weight of shape {weight.shape} with groups={layer.groups}"
        image.check_channels(shape, weight.shape[1] * layer.groups, why, name)
    return image


class InputGradientArguments(NamedTuple):
    layer: ConvolutionArguments
    input_size: tuple[int, ...]
    has_finite_weights: bool

    @classmethod
    def checked(cls, input_size: Any, has_finite_weights: bool, *layer: Any) -> "InputGradientArguments":
        return cls(_checked_layer(*layer), checked_shape("input_size", input_size), has_finite_weights)

    def describe(self, weight: View, grad_output: View, out: View | None) -> TransposedConvolution:
        """The gradient is a transposed convolution, cropped or extended with zeros to the input's size."""
        layer, dtype = self.layer, gradient_type(weight=weight, grad_output=grad_output)
        image = _input_image(layer, "input_size", self.input_size, layer.checked_weight(weight))
        axes = place_windows(image.spatial, weight.shape[-layer.rank :], layer.stride, layer.dilation, layer.padding)
        channels = image.channels if weight.ndim == layer.rank else weight.shape[0]
        check_grad_output(grad_output, image.result(channels, tuple(axis.out for axis in axes), dtype).shape)
        # In a network the gradient's sizes have classes of their own. Only if the crop comes from those very sizes
        # does the result have the input's size for the representative too.
        sizes = Image.of_shape(grad_output.shape, layer.rank, layer.channels_first, may_be_bare=True).spatial
        crop = tuple(
            (axis.before, extent(axis, size) - axis.before - axis.size) for axis, size in zip(axes, sizes, strict=True)
        )
        forward = layer._replace(padding=crop, sum_dtype=dtype.str)
        transposed = TransposedArguments(forward, (0,) * layer.rank, self.has_finite_weights)
        return transposed.describe(grad_output, weight, None, None, out)


class WeightGradient(NamedTuple):
    layer: Convolution  # its `y` is the gradient of its result, and its `weight` gives a shape only
    y: View
    result: Result

    @property
    def algorithm(self) -> str:
        return self.layer.algorithm


class WeightGradientArguments(NamedTuple):
    layer: ConvolutionArguments
    weight_size: tuple[int, ...]

    @classmethod
    def checked(cls, weight_size: Any, *layer: Any) -> "WeightGradientArguments":
        return cls(_checked_layer(*layer), checked_shape("weight_size", weight_size))

    def describe(self, x: View, grad_output: View, out: View | None) -> WeightGradient:
        result = Result(self.weight_size, gradient_type(input=x, grad_output=grad_output))
        rank = self.layer.rank
        if len(self.weight_size) not in (rank, rank + 2) or 0 in self.weight_size:
            raise ValueError(f"weight_size needs {rank + 2} sizes, or {rank} spatial ones, none 0, got {result.shape}.")
        weight = self.layer.checked_weight(result.fresh())
        image = _input_image(self.layer, "input", x.shape, weight)
        layer = self.layer._replace(sum_dtype=result.dtype.str).describe(x, weight, None, None, None)
        check_grad_output(grad_output, layer.result.shape)
        planes_apart = layer.x.ndim > len(image.batch) + 4
        layer = layer._replace(y=image.arranged(grad_output, planes_apart))
        return WeightGradient(layer, output_view(result, out), result)
