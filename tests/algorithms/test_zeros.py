"""The product that skips zeros."""

import numpy as np
import pytest

import numbakernels as nk

from .. import reference
from ..checks.zeros import PATTERNS, check_skipped_zeros, random_sparse_layer, skipping_zeros_from, with_zeros
from ..support import arrange, assert_close, layout_of, restore, sample, seeded


@pytest.mark.parametrize("dtype", ["f4", pytest.param("f8", marks=pytest.mark.long)])
def test_random_layers_with_any_share_and_pattern_of_zeros(dtype, channels_last, any_candidate):
    for rng in seeded(30, dtype, channels_last):
        check_skipped_zeros(rng, dtype, channels_last)


@pytest.mark.long
@pytest.mark.parametrize("vectors", [4, 5, 6, 7, 9, 10, 12, 15])
def test_every_width_of_tile(vectors):
    for rng in seeded(6, vectors):
        check_skipped_zeros(rng, "f4", rng.random() < 0.5, vectors)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_skipping_gives_exactly_the_dense_sums_of_whole_numbers(pattern, channels_last):
    """No sum is rounded, so the order of its terms does not matter."""
    rng = np.random.default_rng(0)
    x, weight = (np.round(8 * sample(rng, shape, "f4")) for shape in [(2, 100, 9, 11), (256, 100, 3, 3)])
    with skipping_zeros_from(0.5):
        plan = nk.ConvPlan(weight, stride=2, padding=1, layout=layout_of(2, channels_last), algorithm="direct")
        for share in np.linspace(0, 1, 11):
            given = with_zeros(rng, x, share, pattern)
            expected = reference.conv(given, weight, stride=(2, 2), padding=((1, 1), (1, 1)))
            np.testing.assert_array_equal(restore(plan(arrange(given, channels_last)), channels_last), expected)


def test_the_bits_depend_on_neither_the_threads_nor_earlier_calls(channels_last):
    for rng in seeded(8, channels_last):
        x, weight, settings = random_sparse_layer(rng, "f4", 16)
        settings.pop("residual", None)
        inputs = [arrange(with_zeros(rng, x, share, "anywhere"), channels_last) for share in (0, 0.5, 0.9)]
        with skipping_zeros_from(0.5):
            plan, results = nk.ConvPlan(weight, **settings, layout=layout_of(x.ndim - 2, channels_last)), {}
            for threads in 1, 2, 7:
                with nk.options(threads=threads):
                    for number in rng.permutation(3):
                        bits = plan(inputs[number]).tobytes()
                        assert results.setdefault(number, bits) == bits


@pytest.mark.parametrize("value", [np.inf, np.nan])
def test_a_zero_times_a_weight_that_is_not_finite_is_nan(value):
    x, weight = np.zeros((1, 14, 14, 256), np.float32), np.ones((512, 256, 1, 1), np.float32)
    weight[300, 70] = value
    plan = nk.ConvPlan(weight, layout="NHWC")
    assert nk.explain(plan, x).skips_zeros_from is not None
    for y in plan(x), nk.conv2d(x, weight, layout="NHWC"):
        np.testing.assert_array_equal(y, np.broadcast_to(np.where(np.arange(512) == 300, np.nan, 0), y.shape))


def test_a_sparse_input_runs_the_other_product_and_a_dense_one_does_not():
    """The two products sum in different orders, so the bits tell which one ran."""
    rng = np.random.default_rng(0)
    x, weight = sample(rng, (1, 14, 14, 256), "f4"), sample(rng, (512, 256, 1, 1), "f4")
    inputs, plan = (x, np.maximum(x - 1, 0)), nk.ConvPlan(weight, layout="NHWC")
    assert "runs instead if" in repr(nk.explain(plan, x))
    with skipping_zeros_from(0):
        always = [plan(each) for each in inputs]
    assert [np.array_equal(plan(each), y) for each, y in zip(inputs, always, strict=True)] == [False, True]


def test_the_result_may_replace_the_residual():
    rng = np.random.default_rng(0)
    x, weight = np.maximum(sample(rng, (1, 13, 13, 128), "f4") - 1, 0), sample(rng, (320, 128, 1, 1), "f4")
    y = sample(rng, (1, 13, 13, 320), "f4")
    expected = x.astype(float) @ weight[..., 0, 0].T + y
    with skipping_zeros_from(0):
        assert_close(nk.conv2d(x, weight, residual=y, out=y, layout="NHWC"), expected)


@pytest.mark.parametrize("stride", [1, 2])
def test_an_input_gradient_skips_the_zeros_of_its_gradient(stride, channels_last):
    rng = np.random.default_rng(0)
    x, weight = sample(rng, (2, 128, 9, 9), "f4"), sample(rng, (80, 128, 3, 3), "f4")
    settings = {"stride": (stride,) * 2, "padding": ((1, 1), (1, 1)), "dilation": (1, 1), "groups": 1}
    gradient = with_zeros(rng, sample(rng, reference.conv(x, weight, **settings).shape, "f4"), 0.7, "anywhere")
    shape, layout = arrange(x, channels_last).shape, layout_of(2, channels_last)
    with skipping_zeros_from(0.5):
        arguments = shape, weight, arrange(gradient, channels_last)
        assert nk.explain(nk.grad.conv2d_input, *arguments, **settings, layout=layout).skips_zeros_from == 0.5
        actual = nk.grad.conv2d_input(*arguments, **settings, layout=layout)
    assert_close(restore(actual, channels_last), reference.conv_gradients(x, weight, gradient, **settings)[0])


def test_a_network_skips_zeros_on_shapes_that_vary():
    rng = np.random.default_rng(0)
    first, second = sample(rng, (256, 64, 1, 1), "f4"), sample(rng, (256, 256, 3, 3), "f4")

    def function(x):
        y = np.maximum(nk.conv2d(x, first), 0)
        return np.maximum(nk.conv2d(y, second, padding=1) + y, 0)

    with skipping_zeros_from(0.3):
        network = nk.compile(function)
        for shape in rng.integers(1, 24, (12, 2)):
            x = sample(rng, (1, 64, *shape), "f4")
            y = np.maximum(reference.conv(x, first), 0)
            assert_close(network(x), np.maximum(reference.conv(y, second, padding="same") + y, 0))
        assert "or sparse from 30% zeros" in repr(nk.explain(network, x))
