"""Chains, reductions and products against NumPy."""

import itertools

import numpy as np
import pytest

import numbakernels as nk

from ..checks.arithmetic import check_functions, check_operands, natively
from ..support import assert_close, pick, sample, seeded


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_functions_at_their_edges(dtype):
    check_functions(dtype)


def test_a_condition_fuses_into_its_convolution():
    weight = sample(np.random.default_rng(0), (16, 3, 3, 3), "f4")
    network, x = nk.compile(lambda x: np.where((y := nk.conv2d(x, weight)) > 1, y, y / 4)), weight[:1].repeat(3, 2)
    assert [row.operations[0] for row in nk.explain(network, x).rows if "where" in row.operations] == ["conv"]
    assert_close(network(x), network.__wrapped__(x))


@pytest.mark.parametrize(
    "dtypes", [("f2", "f2"), ("f4", "f8"), ("i8", "u8"), ("i8", "f4"), ("?", "f4"), ("c8", "f4")], ids="-".join
)
def test_conditions_of_any_dtype_are_numpys(dtypes):
    def function(a, b):
        is_same, is_less = a == b, a + a / 4096 > b
        is_less[1] = True
        return (
            is_same,
            np.where(is_same, a, b),
            np.where(is_less, 0.1, b),
            np.where(a, 1.5, 2),
            np.where(a[0] < 1, a[0], 2.5),
        )

    with np.errstate(over="ignore"):
        a, b = (
            np.array(values).astype(dtype)
            for values, dtype in zip([[1, 0, 2**53 + 1], [1, 3, 2**53]], dtypes, strict=True)
        )
    for result, expected in zip(nk.compile(function)(a, b), function(a, b), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)


def test_powers_keep_their_digits():
    rng = np.random.default_rng(0)
    bases, exponents = rng.uniform(0, 10, 5000).astype("f4"), rng.uniform(-12, 12, 5000).astype("f4")
    expected = (bases.astype(float) ** exponents.astype(float)).astype("f4")
    np.testing.assert_array_max_ulp(natively(np.power, bases, exponents), expected, 1)


def test_a_whole_exponent_keeps_its_parity():
    base, exponent = np.float16([-1, -1]), np.array([2049, 2**40 + 2])
    np.testing.assert_array_equal(natively(np.power, base, exponent), np.array([-1.0, 1.0]), strict=True)


def test_random_operands():
    for rng in seeded(60):
        check_operands(rng, pick(rng, ["f4"], ["f4", "f8", "f2", "i1"]))


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "u1", "i8", "?", "c8"])
def test_dtypes_are_numpys(dtype):
    def function(x):
        joined = np.concatenate([x, np.ones((1, 4), "f4")])
        return x * 2, x * 2.0, x * np.float32(2), x / 3, x**2, np.exp(x), x.mean(0), x.sum(), x @ x.T, joined, x.T

    x = np.arange(12).reshape(3, 4).astype(dtype)
    for result, expected in zip(nk.compile(function)(x), function(x), strict=True):
        np.testing.assert_allclose(result, expected, 2e-3 if result.itemsize == 2 else 1e-6, strict=True)


@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "var", "std"])
def test_reductions_over_any_axes_of_any_view(name):
    x = sample(np.random.default_rng(0), (3, 18, 1, 5, 21), "f4")
    views = lambda x: x, lambda x: x.transpose(3, 0, 4, 2, 1), lambda x: x[::-1, 1:, :, :4, ::2]
    for view, count in itertools.product(views, range(6)):

        def function(x, view=view, count=count):
            return [getattr(view(x), name)(axes) for axes in itertools.combinations(range(5), count)]

        for result, expected in zip(natively(function, x), function(x.astype(float)), strict=True):
            assert_close(result, np.asarray(expected), scale=1)


@pytest.mark.parametrize(
    ("function", "x", "expected"),
    [
        (lambda x: x.astype("f2") - np.float16(2048), np.float32([2049, 2050.9]), [0, 2]),
        (lambda x: (x + 0).astype("f2").astype("f4") - 2048, np.float32([2049, 1e5]), [0, np.inf]),
        (lambda x: x.astype("f2") - np.float16(2048), np.int32([2049, 2051]), [0, 4]),
        (lambda x: (x + 1).astype("f2") - 2048, np.float16([2048, 2050]), [0, 4]),
        (lambda x: x.astype("f2"), np.float64([2049 + 1e-9, 2051 - 1e-9]), [2050, 2050]),
        (lambda x: x.astype("f4") - 2**24, np.float64([2**24 + 1, 2**24 + 3]), [0, 4]),
    ],
)
def test_a_cast_rounds(function, x, expected):
    assert nk.compile(function)(x).tolist() == expected


def test_a_sum_of_halves_is_rounded_once():
    x = np.full((2, 3, 8), 30_000, "f2") * np.float16([1, -1])[:, None, None]
    np.testing.assert_array_equal(natively(lambda x: x.sum((0, 2)), x), np.zeros(3, "f2"), strict=True)


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((7,), (7,)),
        ((7,), (7, 5)),
        ((4, 7), (7,)),
        ((2, 3, 4, 7), (7, 20)),
        ((4, 7), (3, 7, 5)),
        ((2, 1, 4, 7), (3, 7, 1)),
    ],
)
def test_products(left, right):
    a, b = (sample(np.random.default_rng(0), shape, "f4") for shape in (left, right))
    for result in (natively(np.matmul, a, b), natively(lambda a: a @ b, a), natively(lambda b: a @ b, b)):
        assert_close(result, np.asarray(a.astype(float) @ b))


def test_empty_arrays():
    def function(x):
        y = nk.max_pool2d(nk.conv2d(x, np.ones((8, 3, 3, 3), "f4")) * 2, 2)
        return np.concatenate([y, y], 1).reshape(0, 64) @ np.ones((64, 2), "f4"), y.sum(0), y.mean((2, 3))

    x = np.ones((0, 3, 6, 6), "f4")
    for result, expected in zip(nk.compile(function)(x), function(x), strict=True):
        np.testing.assert_array_equal(result, expected, strict=True)
