"""The one cache: it is bounded, and a call that it knows means just what it meant the first time."""

import gc
import tracemalloc
import weakref

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._backends import cache, host

from ..conftest import forget_programs

X = np.arange(2 * 6 * 8, dtype=np.float32).reshape(2, 6, 8)
WEIGHT = np.ones((2, 2, 3, 3), np.float32)


@pytest.fixture(autouse=True)
def _empty_cache(monkeypatch):
    forget_programs(monkeypatch)


@pytest.mark.parametrize(
    "stride", [2, (2, 1), [2, 1], range(1, 3), np.int8(2), (np.int64(2), 1), np.array([2, 1])], ids=repr
)
def test_a_repeated_call_is_not_checked_again(stride, monkeypatch):
    plan = nk.ConvPlan(WEIGHT, stride=stride)
    calls = [
        lambda: nk.conv2d(X, WEIGHT, stride=stride, residual=1.0),
        lambda: nk.max_pool2d(X, 2, stride),
        lambda: nk.avg_pool2d(X[..., ::2], kernel_size=stride),
        lambda: plan(X),
    ]
    expected = [call() for call in calls]
    monkeypatch.setattr(host, "views_of", None)
    for call, result in zip(calls, expected, strict=True):
        np.testing.assert_array_equal(call(), result)


@pytest.mark.parametrize(
    ("known", "lookalike"),
    [
        (1, True),
        (1, 1.0),
        ((1, 1), (1.0, 1)),
        (np.int8(1), np.True_),
        (np.int8(1), b"\1"),
        (np.int32(1), np.float32(1e-45)),
    ],
    ids=repr,
)
def test_an_argument_that_only_looks_like_a_known_one_is_refused(known, lookalike):
    for call in (lambda stride: nk.max_pool2d(X, 2, stride), lambda stride: nk.conv2d(X, WEIGHT, stride=stride)):
        call(known)
        with pytest.raises(TypeError, match="stride must be an integer"):
            call(lookalike)


def test_calls_with_the_same_bytes_or_values_stay_apart():
    assert nk.max_pool2d(X, 3, 1, np.int64(1)).shape == (2, 6, 8)
    assert nk.max_pool2d(X, 3, 1, np.int32([1, 0])).shape == (2, 6, 6)
    assert nk.max_pool2d(X, 3, padding=1).shape != nk.max_pool2d(X, 3, stride=1).shape
    assert [nk.conv2d(X, WEIGHT[0, 0], bias).dtype for bias in (1.0, np.array(1.0))] == ["f4", "f8"]
    small = np.int8([1]), np.int8([1])
    assert [nk.conv1d(*small, residual=np.array([size])).dtype for size in (1, 2**31, 1)] == ["i4", "i8", "i4"]


def test_an_absent_array_keeps_its_place():
    nk.conv2d(X, WEIGHT, None)
    with pytest.raises(TypeError, match="weight must hold numbers"):
        nk.conv2d(X, None, WEIGHT)


def test_a_program_larger_than_the_limit_is_kept_for_the_next_call(monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 100)
    expected = nk.conv_transpose2d(X, WEIGHT, stride=3)
    monkeypatch.setattr(host, "lower", None)
    np.testing.assert_array_equal(nk.conv_transpose2d(X, WEIGHT, stride=3), expected)


def test_plans_of_one_shape_keep_their_own_weights():
    first, second = (nk.ConvPlan(WEIGHT * factor, algorithm="direct") for factor in (1, 2))
    np.testing.assert_array_equal(2 * first(X), second(X))


def test_it_holds_no_array_of_the_callers():
    x, weight = X.copy(), WEIGHT.copy()
    references = [weakref.ref(array) for array in (x, weight, nk.conv2d(x, weight), nk.max_pool2d(x, 2))]
    del x, weight
    assert [reference() for reference in references] == [None] * 4


@pytest.mark.parametrize(("taps", "lengths"), [(3, 400), (30_000, 40)])
def test_its_memory_stays_within_the_limit(taps, lengths, monkeypatch):
    monkeypatch.setattr(cache, "LIMIT_BYTES", 2 << 20)
    x, kernel = np.ones(taps + lengths, "f4"), np.ones(taps, "f4")
    for length in range(0, lengths, 7):  # compiles, and sizes the scratch
        nk.conv1d(x[length:], kernel)
    tracemalloc.start()
    for length in range(lengths):
        assert nk.conv1d(x[length:], kernel)[0] == taps
    gc.collect()
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < cache.LIMIT_BYTES
