"""Vector exp, log, powers, tanh and the error functions for float32 and float64, to a few units in the last place."""

import functools
import math
from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from .code import Code, Value

# ln 2 in two parts. The first is so short that its product with any exponent is exact.
_LN2_HEAD, _LN2_TAIL = 355 / 512, -2.1219444005469058e-4
_EXP_DEGREES, _ERFC_DEGREES = {4: 7, 8: 13}, {4: 9, 8: 21}  # by the bytes of a float
_LOG_TERMS, _ERF_TERMS = {4: 5, 8: 11}, {4: 6, 8: 12}
_ERFC_CENTRE = 3.0


def _polynomial(code: Code, coefficients: Sequence[float], x: Value) -> Value:
    """The constant term comes first. Estrin's scheme, since Horner's long chain leaves the core waiting."""
    terms = [code.constant(coefficient) for coefficient in coefficients]
    while len(terms) > 1:
        pairs = [code.fma(terms[i + 1], x, terms[i]) for i in range(0, len(terms) - 1, 2)]
        terms, x = pairs + terms[2 * len(pairs) :], code.multiply(x, x)
    return terms[0]


def _reduce(code: Code, x: Value) -> tuple[Value, Value]:
    """A power of two and a rest of at most ln 2 / 2 in size, with `exp(x) = power * exp(rest)`."""
    work, builder = code.element.work, code.builder
    mantissa_bits, bias = np.finfo(work).nmant, np.finfo(work).maxexp - 1
    # The powers at these bounds have the bits of 0 and of infinity.
    x = code.clamp(x, code.constant(-bias * math.log(2)), code.constant((bias + 1) * math.log(2)))
    # Adding this rounds to a whole number, and leaves that number's biased exponent in the low bits.
    rounder = code.constant(1.5 * 2.0**mantissa_bits + bias)
    shifted = code.fma(x, code.constant(1 / math.log(2)), rounder)
    exponent, integer = code.subtract(shifted, rounder), ir.IntType(8 * work.itemsize)
    bits = builder.shl(builder.bitcast(shifted, code.vector_of(integer)), code.splat(integer(mantissa_bits)))
    rest = code.fma(exponent, code.constant(-_LN2_TAIL), code.fma(exponent, code.constant(-_LN2_HEAD), x))
    return builder.bitcast(bits, code.vector), rest


def _taylor_of_exp(code: Code) -> list[float]:
    return [1 / math.factorial(power) for power in range(_EXP_DEGREES[code.element.work.itemsize] + 1)]


def exp(code: Code, x: Value) -> Value:
    """Within a factor of two of either end of the normal numbers, it may give 0 or infinity."""
    power, rest = _reduce(code, x)
    return code.multiply(power, _polynomial(code, _taylor_of_exp(code), rest))


def log(code: Code, x: Value) -> Value:
    """Of positive normal numbers. With `x = 2**e * m`, it is `e * log(2) + 2 * atanh((m - 1) / (m + 1))`."""
    work, builder = code.element.work, code.builder
    integer, shift = ir.IntType(8 * work.itemsize), np.finfo(work).nmant
    bits, low = (builder.bitcast(value, code.vector_of(integer)) for value in (x, code.constant(math.sqrt(0.5))))
    exponent = builder.ashr(builder.sub(bits, low), code.splat(integer(shift)))
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, code.splat(integer(shift)))), code.vector)
    ratio = code.divide(code.subtract(mantissa, code.constant(1)), code.add(mantissa, code.constant(1)))
    terms = [2 / (2 * i + 1) for i in range(_LOG_TERMS[work.itemsize])]
    series = code.multiply(ratio, _polynomial(code, terms, code.multiply(ratio, ratio)))
    twos = builder.sitofp(builder.trunc(exponent, code.vector_of(ir.IntType(32))), code.vector)
    return code.fma(twos, code.constant(math.log(2)), series)


def magnitude(code: Code, x: Value) -> Value:
    return code.call_lanewise("fabs", x)


def tanh(code: Code, x: Value) -> Value:
    """From `exp(-2 |x|) - 1`, which keeps its digits near 0."""
    power, rest = _reduce(code, code.multiply(magnitude(code, x), code.constant(-2)))
    excess = code.multiply(rest, _polynomial(code, _taylor_of_exp(code)[1:], rest))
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
    return code.multiply(scaled, exp(code, code.builder.fneg(code.multiply(x, x))))


def erf(code: Code, x: Value) -> Value:
    """Near 0, where `1 - erfc` would cancel, from its series."""
    terms = range(_ERF_TERMS[code.element.work.itemsize])
    series = [2 / math.sqrt(math.pi) * (-1) ** n / (math.factorial(n) * (2 * n + 1)) for n in terms]
    near, size = code.multiply(x, _polynomial(code, series, code.multiply(x, x))), magnitude(code, x)
    far = code.call_lanewise("copysign", code.subtract(code.constant(1), erfc_of_positive(code, size)), x)
    return code.builder.select(code.compare(size, "<", code.constant(0.5)), near, far)


def exp_of_any(code: Code, x: Value) -> Value:
    """Right to both ends of the range."""
    root = exp(code, code.multiply(x, code.constant(0.5)))
    return code.multiply(root, root)


def log_of_any(code: Code, x: Value) -> Value:
    select, limits = code.builder.select, np.finfo(code.element.work)
    is_subnormal = code.compare(x, "<", code.constant(limits.tiny))
    shift = select(is_subnormal, code.constant(limits.nmant * math.log(2)), code.constant(0))
    y = code.subtract(log(code, select(is_subnormal, code.multiply(x, code.constant(2.0**limits.nmant)), x)), shift)
    y = select(code.compare(x, "<", code.constant(math.inf)), y, x)
    y = select(code.compare(x, "<", code.constant(0)), code.constant(math.nan), y)
    return select(code.compare(x, "==", code.constant(0)), code.constant(-math.inf), y)


def power(code: Code, base: Value, exponent: Value) -> Value:
    """With C's results for negative, zero and infinite arguments. Its error grows with the result's logarithm."""
    builder, one, size = code.builder, code.constant(1), magnitude(code, base)

    def is_whole(x: Value) -> Value:
        return code.compare(code.call_lanewise("floor", x), "==", x)

    is_one = builder.or_(code.compare(size, "==", one), code.compare(exponent, "==", code.constant(0)))
    y = builder.select(is_one, one, exp_of_any(code, code.multiply(exponent, log_of_any(code, size))))
    y = builder.select(code.compare(exponent, "==", one), size, y)
    signed = builder.select(
        is_whole(code.multiply(exponent, code.constant(0.5))), y, code.call_lanewise("copysign", y, base)
    )
    has_no_root = builder.and_(
        code.compare(base, "<", code.constant(0)), code.compare(size, "<", code.constant(math.inf))
    )
    return builder.select(is_whole(exponent), signed, builder.select(has_no_root, code.constant(math.nan), y))
