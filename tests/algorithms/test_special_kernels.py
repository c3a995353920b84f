"""Kernels that random layers seldom reach. The guard-page and Arm runs use these checks too."""

import functools

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._algorithms.winograd.blocking import Schedule

from .. import reference
from ..checks.pool import check_pool
from ..checks.special_kernels import (
    check_crowded_patches,
    check_dilated_depthwise,
    check_groups_of_vectors,
    check_large_windows,
    check_lone_window,
    check_narrow,
    check_planes_in_place,
    check_reordering,
    check_rows_apart,
    check_signals_in_place,
    check_weights_in_registers,
    check_winograd_schedules,
    check_zones,
    preferring,
)
from ..support import (
    assert_close,
    check_conv,
    disguise,
    layout_of,
    pick,
    sample,
    seeded,
)

HAS_32_REGISTERS = nk.info()["isa"] in ("avx512", "neon", "sve")


def some_disguise(rng):
    return pick(rng, np.asarray, functools.partial(disguise, rng))


@pytest.mark.parametrize("dtype", ["f4", pytest.param("f8", marks=pytest.mark.long)])
def test_planes_in_place(dtype):
    windows = {"windows": [(3, 1), (3, 2)]} if dtype == "f8" else {}
    ran = [check_planes_in_place(rng, dtype, wrap=some_disguise(rng), **windows) for rng in seeded(50, dtype)]
    assert any(ran) == (nk.info()["isa"] in ("avx2", "avx512", "sve"))


