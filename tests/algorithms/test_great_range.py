"""What lies outside a window stays outside, on every path through Winograd."""

import numpy as np
import pytest

import numbakernels as nk

from .. import reference
from ..checks.winograd_range import (
    check_channels_that_cancel,
    check_great_range,
    check_layer,
    check_transposed_layer,
    check_values_that_meet_only_zeros,
)
from ..great_range import RANGES, assert_errors_are_local, scale_of_conv, sums_near_overflow
from ..support import (
    arrange,
    assert_close,
    layout_of,
    pick,
    restore,
    sample,
    seeded,
)

ONES = np.ones((32, 32, 3, 3), np.float32)


@pytest.mark.parametrize(("dtype", "rank"), [("f4", 1), ("f4", 2), ("f4", 3), ("f8", 2)])
@pytest.mark.parametrize("algorithm", ["winograd", "polyphase"])
def test_random_layers(algorithm, dtype, rank, channels_last, any_candidate):
    for rng in seeded(25, algorithm, dtype, rank, channels_last):
        check_great_range(rng, algorithm, dtype, rank, channels_last, (3, 3) if dtype == "f8" else None)


def test_deep_layers(channels_last, any_candidate):
    for rng in seeded(30, channels_last):
        channels = pick(rng, 64, 200, 512)
        x, weight = sample(rng, (1, channels, 20, 20), "f4"), sample(rng, (16, channels, 3, 3), "f4")
        check_layer(rng, x, weight, {"padding": "same"}, channels_last, "winograd")


@pytest.mark.parametrize("channels", [16, 64, 256, 1024])
def test_equal_channels_that_cancel(channels, channels_last, any_candidate):
    for rng in seeded(40, channels, channels_last):
        check_channels_that_cancel(rng, channels_last, channels)


@pytest.mark.parametrize("threads", [1, 16])
def test_finite_sums_stay_finite(threads, any_candidate):
    for rng in seeded(30, threads):
        x, weight = sums_near_overflow(rng)
        with nk.options(threads=threads):
            y = nk.conv2d(x, weight, algorithm="winograd")
        assert_errors_are_local(y, reference.conv(x, weight), scale_of_conv(x, weight, {}))


def test_a_layer_of_several_rounds(channels_last):
    for rng in seeded(4, channels_last):
        x, weight = sample(rng, (2, 6, 410, 333), "f4"), sample(rng, (18, 3, 3, 3), "f4")
        with nk.options(threads=1):
            check_layer(rng, x, weight, {"padding": "same", "groups": 2}, channels_last, "winograd")


@pytest.mark.parametrize(("shape", "tile"), [((20, 18, 15), 4), ((4, 26, 21), 6), ((4, 33, 8), 4)])
def test_a_round_that_the_representative_lacks(shape, tile, monkeypatch):
    monkeypatch.setattr("numbakernels._algorithms.winograd.blocking._ROUND_TILES", 1)
    rng = np.random.default_rng(0)
    x, weight = sample(rng, (1, *shape), "f4"), sample(rng, (4, shape[0], 3, 3), "f4")
    x[..., -1, -1] = 1e9
    with nk.options(threads=5, winograd_tile=tile):
        y = nk.conv2d(x, weight, algorithm="winograd")
    assert_errors_are_local(y, reference.conv(x, weight), scale_of_conv(x, weight, {}))


def test_groups_do_not_share_their_errors(channels_last, any_candidate):
    for rng in seeded(12, channels_last):
        x, weight = sample(rng, (1, 16, 19, 19), "f4"), sample(rng, (16, 2, 3, 3), "f4")
        x[:, ::4] *= 1e9
        check_layer(rng, x, weight, {"groups": 8}, channels_last, "winograd")


@pytest.mark.parametrize("kernel", [(7, 7), (5, 6), (3, 5, 5)], ids=str)
def test_an_outlier_under_the_zeros_that_pad_a_strided_kernel(kernel, channels_last, any_candidate):
    """Rows and planes of outliers fill every padded window, but not every window of the caller's."""
    rank = len(kernel)
    for rng in seeded(6, kernel, channels_last):
        x, weight = sample(rng, (1, 3, *(4, 30, 30)[-rank:]), "f4"), sample(rng, (8, 3, *kernel), "f4")
        x[:, :, kernel[0] :: kernel[0] + 1] *= 1e9
        settings, layout = {"stride": (2,) * rank}, layout_of(rank, channels_last)
        y = getattr(nk, f"conv{rank}d")(
            arrange(x, channels_last), weight, **settings, layout=layout, algorithm="polyphase"
        )
        expected, scale = reference.conv(x, weight, **settings), scale_of_conv(x, weight, settings)
        assert_errors_are_local(restore(y, channels_last), expected, scale)


