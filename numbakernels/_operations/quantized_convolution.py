"""Describes a quantised layer as an integer convolution whose sums are then requantised."""

from typing import NamedTuple

import numpy as np

from .._runtime.view import View
from .activation import Activation
from .convolution import Convolution, ConvolutionArguments
from .dtypes import FLOAT32, INT32, INT64, value_range
from .quantization import Addition, Affine, Requantization, check_stored_as


class QuantizedArguments(NamedTuple):
    """The weight comes with its zero point subtracted, and the bias with the input's zero point folded in."""

    forward: ConvolutionArguments
    input: Affine
    output: Affine | None
    addition: Addition | None = None

    def describe(
        self, x: View, weight: View, bias: View, residual: View | None, scaling: View, out: View | None
    ) -> Convolution:
        check_stored_as(x, self.input)
        stored = self.addition.output if self.addition else self.output
        sums = self.forward._replace(
            activation=Activation(),
            fill=self.input.zero_point,
            sum_dtype=INT32.str,
            result_dtype=(stored.dtype if stored else FLOAT32).str,
        )
        epilogue = Requantization(scaling, self.forward.activation.for_result(FLOAT32), self.output, self.addition)
        return sums.describe(x, weight, bias, residual, out)._replace(requantization=epilogue)


def centred(weight: np.ndarray, zero_points: np.ndarray) -> np.ndarray:
    """Subtract the zero points, which broadcast. The result is int8 if it fits, since those multiply twice as fast."""
    if weight.dtype == np.int8 and not zero_points.any():
        return weight
    moved = weight.astype(np.int16) - zero_points.astype(np.int16)
    low, high = value_range(np.dtype(np.int8))
    return moved.astype(np.int8) if low <= moved.min() and moved.max() <= high else moved


def bias_and_scaling(weight: np.ndarray, bias: np.ndarray, units: np.ndarray, source: Affine) -> tuple[np.ndarray, ...]:
    """Return the int32 bias and the rows of `Requantization.scaling`. `units` is the scale of each channel's sums.

    The input's zero point is folded into the bias, so kernels multiply the integers as stored. A partial sum may wrap
    round, as long as the final one fits. Quantisers give a channel of near-zero weights a tiny scale, and so a bias
    that could overflow int32. Such a bias is added after scaling, in floats.
    """
    filters, (low, high) = weight.reshape(len(weight), -1), value_range(source.dtype)
    reach = np.abs(filters, dtype=np.int16).sum(1, INT64) * max(source.zero_point - low, high - source.zero_point)
    if reach.max() >= 2**31:
        raise ValueError(f"the sums must fit int32, but those of channel {reach.argmax()} may reach {reach.max():.3g}.")
    late = np.where(reach + np.abs(bias := bias.astype(INT64)) < 2**31, 0, bias)
    folded = bias - late - source.zero_point * filters.sum(1, INT64)
    return folded.astype(INT32), np.array([units, late * units], FLOAT32)
