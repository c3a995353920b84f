import numpy as np
import pytest

import numbakernels as nk

from .. import reference
from ..checks.pool import check_pool, inf, nan, sprinkle
from ..support import arrange, assert_close, disguise, layout_of, numbers, pick, random_pool, restore, sample, seeded

INTEGERS = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"]
FLOATS = ["f2", "f4", "f8"]


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, "?"])
def test_random_extremes(dtype, channels_last, any_candidate):
    for rng in seeded(50 if dtype in ("f4", "i1") else 12, dtype, channels_last):
        x, settings, windows = random_pool(rng, dtype, pick(rng, 1, 2, 2, 3))
        settings["return_indices"] = rng.random() < 0.25
        check_pool(rng, pick(rng, "max", "min"), x, settings, windows, channels_last, **sprinkle(rng, x))


@pytest.mark.parametrize("dtype", [*FLOATS, *INTEGERS, "c8"])
def test_random_averages(dtype, channels_last, any_candidate):
    for rng in seeded(50 if dtype in ("f4", "u1") else 12, dtype, channels_last):
        x, settings, windows = random_pool(rng, dtype, pick(rng, 1, 2, 2, 3))
        rules = sprinkle(rng, x) | {
            "count_include_pad": rng.random() < 0.5,
            "divisor_override": pick(rng, None, None, None, 3, -2),
        }
        if x.dtype.kind in "iu":
            rules["zero_point"] = pick(rng, 0, sample(rng, 1, dtype).item())
        check_pool(rng, "avg", x, settings, windows, channels_last, **rules)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_random_lp_and_rms(dtype, channels_last, any_candidate):
    for rng in seeded(15, dtype, channels_last):
        x, settings, windows = random_pool(rng, dtype, pick(rng, 1, 2, 3))
        policy = sprinkle(rng, x)
        check_pool(
            rng, "lp", x, settings, windows, channels_last, norm_type=pick(rng, 1, 2, 0.5, 3, 4, 7.5, inf), **policy
        )
        check_pool(rng, "rms", x, settings, windows, channels_last, count_include_pad=rng.random() < 0.5, **policy)


