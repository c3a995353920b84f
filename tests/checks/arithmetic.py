import numpy as np

import numbakernels as nk

from ..support import assert_close, numbers, pick, sample


def natively(function, *arrays):
    network = nk.compile(function)
    assert not any(row.in_numpy for row in nk.explain(network, *arrays).rows)
    return network(*arrays)


def check_functions(dtype):
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, 1e-20, 1e-3, 0.5, 1, 1.5, 2, 3, 7.25, 88.5, 709.5, 1e20]
    special = np.array([*sizes, limits.max, np.inf, np.nan], dtype)
    a, b = np.meshgrid(*[np.concatenate([special, -special])] * 2)
    unary = np.exp, np.log, np.sqrt, np.tanh, np.abs, np.negative, np.square, np.reciprocal, np.positive
    binary = np.add, np.subtract, np.multiply, np.divide, np.maximum, np.minimum, np.power
    for function in (*unary, *binary):
        arrays = (a, b)[: function.nin]
        with np.errstate(all="ignore"):
            expected = function(*arrays)
        actual, tolerance = natively(function, *arrays), 8 * limits.eps
        np.testing.assert_allclose(actual, expected, tolerance, limits.tiny, strict=True, err_msg=function.__name__)
    check_exact_powers(dtype)
    check_conditions(a, b)


def check_conditions(a, b):
    """The results are exact, also in the signs of zeros, and NaN or infinity in the other choice does not show."""
    comparisons = np.less, np.less_equal, np.greater, np.greater_equal, np.equal, np.not_equal
    functions = [
        *(lambda a, b, compare=compare: np.where(compare(a, b), a, b) for compare in comparisons),
        lambda a, b: np.where((a > 0.001) & ~(b >= 2) | (a == b), -0.0, a),
        lambda a, b: (a <= b).astype(a.dtype) * (b != 0),
        lambda a, b: np.where(np.eye(*a.shape, dtype=bool), np.inf, b),
    ]
    for function in functions:
        actual, expected = natively(function, a, b), function(a, b)
        np.testing.assert_array_equal(actual, expected, strict=True)
        assert (np.signbit(actual) == np.signbit(expected))[expected == 0].all()


def check_exact_powers(dtype):
    """Whole powers of whole numbers, the roots that undo them, and every power of two."""
    limits = np.finfo(dtype)
    whole = [(base, n, base**n) for base in range(-300, 300) for n in range(54) if abs(base**n) < 2 << limits.nmant]
    roots = [(base**4, n / 4, result) for base, n, result in whole if 0 < base < 64]
    twos = [(2, n, 2.0**n) for n in range(limits.minexp - limits.nmant, limits.maxexp)]
    bases, exponents, expected = np.array(whole + roots + twos, dtype).T
    np.testing.assert_array_equal(natively(np.power, bases, exponents), expected, strict=True)


def check_operands(rng, dtypes):
    """More of them than one chain takes, broadcast and in any order of axes."""
    shape = (*numbers(rng, pick(rng, 0, 1, 3), 1, 5), pick(rng, 1, 3, 16, 70, 2500))
    shapes = [[pick(rng, size, size, 1) for size in shape][rng.integers(len(shape)) :] for _ in range(8)]
    orders = [rng.permutation(len(each)) for each in shapes]
    arrays = [
        (3 * sample(rng, np.take(each, order), "f4")).astype(pick(rng, *dtypes))
        for each, order in zip(shapes, orders, strict=True)
    ]

    def function(*arrays):
        a, b, c, d, e, f, g, h = (
            array.transpose(np.argsort(order)) for array, order in zip(arrays, orders, strict=True)
        )
        shared = a * np.float32(0.5) - b
        return np.maximum(shared * c, d) + np.tanh(shared) * (e * np.float32(2) + f) - g + h

    result, expected = natively(function, *arrays), function(*arrays)
    assert result.dtype == expected.dtype
    assert_close(result, expected, scale=1, bound=2e-5)
