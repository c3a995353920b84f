"""Quantisation to 8-bit integers as ONNX defines it, and the arguments of the operations that use it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from .._runtime.program import Result
from .._runtime.view import View
from . import arguments
from .activation import Activation
from .chain import Chain, Link, Source, in_turn
from .dtypes import FLOAT32, check_precisions, value_range
from .elementwise import Elementwise, result_like
from .image import output_view

BYTE_TYPES = np.dtype(np.uint8), np.dtype(np.int8)


def checked_scales(name: str, value: Any) -> np.ndarray:
    """Check that the scales are positive and finite, and return them as float32."""
    if (given := np.asarray(value)).dtype.kind not in "fiu":
        raise TypeError(f"{name} must hold real numbers, got {arguments.show(value)}.")
    with np.errstate(over="ignore"):
        scales = given.astype(FLOAT32)
    if not (np.isfinite(scales) & (scales > 0)).all():
        raise ValueError(f"{name} must be positive and finite in float32, got {arguments.show(value)}.")
    return scales


@dataclass(frozen=True, init=False)
class Affine:
    """How real numbers are stored in 8 bits: the integer `n` stands for `(n - zero_point) * scale`.

    Parameters
    ----------
    scale : float
        A positive number. It is rounded to float32.
    zero_point : int
        The integer that stands for 0.
    dtype : {numpy.uint8, numpy.int8}
        The dtype of the integers.

    Examples
    --------
    >>> nk.quantized.Affine(0.5, 128)
    Affine(scale=0.5, zero_point=128, dtype=dtype('uint8'))
    """

    scale: float
    zero_point: int
    dtype: np.dtype

    def __init__(self, scale: float, zero_point: int = 0, dtype: DTypeLike = np.uint8) -> None:
        if np.dtype(dtype) not in BYTE_TYPES:
            raise TypeError(f"Affine: dtype must be uint8 or int8, got {np.dtype(dtype)}.")
        if np.ndim(scale):
            raise ValueError(f"Affine: scale must be one number, got shape {np.shape(scale)}.")
        vars(self).update(
            scale=float(checked_scales("Affine: scale", scale)),
            zero_point=arguments.integer("Affine: zero_point", zero_point, *map(int, value_range(np.dtype(dtype)))),
            dtype=np.dtype(dtype),
        )


Affine.__module__ = "numbakernels.quantized"


def checked_affine(name: str, value: Any) -> Affine:
    if not isinstance(value, Affine):
        raise TypeError(f"{name} must be a quantized.Affine, got {arguments.show(value)}.")
    return value


def check_stored_as(x: View, affine: Affine) -> None:
    if x.dtype != affine.dtype:
        raise TypeError(f"x must have its Affine's dtype {affine.dtype}, got {x.dtype}. Use quantized.quantize.")


def _link(function: str, number: float) -> Chain:
    return (Link(function, right=Source.of_number(number)),)


def _shift(steps: int) -> Chain:
    return _link("zero_point", steps) if steps else ()


def quantizing(affine: Affine) -> Chain:
    moving, lowest = _shift(affine.zero_point), np.iinfo(affine.dtype).min
    return in_turn(_link("quantize", affine.scale), moving, _link("saturate", lowest))


def dequantizing(affine: Affine) -> Chain:
    return in_turn(_shift(-affine.zero_point), _link("dequantize", affine.scale))


def _applied(chain: Chain, x: View, result: Result, out: View | None) -> Elementwise:
    return Elementwise.of(Activation(chain=chain), [x], output_view(result, out), result)


class QuantizeArguments(NamedTuple):
    affine: Affine

    @classmethod
    def checked(cls, affine: Any) -> "QuantizeArguments":
        return cls(checked_affine("q", affine))

    def describe(self, x: View, out: View | None) -> Elementwise:
        check_precisions(x=x)
        if x.dtype.kind == "c":
            raise TypeError(f"x must hold real numbers, got {x.dtype}.")
        return _applied(quantizing(self.affine), x, result_like(x, self.affine.dtype), out)


class DequantizeArguments(NamedTuple):
    affine: Affine

    @classmethod
    def checked(cls, affine: Any) -> "DequantizeArguments":
        return cls(checked_affine("q", affine))

    def describe(self, x: View, out: View | None) -> Elementwise:
        check_stored_as(x, self.affine)
        return _applied(dequantizing(self.affine), x, result_like(x, FLOAT32), out)


class Addition(NamedTuple):
    """In a network, a layer may add a residual to its quantised result, clamp the sum and quantise that."""

    residual: Affine
    low: float
    high: float
    output: Affine


class Requantization(NamedTuple):
    """How a layer's integer sums, with their bias, are scaled and rounded to its result."""

    scaling: View  # two rows of float32: a factor for each channel's sums, and an offset to add after it
    activation: Activation
    output: Affine | None  # or else the result is float32
    addition: Addition | None