@pytest.mark.parametrize(("kernel", "stride"), [((3, 1), (1, 2)), ((6, 1), (2, 3)), ((1, 3), (2, 1))], ids=str)
def test_a_stride_that_skips_pixels(kernel, stride, channels_last, any_candidate):
    for rng in seeded(10, kernel, channels_last):
        x, weight = sample(rng, (1, 16, 40, 61), "f4"), sample(rng, (16, 16, *kernel), "f4")
        check_layer(rng, x, weight, {"stride": stride}, channels_last, "polyphase")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_transposed_layers_and_input_gradients(dtype, channels_last, any_candidate):
    for rng in seeded(16, dtype, channels_last):
        check_transposed_layer(rng, dtype, channels_last)


@pytest.mark.parametrize(
    ("dtype", "kernel"), [("f4", (3,)), ("f4", (3, 3)), ("f4", (3, 3, 3)), ("f8", (3, 3))], ids=str
)
def test_a_weight_gradient_ignores_values_that_meet_only_zeros(dtype, kernel, channels_last, any_candidate):
    for rng in seeded(20, dtype, kernel, channels_last):
        check_values_that_meet_only_zeros(rng, dtype, channels_last, kernel)


@pytest.mark.parametrize("place", [np.s_[0, 0, 0, 0], np.s_[:, 3, :, -1], np.s_[1, :, -1]], ids=str)
@pytest.mark.parametrize("operand", [0, 1])
def test_a_weight_gradient_keeps_a_value_at_the_border_from_taps_that_miss_it(operand, place, channels_last):
    x, gradient = operands = [np.ones((2, 24, 20, 20), np.float32) for _ in range(2)]
    operands[operand][place] = 1e9
    operands[operand][0, 5, 9, 9] = 1e9  # every tap sees this one
    settings = {"stride": (1, 1), "padding": "same", "dilation": (1, 1), "groups": 1}
    expected = reference.conv_gradients(x, np.ones((24, 24, 3, 3)), gradient, **settings)[1]
    x, gradient = (arrange(each, channels_last) for each in operands)
    layout = layout_of(2, channels_last)
    actual = nk.grad.conv2d_weight(x, expected.shape, gradient, **settings, layout=layout, algorithm="winograd")
    np.testing.assert_allclose(actual, expected, rtol=1e-4)


@pytest.mark.parametrize("operand", [0, 1])
def test_outliers_in_other_filters_do_not_hide_one_that_meets_only_zeros(operand, channels_last):
    rng = np.random.default_rng(0)
    x, gradient = operands = [sample(rng, (2, 24, 20, 20), "f4") for _ in range(2)]
    operands[operand][0, 0, 9, 9] = operands[operand][1, 1, 4, 4] = 1e9
    operands[1 - operand][0, 0, 8:11, 8:11] = 0
    settings = {"stride": (1, 1), "padding": "same", "dilation": (1, 1), "groups": 1}
    expected = reference.conv_gradients(x, np.ones((24, 24, 3, 3)), gradient, **settings)[1]
    x, gradient = (arrange(each, channels_last) for each in operands)
    layout = layout_of(2, channels_last)
    actual = nk.grad.conv2d_weight(x, expected.shape, gradient, **settings, layout=layout, algorithm="winograd")
    np.testing.assert_allclose(actual[0, 0], expected[0, 0], atol=1e-3)


def _among_outliers(case, x, gradient):
    if case == "a border pixel, and a pixel that all taps of half the channels see":
        x[0, :, 0, 0] = x[0, 8:, 9, 9] = 1e9
    elif case == "a single tap meets a zero":
        x[0, :, 9, 9], gradient[0, 3, 8, 10] = 1e9, 0
    elif case == "half of the taps meet a zero":
        x[0, :, 9, 9], gradient[gradient < 0] = 1e9, 0
    elif case == "every tile has fill values, which one channel masks":
        x[:, :, ::4, ::4], gradient[:, 5, ::2, ::2] = 1e9, 0
    elif case == "one channel is zero but for a border pixel":
        x[:, 2], x[1, 2, -1, -1] = 0, 1e12
    elif case == "fill values cover most of the image, and one channel masks them":
        x[:, :, 8:] = x[..., 8:] = 1e9
        gradient[:, 0, 7:] = gradient[:, 0, :, 7:] = 0
    elif case == "one filter masks a moderate outlier among ones":
        x[:], gradient[:] = 1, 1
        x[0, 0, 9, 9], gradient[0, 0, 8:11, 8:11] = 3e6, 0