def test_signals_in_place():
    ran = [check_signals_in_place(rng, "f4") for rng in seeded(30)]
    assert all(ran) == (nk.info()["isa"] in ("avx2", "avx512", "sve"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_narrow_outputs_and_groups(dtype, channels_last):
    ran = [check_narrow(rng, dtype, channels_last, some_disguise(rng)) for rng in seeded(30, dtype, channels_last)]
    assert any(ran) == (nk.info()["isa"] != "sve")


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_dilated_depthwise_layers(dtype, channels_last):
    ran = [check_dilated_depthwise(rng, dtype, channels_last) for rng in seeded(40, dtype)]
    assert all(ran) == (channels_last or nk.info()["isa"] in ("avx2", "avx512", "sve"))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_transposed_planes_run_with_channels_last(dtype):
    assert all(check_reordering(rng, dtype) for rng in seeded(25, dtype))


@pytest.mark.parametrize(("taps", "dilation"), [((3, 3, 3), 6), ((5, 5), 8), ((7, 7), 6)])
def test_zones_keep_few_copies_of_the_weights(taps, dilation):
    weight, x = np.ones((64, 64, *taps), "f4"), np.ones((1, *[dilation * n - 2 for n in taps], 64), "f4")
    plan = nk.ConvPlan(weight, padding="same", dilation=dilation, layout=layout_of(len(taps), True), algorithm="direct")
    assert plan(x).max() == weight[0].size
    assert sum(constant.nbytes for constant in plan._constants.values()) < 6.1 * weight.nbytes


def test_winograd_schedules(channels_last):
    ran = [check_winograd_schedules(rng, "f4", channels_last) for rng in seeded(25, channels_last)]
    assert set().union(*ran) == set(Schedule)


@pytest.mark.parametrize("dtype", ["f4", pytest.param("f8", marks=pytest.mark.long)])
def test_weights_transformed_in_registers(dtype, channels_last):
    ran = [check_weights_in_registers(rng, dtype, channels_last, some_disguise(rng)) for rng in seeded(12, dtype)]
    assert all(ran) == HAS_32_REGISTERS


@pytest.mark.skipif(not HAS_32_REGISTERS, reason="the kernel needs them")
def test_weights_transformed_in_registers_mend_sums_that_climb_and_fall_within_a_slab():
    """The pixels pass their test and the final sums are zero, so only the samples of the running sums can show it."""
    rng, x, weight = np.random.default_rng(0), np.zeros((1, 2048, 10, 10), "f4"), np.zeros((16, 2048, 3, 3), "f4")
    x[:, :64], weight[:, :32] = rng.integers(90, 99, (10, 10)), rng.integers(90, 99, (16, 32, 3, 3))
    weight[:, 32:64] = -weight[:, :32]
    with preferring(rng, "winograd_in_registers") as taken:
        assert not nk.conv2d(x, weight, algorithm="winograd").any()
    assert taken


@pytest.mark.skipif(not HAS_32_REGISTERS, reason="the kernel needs them")
@pytest.mark.parametrize("tiles", [1, 4, 9])
def test_weights_transformed_in_registers_need_no_mending_and_ignore_the_threads(tiles):
    """The plain sum of small whole numbers is exact, so a tile that was summed again would be too."""
    rng, results = np.random.default_rng(tiles), set()
    x, weight = rng.integers(0, 9, (tiles, 200, 6, 6)), rng.integers(-8, 9, (40, 200, 3, 3))
    for threads in 1, 2, 7:
        with preferring(rng, "winograd_in_registers") as taken, nk.options(threads=threads):
            y = nk.conv2d(np.float32(x), np.float32(weight), algorithm="winograd")
        assert taken
        results.add(y.tobytes())
    assert_close(y, expected := reference.conv(x, weight))
    assert (y != expected).any(1).all()
    assert len(results) == 1


@pytest.mark.parametrize(("kind", "dtype"), [("max", "f4"), ("max", "f2"), ("max", "i1"), ("avg", "f4"), ("avg", "f8")])
def test_large_windows(kind, dtype, channels_last):
    ran = [check_large_windows(rng, kind, dtype, channels_last, some_disguise(rng)) for rng in seeded(25, kind, dtype)]
    assert any(ran)


@pytest.mark.parametrize("kernel", ["across_channels", "pool_windows"])
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8"])
def test_groups_of_vectors(kernel, dtype):
    for rng in seeded(20, kernel, dtype):
        check_groups_of_vectors(rng, kernel, dtype)


@pytest.mark.parametrize("channels", [1024, 1031, 1093])
def test_workers_share_the_channels_of_a_lone_window(channels):
    check_lone_window(np.random.default_rng(channels), channels)


@pytest.mark.parametrize(("channels", "taps", "stride"), [(1024, 3, 1), (1024, 7, 1), (1280, 3, 2), (256, 2, 2)])
def test_windows_on_pixels_that_share_a_cache_set(channels, taps, stride):
    rng = np.random.default_rng(taps)
    x, weight = sample(rng, (1, channels, 8, 13), "f4"), sample(rng, (channels, 1, taps, taps), "f4")
    window = {"stride": (stride, stride), "padding": ((taps // 2,) * 2,) * 2, "dilation": (1, 1)}
    windows, settings = reference.sliding_windows(x.shape[2:], (taps, taps), **window), window | {"groups": channels}
    residual = sample(rng, reference.conv(x, weight, **settings).shape, "f4")
    epilogue = {"bias": sample(rng, channels, "f4"), "residual": residual, "activation": "relu"}
    with preferring(rng, "across_channels"):
        check_conv(x, weight, settings | epilogue, True, "depthwise", np.asarray)
        for name in "max", "avg":
            check_pool(rng, name, x, window | {"kernel_size": taps}, windows, True, wrap=np.asarray)


@pytest.mark.parametrize(("taps", "vectors"), [(15, 6), (21, 2), (31, 1)])
def test_a_few_channels_past_the_last_chunk_leave_its_activation_alone(taps, vectors):
    rng, channels = np.random.default_rng(taps), vectors * nk.info()["lanes"] + 3
    x, weight = sample(rng, (1, channels, 20, 20), "f4"), sample(rng, (channels, 1, taps, taps), "f4")
    check_conv(x, weight, {"padding": "same", "groups": channels, "activation": "hardswish"}, True, "depthwise")


@pytest.mark.parametrize(("algorithm", "outputs"), [("direct", 4), ("direct", 40), ("im2col", 40)])
def test_patches_of_pixels_that_share_a_cache_set(algorithm, outputs, any_candidate):
    for rng in seeded(4, algorithm):
        check_crowded_patches(rng, algorithm, outputs)


@pytest.mark.parametrize("algorithm", ["direct", "im2col", "depthwise"])
def test_random_zones_under_a_large_dilation(algorithm, channels_last):
    assert max(check_zones(rng, algorithm, channels_last) for rng in seeded(25, algorithm, channels_last)) >= 9


def test_rows_that_do_not_join():
    for rng in seeded(5):
        check_rows_apart(rng)