@pytest.mark.parametrize("dtype", ["f4", "f8", "u1"])
def test_random_adaptive(dtype, channels_last, any_candidate):
    for rng in seeded(30, dtype, channels_last):
        rank = pick(rng, 1, 2, 2, 3)
        x = sample(rng, (2, pick(rng, 1, 5, 37, 600), *numbers(rng, rank, 1, 40 // rank)), dtype)
        counts = [pick(rng, 1, 1, 2, 3, 7 if rank < 3 else 1, None if rank == 1 else 1) for _ in range(rank)]
        windows = reference.adaptive_windows(
            x.shape[2:], [n or size for n, size in zip(counts, x.shape[2:], strict=True)]
        )
        policy = sprinkle(rng, x)
        check_pool(rng, "adaptive_avg", x, {"output_size": counts}, windows, channels_last, **policy)
        check_pool(
            rng,
            "adaptive_max",
            x[:, :40],
            {"output_size": counts, "return_indices": rng.random() < 0.5},
            windows,
            channels_last,
            **policy,
        )


@pytest.mark.parametrize("kind", ["max", "avg"])
@pytest.mark.parametrize("shape", [(17, 130, 60), (2, 5, 2300)])
def test_images_that_span_many_bands(kind, shape, channels_last, any_candidate):
    for rng in seeded(3, kind):
        settings = {"stride": numbers(rng, 2, 1, 2), "padding": "same", "dilation": (1, 1)}
        x = sample(rng, (1, *shape), "f4")
        patches = reference.im2col(x, (3, 3), **settings, pad_value=-inf if kind == "max" else 0)
        y = getattr(nk, f"{kind}_pool2d")(arrange(x, channels_last), 3, **settings, layout=layout_of(2, channels_last))
        assert_close(
            restore(y, channels_last).reshape(1, shape[0], -1), patches.max(2) if kind == "max" else patches.mean(2)
        )


@pytest.mark.parametrize(
    ("function", "x", "args", "settings", "expected"),
    [
        (nk.max_pool1d, [1, 2, 3, 4], (1, 2), {"ceil_mode": True}, [1, 3]),
        (nk.avg_pool1d, [1.0, 2, 3, 4], (3, 2, 1, True), {}, [1, 3, 2]),
        (nk.avg_pool1d, [1.0, 2, 3, 4], (3, 2, 1, True, False), {}, [1.5, 3, 4]),
        (nk.max_pool1d, [1, 2, 3, 4], (3, 2, 0, 2, True), {}, [3]),
        (nk.max_pool1d, [-inf, -inf], (2,), {"return_indices": True}, [[-inf], [0]]),
        (nk.max_pool1d, [5.0], (2, 1, 1, 2), {"return_indices": True}, [[-inf], [-1]]),
        (nk.max_pool1d, [1.0, 2], (2, 1, 2), {}, [-inf, 1, 2, 2, -inf]),
        (nk.min_pool1d, [1.0, 2], (2, 1, 2), {}, [inf, 1, 1, 2, inf]),
        (nk.avg_pool1d, [1.0, 2], (2, 1, 2), {}, [0, 0.5, 1.5, 1, 0]),
        (nk.avg_pool1d, [1.0, 2], (2, 1, 2), {"count_include_pad": False}, [nan, 1, 1.5, 2, nan]),
        (nk.rms_pool1d, [1.0, 7], (2, 1, 2), {"count_include_pad": False}, [nan, 1, 5, 7, nan]),
        (nk.lp_pool1d, [3.0, -4], (2, 2, 1), {"padding": 2}, [0, 3, 5, 4, 0]),
        (nk.lp_pool1d, [1e200, 0], (4, 2), {}, [1e200]),
        (nk.max_pool1d, [nan, 1, nan], (3,), {"return_indices": True}, [[nan], [2]]),
        (nk.max_pool1d, [nan, nan], (2,), {"return_indices": True, "nan_policy": "omit"}, [[nan], [-1]]),
        (nk.avg_pool1d, np.int8([0, 1, 1, 2, -3, -2]), (2,), {}, [0, 2, -2]),
        (nk.avg_pool1d, np.uint64([2**64 - 1, 2**64 - 3]), (2,), {}, np.uint64([2**64 - 2])),
        (nk.max_pool1d, [1.0, 2], (2**31 - 1, 2**31 - 1, 2**30), {}, [2]),
    ],
)
def test_known_values(function, x, args, settings, expected):
    np.testing.assert_array_equal(function(x, *args, **settings), expected)


def test_windows_as_wide_as_the_image_skip_dilated_rows(channels_last, any_candidate):
    x = arrange(np.float32([[1, 3], [100, 100], [5, 7]]) * np.ones((1, 2, 1, 1), np.float32), channels_last)
    for _ in range(12):
        assert nk.avg_pool2d(x, (2, 2), dilation=(2, 1), layout=layout_of(2, channels_last)).ravel().tolist() == [4, 4]


def test_refusals():
    with pytest.raises(ValueError, match="max_pool1d: no window fits"):
        nk.max_pool1d([1, 2, 3, 4], 3, 2, dilation=2)
    with pytest.raises(ValueError, match="entirely outside the input"):
        nk.max_pool1d(np.int8([5]), 2, 1, 1, 2)
    with pytest.raises(nk.UnsupportedError, match="entirely outside the input"):
        nk.max_pool1d([5.0], 2, 1, 1, 2, algorithm="vector")


@pytest.mark.parametrize("function", [nk.max_pool2d, nk.min_pool2d])
def test_nan_wins_in_every_window_position_and_lane(function, channels_last, any_candidate):
    for row, column, lane in np.ndindex(3, 3, 35):
        x = np.ones((1, 35, 3, 105), np.float32)
        x[0, lane, row, 3 * lane + column] = nan
        y = restore(
            function(arrange(x, channels_last), 3, layout=layout_of(2, channels_last), algorithm="vector"),
            channels_last,
        )
        assert np.argwhere(np.isnan(y)).tolist() == [[0, lane, 0, lane]]


def test_long_float32_average_keeps_six_digits(channels_last, any_candidate):
    x = arrange(np.full((1, 2, 1000, 1000), 0.1, np.float32), channels_last)
    for _ in range(4):
        np.testing.assert_allclose(nk.adaptive_avg_pool2d(x, 1, layout=layout_of(2, channels_last)), 0.1, rtol=1e-6)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_unpooling_puts_maxima_back(rank, channels_last):
    rng, layout = np.random.default_rng(0), layout_of(rank, channels_last)
    x = sample(rng, (2, 3) + (6,) * rank, "f4")
    values, indices = getattr(nk, f"max_pool{rank}d")(arrange(x, channels_last), 2, return_indices=True, layout=layout)
    for output_size in (None, 6, arrange(x, channels_last).shape):
        y = getattr(nk, f"max_unpool{rank}d")(
            disguise(rng, values), disguise(rng, indices), 2, output_size=output_size, layout=layout
        )
        assert_close(restore(y, channels_last), np.where(np.isin(x, values), x, 0))


def test_unpooling_skips_minus_one_and_refuses_other_strays():
    assert nk.max_unpool1d([5, 3], [-1, 2], 2).tolist() == [0, 0, 3, 0]
    for stray in (-2, 4, 2**40):
        with pytest.raises(ValueError, match="indices must lie from -1 to 3"):
            nk.max_unpool1d([5, 3], [0, stray], 2)


@pytest.mark.parametrize("unit", [5e-324, 1e-310, 1e-301, 1e-170, 1e170, 3e307])
def test_norms_whose_powers_leave_the_range(unit):
    x = np.array([3, 4]) * unit
    np.testing.assert_allclose(nk.lp_pool1d(x, 2, 2), [5 * unit], 1e-12)
    np.testing.assert_allclose(nk.lp_pool1d(x, 3, 2), [91 ** (1 / 3) * unit], 1e-12)
    np.testing.assert_allclose(nk.rms_pool1d(x, 2), [12.5**0.5 * unit], 1e-12)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i1", "u2"])
def test_extremes_of_large_windows(dtype):
    x = sample(np.random.default_rng(0), (3, 150, 203), dtype)
    x[1, 70, 99] = nan if x.dtype.kind == "f" else 1
    assert nk.explain(nk.max_pool2d, x, (150, 203)).kernel == "pool_planes"
    for pool, reduce in (nk.max_pool2d, np.max), (nk.min_pool2d, np.min):
        np.testing.assert_array_equal(pool(x, (150, 203)), reduce(x, (1, 2), keepdims=True))


def test_the_global_mean_of_a_constant_is_that_constant():
    for side in range(14, 60):
        assert (nk.adaptive_avg_pool2d(np.ones((side, side, 16), "f4"), 1, layout="HWC") == 1).all()