@pytest.mark.parametrize(
    "case",
    [
        "a border pixel, and a pixel that all taps of half the channels see",
        "a single tap meets a zero",
        "half of the taps meet a zero",
        "every tile has fill values, which one channel masks",
        "one channel is zero but for a border pixel",
        "fill values cover most of the image, and one channel masks them",
        "one filter masks a moderate outlier among ones",
    ],
)
@pytest.mark.parametrize("order", [1, -1], ids=["in x", "in the gradient"])
def test_a_weight_that_misses_the_outliers_is_right_however_many_others_see_them(case, order, channels_last):
    rng = np.random.default_rng(0)
    x, gradient = operands = [sample(rng, (2, 24, 20, 20), "f4") for _ in range(2)]
    _among_outliers(case, *operands[::order])
    settings = {"stride": (1, 1), "padding": "same", "dilation": (1, 1), "groups": 1}
    expected, scale = (
        reference.conv_gradients(a, np.ones((24, 24, 3, 3)), b, **settings)[1]
        for a, b in [operands, map(abs, operands)]
    )
    misses = scale < 1e4
    x, gradient = (arrange(each, channels_last) for each in operands)
    layout = layout_of(2, channels_last)
    actual = nk.grad.conv2d_weight(x, expected.shape, gradient, **settings, layout=layout, algorithm="winograd")
    assert misses.any()
    np.testing.assert_allclose(actual[misses], expected[misses], atol=1e-3)


@pytest.mark.parametrize("order", [1, -1], ids=["in x", "in the gradient"])
def test_a_channel_in_a_small_unit_is_not_swamped_by_an_ordinary_masked_value(order):
    rng = np.random.default_rng(0)
    x, gradient = operands = [sample(rng, (2, 24, 20, 20), "f4") for _ in range(2)]
    small, masks = operands[::order]
    small[:, 0] *= 1e-6
    small[0, 0, 9, 9], masks[0, :, 8:11, 8:11] = 100, 0
    settings = {"stride": (1, 1), "padding": "same", "dilation": (1, 1), "groups": 1}
    expected = reference.conv_gradients(x, np.ones((24, 24, 3, 3)), gradient, **settings)[1]
    actual = nk.grad.conv2d_weight(x, expected.shape, gradient, **settings, algorithm="winograd")
    assert_close(actual.take(0, int(order > 0)), expected.take(0, int(order > 0)))


def _assert_each_weight_is_right(x, gradient, kernel, bound):
    """Each weight's error is at most `bound` times the sum of its products' sizes, and the threads change no bit."""
    rank, shape = len(kernel), (gradient.shape[1], x.shape[1], *kernel)
    settings = {"stride": (1,) * rank, "padding": "same", "dilation": (1,) * rank, "groups": 1}
    expected, scale = (
        reference.conv_gradients(a, np.ones(shape), b, **settings)[1]
        for a, b in [(x, gradient), (abs(x), abs(gradient))]
    )
    results = []
    for threads in 1, 3:
        with nk.options(threads=threads):
            results.append(
                getattr(nk.grad, f"conv{rank}d_weight")(x, shape, gradient, **settings, algorithm="winograd")
            )
    np.testing.assert_array_equal(*results)
    assert (abs(results[0] - expected) <= bound * scale).all()


@pytest.mark.parametrize(("unit", "fill"), [(1e-6, -1), (1e-9, -1), (1e-4, -99)])
@pytest.mark.parametrize("order", [1, -1], ids=["in x", "in the gradient"])
def test_a_channel_in_a_small_unit_is_not_swamped_where_the_other_operand_is_sparse(order, unit, fill):
    for rng in seeded(6, order, unit):
        x, gradient = operands = [sample(rng, (2, 24, 32, 32), "f4") for _ in range(2)]
        small, sparse = operands[::order]
        small[:, 0] *= unit
        sparse *= rng.random((2, 1, 32, 32)) < 0.02
        small[:, 0, 9:22, 10:23], sparse[..., 8:23, 9:24] = fill, 0
        _assert_each_weight_is_right(x, gradient, (3, 3), 3e-4)  # each weight has only some 30 products


