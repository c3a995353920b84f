"""Vector exp, log, powers, tanh and the error functions for float32 and float64, to a few units in the last place."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np
from llvmlite import ir

from .code import Code, Value
from .cpu import vector_path

# ln 2 in two parts. The first is so short that its product with any exponent is exact.
_LN2_HEAD, _LN2_TAIL = 355 / 512, -2.1219444005469058e-4
_LN2_ERROR = 2.3190468138462996e-17  # what a float64 lacks of ln 2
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


def _rounder(code: Code) -> Value:
    """Adding this rounds to a whole number, and leaves that number's biased exponent in the low bits."""
    limits = np.finfo(code.element.work)
    return code.constant(1.5 * 2.0**limits.nmant + limits.maxexp - 1)


def _nearest_whole(code: Code, x: Value) -> Value:
    return code.subtract(code.add(x, _rounder(code)), _rounder(code))


def _low_bits_as_exponent(code: Code, x: Value) -> Value:
    integer, builder = ir.IntType(8 * code.element.work.itemsize), code.builder
    shift = code.splat(integer(np.finfo(code.element.work).nmant))
    return builder.bitcast(builder.shl(builder.bitcast(x, code.vector_of(integer)), shift), code.vector)


def _two_to_the(code: Code, whole: Value) -> Value:
    return _low_bits_as_exponent(code, code.add(whole, _rounder(code)))


def _reduce(code: Code, x: Value) -> tuple[Value, Value]:
    """A power of two and a rest of at most ln 2 / 2 in size, with `exp(x) = power * exp(rest)`."""
    bias, rounder = np.finfo(code.element.work).maxexp - 1, _rounder(code)
    # The powers at these bounds have the bits of 0 and of infinity.
    x = code.clamp(x, code.constant(-bias * math.log(2)), code.constant((bias + 1) * math.log(2)))
    shifted = code.fma(x, code.constant(1 / math.log(2)), rounder)
    exponent = code.subtract(shifted, rounder)
    rest = code.fma(exponent, code.constant(-_LN2_TAIL), code.fma(exponent, code.constant(-_LN2_HEAD), x))
    return _low_bits_as_exponent(code, shifted), rest


def _taylor_of_exp(code: Code, spare_terms: int = 0) -> list[float]:
    return [1 / math.factorial(power) for power in range(_EXP_DEGREES[code.element.work.itemsize] + 1 + spare_terms)]


def exp(code: Code, x: Value) -> Value:
    """Within a factor of two of either end of the normal numbers, it may give 0 or infinity."""
    power, rest = _reduce(code, x)
    return code.multiply(power, _polynomial(code, _taylor_of_exp(code), rest))


def _split(code: Code, x: Value) -> tuple[Value, Value]:
    """For a positive normal number, `e` and `m` with `x = 2**e * m`, where `m` lies between the roots of 0.5 and 2."""
    work, builder = code.element.work, code.builder
    integer, shift = ir.IntType(8 * work.itemsize), np.finfo(work).nmant
    bits, low = (builder.bitcast(value, code.vector_of(integer)) for value in (x, code.constant(math.sqrt(0.5))))
    exponent = builder.ashr(builder.sub(bits, low), code.splat(integer(shift)))
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, code.splat(integer(shift)))), code.vector)
    return builder.sitofp(builder.trunc(exponent, code.vector_of(ir.IntType(32))), code.vector), mantissa


def _split_any(code: Code, x: Value) -> tuple[Value, Value]:
    """As `_split`, for the magnitude of any float. For zero, infinity and NaN, `e` is their logarithm."""
    select, limits, size = code.builder.select, np.finfo(code.element.work), magnitude(code, x)
    is_subnormal = code.compare(size, "<", code.constant(limits.tiny))
    twos, mantissa = _split(code, select(is_subnormal, code.multiply(size, code.constant(2.0**limits.nmant)), size))
    twos = code.subtract(twos, select(is_subnormal, code.constant(limits.nmant), code.constant(0)))
    twos = select(code.compare(size, "<", code.constant(math.inf)), twos, size)
    return select(code.compare(size, "==", code.constant(0)), code.constant(-math.inf), twos), mantissa


def _series_of_log(code: Code, spare_terms: int = 0) -> list[float]:
    """`log(m)` is `s` times this polynomial in `s * s`, where `s = (m - 1) / (m + 1)`."""
    return [2 / (2 * i + 1) for i in range(_LOG_TERMS[code.element.work.itemsize] + spare_terms)]


def _log_of_split(code: Code, twos: Value, mantissa: Value) -> Value:
    ratio = code.divide(code.subtract(mantissa, code.constant(1)), code.add(mantissa, code.constant(1)))
    series = code.multiply(ratio, _polynomial(code, _series_of_log(code), code.multiply(ratio, ratio)))
    return code.fma(twos, code.constant(math.log(2)), series)


def log(code: Code, x: Value) -> Value:
    """For positive normal numbers only."""
    return _log_of_split(code, *_split(code, x))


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
    """Unlike `exp`, it is accurate up to both ends of the float's range."""
    root = exp(code, code.multiply(x, code.constant(0.5)))
    return code.multiply(root, root)


def log_of_any(code: Code, x: Value) -> Value:
    y = _log_of_split(code, *_split_any(code, x))
    return code.builder.select(code.compare(x, "<", code.constant(0)), code.constant(math.nan), y)


