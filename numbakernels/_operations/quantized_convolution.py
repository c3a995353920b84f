"""A quantised layer is an integer convolution with an epilogue of its own."""

from typing import NamedTuple

import numpy as np

from .._runtime.view import View
from .activation import Activation
from .convolution import Convolution, ConvolutionArguments
from .dtypes import FLOAT32, INT32, INT64, value_range
from .quantization import Addition, Affine, Requantization, check_stored_as


class QuantizedArguments(NamedTuple):
    """The weight has its zero point taken away, and the bias allows for that of the input."""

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
    """In 8 bits if they fit, since the CPU multiplies twice as many of those."""
    if weight.dtype == np.int8 and not zero_points.any():
        return weight
    moved = weight.astype(np.int16) - zero_points.astype(np.int16).reshape(-1, *[1] * (weight.ndim - 1))
    low, high = value_range(np.dtype(np.int8))
    return moved.astype(np.int8) if low <= moved.min() and moved.max() <= high else moved


def bias_and_scaling(weight: np.ndarray, bias: np.ndarray, units: np.ndarray, source: Affine) -> tuple[np.ndarray, ...]:
    """With this bias, kernels multiply the integers as they are stored. Sums may wrap round if the last fits.

    Quantisers give a dead channel a tiny unit, and so a bias that leaves the sums no room. That one is added in floats.
    """
    filters, (low, high) = weight.reshape(len(weight), -1), value_range(source.dtype)
    reach = np.abs(filters, dtype=np.int16).sum(1, INT64) * max(source.zero_point - low, high - source.zero_point)
    if reach.max() >= 2**31:
        raise ValueError(f"the sums must fit int32, but those of channel {reach.argmax()} may reach {reach.max():.3g}.")
    late = np.where(reach + np.abs(bias := bias.astype(INT64)) < 2**31, 0, bias)
    folded = bias - late - source.zero_point * filters.sum(1, INT64)
    return folded.astype(INT32), np.array([units, late * units], FLOAT32)
