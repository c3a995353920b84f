"""Vector exp, tanh and erfc for float32 and float64, to a few units in the last place. NaN passes through each."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from .code import Code, Value

# ln 2 in two parts. The first is so short that its product with any exponent is exact.
_LN2_HEAD, _LN2_TAIL = 355 / 512, -2.1219444005469058e-4
_EXP_DEGREES, _ERFC_DEGREES = {4: 7, 8: 13}, {4: 9, 8: 21}  # by the bytes of a float
_ERFC_CENTRE = 3.0


def _polynomial(code: Code, coefficients: Sequence[float], x: Value) -> Value:
    """The constant term comes first."""
    result = code.constant(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = code.fma(result, x, code.constant(coefficient))
    return result


def _split_exp(code: Code, x: Value) -> tuple[Value, Value]:
    """A power of two and a small excess, with `exp(x) = power * (1 + excess)` for `x <= 0`."""
    work, builder = code.element.work, code.builder
    mantissa_bits, bias = np.finfo(work).nmant, np.finfo(work).maxexp - 1
    lowest = code.constant(-bias * math.log(2))  # its power has the bits of 0
    x = builder.select(code.compare(x, "<", lowest), lowest, x)
    # Adding this rounds to a whole number, and leaves that number's biased exponent in the low bits.
    rounder = code.constant(1.5 * 2.0**mantissa_bits + bias)
    shifted = code.fma(x, code.constant(1 / math.log(2)), rounder)
    exponent, integer = code.subtract(shifted, rounder), ir.IntType(8 * work.itemsize)
    bits = builder.shl(builder.bitcast(shifted, code.vector_of(integer)), code.splat(integer(mantissa_bits)))
    rest = code.fma(exponent, code.constant(-_LN2_TAIL), code.fma(exponent, code.constant(-_LN2_HEAD), x))
    taylor = [1 / math.factorial(power) for power in range(1, _EXP_DEGREES[work.itemsize] + 1)]
    return builder.bitcast(bits, code.vector), code.multiply(rest, _polynomial(code, taylor, rest))


def exp_of_negative(code: Code, x: Value) -> Value:
    """For `x <= 0`, so it never overflows."""
    power, excess = _split_exp(code, x)
    return code.fma(power, excess, power)


def magnitude(code: Code, x: Value) -> Value:
    return code.call_lanewise("fabs", x)


def tanh(code: Code, x: Value) -> Value:
    """From `exp(-2 |x|) - 1`, which keeps its digits near 0."""
    power, excess = _split_exp(code, code.multiply(magnitude(code, x), code.constant(-2)))
    less_one = code.fma(power, excess, code.subtract(power, code.constant(1)))
    return code.call_lanewise("copysign", code.divide(less_one, code.add(less_one, code.constant(2))), x)


@functools.cache
def _erfc_coefficients(work: np.dtype) -> list[float]:
    """`erfc(x) * exp(x * x) * (x + centre)` is smooth in `(x - centre) / (x + centre)`, and this is its fit."""
    degree, largest = _ERFC_DEGREES[work.itemsize], math.sqrt(-math.log(np.finfo(work).tiny) - 5)
    top = (largest - _ERFC_CENTRE) / (largest + _ERFC_CENTRE)
    nodes = (top - 1) / 2 + (top + 1) / 2 * np.polynomial.chebyshev.chebpts2(16 * degree)
    points = np.abs(_ERFC_CENTRE * (1 + nodes) / (1 - nodes)).astype(np.float32).astype(float)  # with exact squares
    values = np.array([math.erfc(x) * math.exp(x * x) * (x + _ERFC_CENTRE) for x in points])
    mapped, fit = (points - _ERFC_CENTRE) / (points + _ERFC_CENTRE), np.polynomial.Polynomial([0])
    for _ in range(2):  # the second round mends the rounding errors of the first
        fit += np.polynomial.Chebyshev.fit(mapped, values - fit(mapped), degree).convert(kind=np.polynomial.Polynomial)
    return list(map(float, fit.coef))


def erfc_of_positive(code: Code, x: Value) -> Value:
    """`1 - erf(x)` for `x >= 0`. It keeps its digits where erf is all but 1."""
    reciprocal = code.divide(code.constant(1), code.add(x, code.constant(_ERFC_CENTRE)))
    mapped = code.fma(reciprocal, code.constant(-2 * _ERFC_CENTRE), code.constant(1))
    scaled = code.multiply(reciprocal, _polynomial(code, _erfc_coefficients(code.element.work), mapped))
    return code.multiply(scaled, exp_of_negative(code, code.builder.fneg(code.multiply(x, x))))
