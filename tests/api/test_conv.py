import functools
import pickle

import numpy as np
import pytest

import numbakernels as nk

from .. import reference
from ..checks.conv import ALGORITHMS, check_tiny_images
from ..support import (
    ROOT,
    WINOGRAD_TILES,
    arrange,
    assert_close,
    check_conv,
    disguise,
    layout_of,
    numbers,
    pick,
    random_conv,
    restore,
    sample,
    seeded,
)

FORCED_TILE_BOUND = {np.float32: 2e-4, np.float64: 1e-12}


@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("algorithm", [*ALGORITHMS, "polyphase"])
def test_random_floats(algorithm, dtype, rank, channels_last, any_candidate):
    for rng in seeded(40 if rank == 2 else 12, algorithm, dtype, rank, channels_last):
        check_conv(
            *random_conv(rng, algorithm, dtype, rank), channels_last, algorithm, functools.partial(disguise, rng)
        )


@pytest.mark.parametrize(
    ("dtype", "result"),
    [
        ("f2", "f2"),
        ("c8", "c8"),
        ("c16", "c16"),
        ("?", "i4"),
        ("i1", "i4"),
        ("u1", "i4"),
        ("i2", "i8"),
        ("u4", "i8"),
        ("i8", "i8"),
    ],
)
def test_random_other_dtypes(dtype, result, channels_last, any_candidate):
    for rng in seeded(20, dtype, channels_last):
        case = random_conv(rng, pick(rng, *ALGORITHMS), dtype, pick(rng, 1, 2, 2, 3))
        assert check_conv(*case, channels_last, wrap=functools.partial(disguise, rng)).dtype == result


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("kernel", "tile"), [(kernel, tile) for kernel, tiles in WINOGRAD_TILES.items() for tile in tiles], ids=str
)
def test_every_winograd_tile_with_padding_neither_same_nor_valid(kernel, tile, dtype, channels_last):
    rng = np.random.default_rng(0)
    x, weight = sample(rng, (2, 19, 15, 22), dtype), sample(rng, (21, 19, *kernel), dtype)
    for padding in [
        ((1, 1), (0, 0)),
        ((0, 0), (1, 1)),
        ((1, 1), (1, 1)),
        ((0, 2), (0, 0)),
        ((0, 0), (5, 0)),
        ((11, 3), (0, 13)),
    ]:
        with nk.options(winograd_tile=tile):
            check_conv(x, weight, {"padding": padding}, channels_last, "winograd", bound=FORCED_TILE_BOUND[dtype])


