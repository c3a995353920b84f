"""A transposed convolution's arguments, checked and turned into an Operation.

The outputs whose indices leave the same remainder by the stride are called a phase. Each phase is a plain convolution
of the input with some of the kernel's taps.
"""

import math
from typing import Any, NamedTuple

from .._runtime.program import Result
from .._runtime.view import View
from . import arguments
from .convolution import Convolution, ConvolutionArguments, check_bias
from .dtypes import check_precisions
from .geometry import Axis, ceil_div
from .image import Image


class Phase(NamedTuple):
    """One phase along one axis: a plain convolution with these taps."""

    first: int  # the index of its first output; the others follow a stride apart
    taps: range
    axis: Axis


def cropping(padding: arguments.Padding, index: int, span: int, stride: int, extra: int) -> tuple[int, int]:
    """How many cells `padding` removes from the start and the end of one axis. `extra` is the output padding."""
    if not isinstance(padding, str):
        return padding[index]
    if padding in ("valid", "full"):
        return (span - 1, span - 1) if padding == "full" else (0, 0)
    total = span + extra - stride
    if total < 0:  # a kernel shorter than the stride: the result is lengthened instead
        return 0, total
    return (total // 2, total - total // 2) if padding == "same" else (total - total // 2, total // 2)


def phases_of(adjoint: Axis) -> list[Phase]:
    """Input `i` and tap `j` meet at output `i * stride + j * dilation - before`."""
    length, size, kernel, stride, dilation, before, _ = adjoint
    period, phases = stride // math.gcd(stride, dilation), []
    for first in range(min(period, kernel)):
        taps = range(first, kernel, period)
        shift, start = divmod(taps[-1] * dilation - before, stride)
        if start < length:
            gap = period * dilation // stride if len(taps) > 1 else 1
            axis = Axis(size, ceil_div(length - start, stride), len(taps), 1, gap, shift)
            after = axis.out - shift + (len(taps) - 1) * gap - size
            phases.append(Phase(start, taps[::-1], axis._replace(after=after)))
    return phases


def _place(
    given: ConvolutionArguments, sizes: tuple[int, ...], kernel: tuple[int, ...], extras: tuple[int, ...]
) -> tuple[Axis, ...]:
    placed = []
    per_axis = zip(sizes, kernel, given.stride, given.dilation, extras, strict=True)
    for index, (size, taps, stride, dilation, extra) in enumerate(per_axis):
        if extra >= max(stride, dilation):
            raise ValueError(f"output_padding must be below the stride or the dilation, got {extras}.")
        span = dilation * (taps - 1) + 1
        before, after = cropping(given.padding, index, span, stride, extra)
        length = (size - 1) * stride + span + extra - before - after
        if length < 1:
            raise ValueError(f"padding={arguments.show(given.padding)} crops away all of spatial axis {index}.")
        placed.append(Axis(length, size, taps, stride, dilation, before, after))
    return tuple(placed)


class TransposedConvolution(NamedTuple):
    whole: Convolution  # the operands and sizes; its windows mean nothing, and its weight is (groups, O, I, *kernel)
    adjoint: tuple[Axis, ...]  # the windows of the convolution that this is the transpose of
    has_finite_weights: bool

    @property
    def result(self) -> Result:
        return self.whole.result

    @property
    def y(self) -> View:
        return self.whole.y

    @property
    def algorithm(self) -> str:
        return self.whole.algorithm

    @property
    def prepacked(self) -> bool:
        return self.whole.prepacked


class TransposedArguments(NamedTuple):
    forward: ConvolutionArguments
    output_padding: tuple[int, ...]
    has_finite_weights: bool

    @classmethod
    def checked(
        cls,
        rank: int,
        stride: Any,
        padding: Any,
        output_padding: Any,
        groups: Any,
        dilation: Any,
        layout: Any,
        activation: Any,
        algorithm: Any,
        headroom: int,
        has_finite_weights: bool,
    ) -> "TransposedArguments":
        layer = rank, stride, padding, dilation, groups, layout
        forward = ConvolutionArguments.checked(*layer, activation=activation, algorithm=algorithm, headroom=headroom)
        return cls(forward, arguments.per_axis("output_padding", output_padding, rank, 0), has_finite_weights)

    @property
    def algorithm(self) -> str:
        return self.forward.algorithm

    def checked_filter(self, weight: View, bias: View | None) -> View:
        weight = self.forward.checked_weight(weight)
        check_bias(bias, () if weight.ndim == self.forward.rank else (self.forward.groups * weight.shape[1],))
        return weight

    def describe(
        self, x: View, weight: View, bias: View | None, residual: View | None, out: View | None
    ) -> TransposedConvolution:
        check_precisions(x=x, residual=residual)
        forward, rank, groups = self.forward, self.forward.rank, self.forward.groups
        weight = self.checked_filter(weight, bias)
        is_spatial, kernel = weight.ndim == rank, weight.shape[-rank:]
        image = Image.of(x, rank, forward.channels_first, may_be_bare=is_spatial)
        if not is_spatial and image.channels != weight.shape[0]:  # a message would pin traced sizes
            image.check_channels(x.shape, weight.shape[0], f"a weight of shape {weight.shape}")
        filters = None if is_spatial else groups * weight.shape[1]
        adjoint = _place(forward, image.spatial, kernel, self.output_padding)
        axes = tuple(Axis(axis.out, axis.size) for axis in adjoint)
        whole = forward.over(image, axes, filters, x, weight, bias, residual, out)
        inputs, outputs = (1, 1) if is_spatial else (weight.shape[0] // groups, weight.shape[1])
        grouped = whole.weight.reshaped((whole.groups, inputs, outputs, *kernel))
        grouped = grouped.transposed((0, 2, 1, *range(3, 3 + rank)))
        return TransposedConvolution(whole._replace(weight=grouped), adjoint, self.has_finite_weights)