@pytest.mark.parametrize("order", [1, -1], ids=["in x", "in the gradient"])
def test_a_sparse_channel_in_a_small_unit_is_not_swamped_either(order):
    for rng in seeded(8, order):
        x, gradient = operands = [sample(rng, (2, 24, 32, 32), "f4") for _ in range(2)]
        small, sparse = operands[::order]
        small[:, 0] *= 1e-6 * (rng.random((2, 32, 32)) < 0.1)
        sparse *= rng.random((2, 1, 32, 32)) < 0.02
        small[:, 0, 9:22, 10:23], sparse[..., 8:23, 9:24] = -1, 0
        settings = {"stride": (1, 1), "padding": "same", "dilation": (1, 1), "groups": 1}
        expected = reference.conv_gradients(x, np.ones((24, 24, 3, 3)), gradient, **settings)[1]
        actual = nk.grad.conv2d_weight(x, expected.shape, gradient, **settings, algorithm="winograd")
        assert_close(actual.take(0, int(order > 0)), expected.take(0, int(order > 0)), bound=1e-4)


@pytest.mark.parametrize("spike", [65535, 3e5])
def test_a_spike_at_the_start_of_a_signal_does_not_swamp_the_one_tap_that_misses_it(spike):
    x, gradient = np.random.default_rng(0).standard_normal((2, 8, 32, 2000), np.float32)
    x[0, 0, 2] = spike
    _assert_each_weight_is_right(x, gradient, (7,), 1e-4)


@pytest.mark.parametrize("outlier", [1e6, 1e9, 1e20])
def test_an_outlier_stays_in_its_windows(outlier):
    x = np.ones((1, 32, 32, 32), np.float32)
    x[0, 0, 1, 1] = outlier
    expected = np.full((1, 32, 30, 30), 288.0)
    expected[..., :2, :2] += outlier - 1
    for layer in lambda x: nk.conv2d(x, ONES), nk.ConvPlan(ONES), nk.compile(lambda x: nk.conv2d(x, ONES)):
        np.testing.assert_allclose(layer(x), expected, rtol=1e-4)


@pytest.mark.parametrize("algorithm", ["direct", "im2col"])
def test_a_deep_sum_keeps_the_ones_that_follow_an_outlier(algorithm, channels_last, any_candidate):
    x, weight = np.ones((1, 4096, 5, 5), np.float32), np.ones((8, 4096, 3, 3), np.float32)
    x[:, 0, 0, 0] = 2**24  # adding 1 to it changes nothing
    y = nk.conv2d(arrange(x, channels_last), weight, layout=layout_of(2, channels_last), algorithm=algorithm)
    np.testing.assert_allclose(restore(y, channels_last), reference.conv(x, weight), rtol=1e-4)


def test_a_window_of_zeros_gives_exactly_the_bias():
    x, bias = np.zeros((1, 32, 56, 56), np.float32), np.arange(32, dtype=np.float32) * 1e-9
    x[..., 20:30, 20:30] = 1
    y = nk.conv2d(x, ONES, bias, padding=1, algorithm="winograd")
    assert (y[..., 19:31, 19:31] > 31).all()
    y[..., 19:31, 19:31] = bias[:, None, None]
    assert (y == bias[:, None, None]).all()


@pytest.mark.parametrize("unit", [1e-30, 1, 1e25])
def test_ordinary_data_of_any_unit_are_not_summed_again(unit):
    """The plain sum of small whole numbers is exact, and Winograd's with tiles of 4x4 is not."""
    rng, unit = np.random.default_rng(0), 2.0 ** round(np.log2(unit))
    x, weight = (rng.integers(low, 9, shape) for low, shape in [(0, (1, 32, 26, 26)), (-8, ONES.shape)])
    with nk.options(winograd_tile=4):
        y = nk.conv2d(np.float32(x * unit), np.float32(weight), padding=1, algorithm="winograd")
    is_inexact = (y != unit * reference.conv(x, weight, padding="same")).any(1)
    assert is_inexact.all()


def test_the_bits_of_mended_tiles_do_not_depend_on_the_threads():
    for rng in seeded(6):
        x, weight = sample(rng, (1, 70, 20, 27), "f4"), sample(rng, (40, 70, 3, 3), "f4")
        x, results = pick(rng, *RANGES)(rng, x).astype("f4"), set()
        for threads in 1, 2, 7:
            with nk.options(threads=threads):
                results.add(nk.conv2d(x, weight, padding=1, algorithm="winograd").tobytes())
        assert len(results) == 1