def _exact_product(code: Code, a: Value, b: Value) -> tuple[Value, Value]:
    """The product, and what rounding took from it. A CPU without FMA takes Dekker's way."""
    product = code.multiply(a, b)
    if vector_path().isa != "generic":
        return product, code.call_lanewise("fma", a, b, code.builder.fneg(product))

    def halves(x: Value) -> tuple[Value, Value]:
        spread = code.multiply(x, code.constant(2.0 ** (np.finfo(code.element.work).nmant // 2 + 1) + 1))
        head = code.subtract(spread, code.subtract(spread, x))
        return head, code.subtract(x, head)

    error = code.builder.fneg(product)
    for left, right in itertools.product(halves(a), halves(b)):
        error = code.fma(left, right, error)
    return product, error


def _exact_sum(code: Code, larger: Value, smaller: Value) -> tuple[Value, Value]:
    """The sum, and what rounding took from it. Either order will do for terms that cancel."""
    total = code.add(larger, smaller)
    return total, code.subtract(smaller, code.subtract(total, larger))


def _long_log(code: Code, mantissa: Value) -> tuple[Value, Value]:
    """The logarithm as the sum of two floats, which together hold about six bits more than one."""
    one = code.constant(1)
    above, (below, below_error) = code.subtract(mantissa, one), _exact_sum(code, one, mantissa)
    ratio = code.divide(above, below)
    product, error = _exact_product(code, ratio, below)
    remainder = code.subtract(code.subtract(above, product), code.fma(ratio, below_error, error))
    square = code.multiply(ratio, ratio)
    # The division's remainder adds itself over `1 + ratio` to the logarithm.
    correction = code.multiply(remainder, code.add(code.subtract(one, ratio), square))
    series = _polynomial(code, _series_of_log(code, spare_terms=1)[1:], square)
    return _exact_sum(code, code.add(ratio, ratio), code.fma(code.multiply(ratio, square), series, correction))


def _power_of_magnitude(code: Code, base: Value, exponent: Value) -> Value:
    """With `|base| = 2**e * m`, it is `2**(exponent * e) * exp(exponent * log(m))`.

    Both products keep their rounding errors, so that a result which a float can hold comes out exactly.
    """
    builder, work, limits = code.builder, code.element.work, np.finfo(code.element.work)
    saturating = 2.0 ** (limits.nmant + 16)  # with this exponent, every base but 1 gives 0 or infinity
    exponent = code.clamp(exponent, code.constant(-saturating), code.constant(saturating))
    base_twos, mantissa = _split_any(code, base)
    logarithm, logarithm_error = _long_log(code, mantissa)
    twos, twos_error = _exact_product(code, exponent, base_twos)
    natural, error = _exact_product(code, exponent, logarithm)
    error = code.fma(twos_error, code.constant(math.log(2)), code.fma(exponent, logarithm_error, error))

    whole = _nearest_whole(code, estimate := code.fma(natural, code.constant(1 / math.log(2)), twos))
    spare_twos, ln2 = code.subtract(twos, whole), float(work.type(math.log(2)))
    spare, spare_error = _exact_product(code, spare_twos, code.constant(ln2))
    error = code.add(error, code.fma(spare_twos, code.constant(math.log(2) - ln2 + _LN2_ERROR), spare_error))
    rest, rest_error = _exact_sum(code, spare, natural)
    error = code.add(error, rest_error)

    head, head_error = _exact_sum(code, code.constant(1), rest)
    tail = code.multiply(code.multiply(rest, rest), _polynomial(code, _taylor_of_exp(code, spare_terms=1)[2:], rest))
    y = code.add(head, code.add(tail, code.fma(error, code.add(head, tail), head_error)))
    half = _nearest_whole(code, code.multiply(whole, code.constant(0.5)))  # 2**whole itself may be out of range
    y = code.multiply(code.multiply(y, _two_to_the(code, half)), _two_to_the(code, code.subtract(whole, half)))
    y = builder.select(code.compare(estimate, ">", code.constant(limits.maxexp + 1)), code.constant(math.inf), y)
    lowest = code.constant(limits.minexp - limits.nmant - 2)
    return builder.select(code.compare(estimate, "<", lowest), code.constant(0), y)


def power(code: Code, base: Value, exponent: Value) -> Value:
    """With C's results for negative, zero and infinite arguments."""
    builder, one, size = code.builder, code.constant(1), magnitude(code, base)

    def is_whole(x: Value) -> Value:
        return code.compare(code.call_lanewise("floor", x), "==", x)

    is_one = builder.or_(code.compare(size, "==", one), code.compare(exponent, "==", code.constant(0)))
    y = builder.select(is_one, one, _power_of_magnitude(code, base, exponent))
    is_even = is_whole(code.multiply(exponent, code.constant(0.5)))
    signed = builder.select(is_even, y, code.call_lanewise("copysign", y, base))
    is_negative = code.compare(base, "<", code.constant(0))
    has_no_root = builder.and_(is_negative, code.compare(size, "<", code.constant(math.inf)))
    return builder.select(is_whole(exponent), signed, builder.select(has_no_root, code.constant(math.nan), y))


def times_sigmoid(code: Code, factor: Value, x: Value) -> Value:
    """Where the exponential overflows, the quotient is 0, as it should be."""
    return code.divide(factor, code.add(exp(code, code.builder.fneg(x)), code.constant(1)))