@pytest.mark.parametrize("mode", reference.PAD_MODES)
def test_winograd_reads_padded_planes_from_the_padding(mode, channels_last):
    x, weight = np.ones((1, 16, 2, 14, 14), "f4"), np.ones((16, 16, 1, 3, 3), "f4")
    x[:, :, 1] = 2
    settings = {"padding": ((1, 1), (0, 0), (0, 0)), "padding_mode": mode}

    def between_others(array):
        return np.stack([array + 5, array, array + 5])[1]

    y = restore(check_conv(x, weight, settings, channels_last, "winograd", between_others), channels_last)
    assert y[0, 0, :, 3, 3].round().tolist() == (144 * np.pad([1, 2], 1, reference.PAD_MODES[mode])).tolist()


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_every_remainder_of_pixels_and_channels(algorithm, channels_last, any_candidate):
    rng = np.random.default_rng(0)
    for count in range(1, 2 * nk.info()["register_tile"][1] * nk.info()["lanes"] + 2):
        groups, inputs = (count, count) if algorithm == "depthwise" else (1, count % 37 + 1)
        x, weight = (
            sample(rng, (1, inputs, count % 7 + 1, count), "f4"),
            sample(rng, (count, inputs // groups, 3, 3), "f4"),
        )
        check_conv(x, weight, {"padding": "same", "groups": groups}, channels_last, algorithm)


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_images_that_span_many_bands(algorithm, channels_last, any_candidate):
    for rng in seeded(6, algorithm):
        groups, size = 18 if algorithm == "depthwise" else 1, pick(rng, (150, 70), (5, 2300), (700, 2))
        x, weight = sample(rng, (1, 18, *size), "f4"), sample(rng, (18, 18 // groups, 3, 3), "f4")
        stride = (1, 1) if algorithm == "winograd" else numbers(rng, 2, 1, 2)
        check_conv(x, weight, {"padding": "same", "groups": groups, "stride": stride}, channels_last, algorithm)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("tile", [2, 4, 6])
def test_winograd_keeps_non_finite_values_in_place(tile, value, channels_last):
    for row, column in np.ndindex(8, 8):
        x = np.ones((1, 2, 12, 12), np.float32)
        x[0, 1, row + 2, column + 2] = value
        with nk.options(winograd_tile=tile):
            y = check_conv(x, np.ones((3, 2, 3, 3), np.float32), {"activation": "relu"}, channels_last, "winograd")
        assert (~np.isfinite(y)).sum() == 3 * 9


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, "polyphase"])
def test_random_non_finite_values(algorithm, channels_last, any_candidate):
    for rng in seeded(15, algorithm):
        x, weight, settings = random_conv(rng, algorithm, np.float32, pick(rng, 2, 2, 3))
        x.flat[rng.integers(x.size, size=3)] = np.nan, np.inf, -np.inf
        check_conv(x, weight, settings, channels_last, algorithm)


def test_a_strided_plan_takes_images_in_either_memory_order():
    rng = np.random.default_rng(0)
    x, weight = sample(rng, (1, 3, 30, 30), "f4"), sample(rng, (16, 3, 7, 7), "f4")
    plan, expected = nk.ConvPlan(weight, stride=2, algorithm="polyphase"), reference.conv(x, weight, stride=(2, 2))
    for image in x, x.transpose(0, 2, 3, 1).copy().transpose(0, 3, 1, 2):
        assert_close(plan(image), expected)


@pytest.mark.parametrize("algorithm", ["direct", "im2col", "depthwise"])
def test_kernels_that_lie_mostly_in_the_padding(algorithm, channels_last, any_candidate):
    for rng in seeded(20, algorithm):
        groups = 18 if algorithm == "depthwise" else 1
        x, weight = sample(rng, (2, 18, *numbers(rng, 2, 1, 5)), "f4"), sample(rng, (18, 18 // groups, 7, 4), "f4")
        weight.flat[rng.integers(weight.size, size=3)] = pick(rng, 1, np.inf, np.nan)
        settings = {
            "padding": "same",
            "dilation": numbers(rng, 2, 1, 6),
            "stride": numbers(rng, 2, 1, 2),
            "groups": groups,
        }
        check_conv(x, weight, settings | {"bias": pick(rng, None, sample(rng, 18, "f4"))}, channels_last, algorithm)


@pytest.mark.parametrize("dtype", ["f4", "f8", "i2"])
def test_tiny_images(dtype, channels_last, any_candidate):
    for rng in seeded(60, dtype, channels_last):
        check_tiny_images(rng, dtype, channels_last, pick(rng, np.asarray, functools.partial(disguise, rng)))


@pytest.mark.parametrize("algorithm", ["direct", "im2col"])
def test_images_of_one_pixel(algorithm, channels_last, any_candidate):
    for rng in seeded(20, algorithm):
        groups, taps = pick(rng, 1, 3), pick(rng, 1, 3)
        x, weight = (
            sample(rng, (pick(rng, 1, 3, 40), 21, 1, 1), "f4"),
            sample(rng, (18, 21 // groups, taps, taps), "f4"),
        )
        settings = {"padding": "same", "groups": groups, "padding_mode": pick(rng, *reference.PAD_MODES)}
        check_conv(x, weight, settings, channels_last, algorithm, functools.partial(disguise, rng))


def test_a_plan_keeps_the_taps_apart_that_each_shape_uses():
    rng = np.random.default_rng(0)
    weight = sample(rng, (64, 64, 1, 9), "f4")
    plan = nk.ConvPlan(weight, stride=(1, 2), padding="same", layout="NHWC")
    for width in 1, 2, 3, 4, 30:
        x = sample(rng, (1, 64, 40, width), "f4")
        assert_close(restore(plan(arrange(x, True)), True), reference.conv(x, weight, None, (1, 2), "same"))
    x, costs = np.ones((64, 33, 33), "f4"), []
    for dilation in 2, 36:
        plan = nk.ConvPlan(np.ones((64, 64, 3, 3), "f4"), padding="same", dilation=dilation)
        costs.append(nk.explain(plan, x).costs["direct", None])
    assert costs[1] < costs[0] / 4


@pytest.mark.parametrize("kernel", WINOGRAD_TILES, ids=str)
@pytest.mark.parametrize(
    ("channels", "outputs", "side"), [(2, 1, 7), (64, 2, 8), (128, 64, 36), (512, 32, 24), (4096, 16, 12)]
)
def test_every_tile_on_offer_keeps_the_error_bound(kernel, channels, outputs, side):
    rng = np.random.default_rng(1)
    x, weight = sample(rng, (1, channels, side, side), "f4"), sample(rng, (outputs, channels, *kernel), "f4")
    expected = reference.conv(x, weight, padding="same")
    for tile in [tile for name, tile in nk.explain(nk.conv2d, x, weight, padding="same").costs if name == "winograd"]:
        with nk.options(winograd_tile=tile):
            check_conv(x, weight, {"padding": "same"}, False, "winograd", expected=expected)


@pytest.mark.parametrize("kernel", [(3, 3), (5, 5), (7, 7), (1, 7)], ids=str)
def test_the_error_bound_holds_under_a_clamping_activation(kernel):
    rng = np.random.default_rng(0)
    x, weight = sample(rng, (4, 16, 48, 48), "f4"), sample(rng, (64, 16, *kernel), "f4")
    check_conv(x, weight, {"padding": "same", "activation": "relu6"}, False)
    assert ("winograd" in nk.explain(nk.conv2d, x, weight, activation="relu6").rejected) == (kernel == (7, 7))


@pytest.mark.parametrize(
    ("x", "taps", "settings", "expected"),
    [
        ([1, 2, 3, 4], [1, 10], {"padding": "same"}, [21, 32, 43, 4]),
        ([1, 2, 3, 4], [1, 10], {"padding": "SAME_LOWER"}, [10, 21, 32, 43]),
        ([1, 2, 3, 4, 5], [1, 1, 1], {"padding": "same", "dilation": 2}, [4, 6, 9, 6, 8]),
        (range(1, 9), [1], {"padding": "same", "stride": 4}, [1, 5]),
        (np.uint8([200, 200]), np.uint8([1, 1]), {}, [400]),
        (np.int8([1]), np.int8([1]), {"bias": 2**31 - 1}, [2**31]),
        (np.full(40_000, 255, np.uint8), np.full(40_000, 255, np.uint8), {}, [255 * 255 * 40_000]),
        ([2**62], [4], {}, [0]),
        ([1j], [1j], {}, [-1]),
        ([1, 2], [1, 1], {"dilation": 2**31 - 1, "padding": "same_lower"}, [0, 0]),
        ([3], [2], {"stride": 2**31 - 1}, [6]),
    ],
)
def test_known_values(x, taps, settings, expected):
    assert nk.conv1d(x, taps, **settings).tolist() == expected


def test_spatial_weight_filters_every_plane(channels_last):
    rng = np.random.default_rng(0)
    x, kernel = sample(rng, (2, 3, 9, 11), "f4"), sample(rng, (3, 2), "f4")
    y = nk.conv2d(arrange(x, channels_last), kernel, 0.5, stride=2, layout=layout_of(2, channels_last))
    expected = reference.conv(x, np.tile(kernel, (3, 1, 1, 1)), 0.5, (2, 2), groups=3)
    assert y.dtype == np.float32
    assert_close(restore(y, channels_last), expected)
    assert_close(nk.conv2d(x[1, 2], kernel, 0.5, stride=2), expected[1, 2])


def test_plan_copies_weights_and_plain_calls_do_not_cache_them():
    x, weight, bias = np.ones((8, 9, 9)), np.ones((8, 8, 3, 3)), np.ones(8)
    plan, before = nk.ConvPlan(weight, bias), nk.conv2d(x, weight, bias)
    weight *= 2
    bias *= 2
    assert_close(plan(x), before)
    assert_close(nk.conv2d(x, weight, bias), 2 * before)


def test_plan_takes_any_shape_dtype_and_options(channels_last):
    rng = np.random.default_rng(0)
    weight, bias = sample(rng, (20, 18, 3, 3), "f4"), sample(rng, 20, "f4")
    plan = nk.ConvPlan(
        weight.transpose(2, 3, 1, 0),
        bias,
        padding=1,
        layout=layout_of(2, channels_last),
        weight_layout="HWIO",
        activation="relu",
    )
    for dtype, side, tile in [("f4", 20, 2), ("f4", 20, 4), ("f8", 9, 4), ("f4", 1, None), ("i1", 5, None)]:
        x = sample(rng, (2, 18, side, side), dtype)
        with nk.options(winograd_tile=tile):
            y = plan(arrange(x, channels_last), residual=1)
        assert_close(
            restore(y, channels_last), reference.conv(x, weight, bias, padding="same", activation="relu", residual=1)
        )


def test_plan_pickles_as_its_arguments():
    plan, x = nk.ConvPlan(np.arange(6.0).reshape(2, 1, 3), [1, 2], 2, "same", activation=(0, 20)), [[1, 2, 3]]
    before = pickle.dumps(plan)
    assert plan(x).tolist() == pickle.loads(before)(x).tolist() == [[6, 4], [16, 20]]
    assert len(pickle.dumps(plan)) == len(before)


def test_stored_pickle_of_format_1_opens():
    plan = pickle.loads((ROOT / "tests/data/plan-format-1.pickle").read_bytes())
    assert plan([[1, 2, 3]]).tolist() == [[6, 4], [16, 20]]
    with pytest.raises(ValueError, match="Upgrade"):
        plan.__setstate__({"version": 2})
