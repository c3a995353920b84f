"""Operands of their own dtypes and strides give what clean copies give, and are never copied whole."""

import functools
import tracemalloc

import numpy as np
import pytest

import numbakernels as nk
from numbakernels.compat import ndimage, signal
from numbakernels.compat.skimage import block_reduce

from ..api.test_conv import ALGORITHMS
from ..support import (
    arrange,
    assert_close,
    check_conv,
    disguise,
    layout_of,
    pick,
    random_conv,
    run_python,
    sample,
    seeded,
    sum_scale,
)

REAL_DTYPES = "?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"


def check_every_half():
    halves = np.arange(1 << 16).astype(np.uint16).view(np.float16)
    np.testing.assert_array_equal(nk.max_pool1d(halves, 1), halves)
    singles = nk.conv1d(halves, np.ones(1, "f4"))
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(singles, halves.astype("f4"))
        for factor in (0.5, 1.5, 1 + 2.0**-10, 3000):  # ties, subnormals and overflow
            np.testing.assert_array_equal(nk.conv1d(halves, np.float16([factor])), (singles * factor).astype("f2"))


def test_every_half_is_read_and_rounded_as_numpy_does():
    check_every_half()


def test_halves_without_the_cpus_help():
    source = "from tests.microkernels.test_conversion import check_every_half; check_every_half()"
    run_python(source, NUMBAKERNELS_ISA="generic", NUMBA_CPU_NAME="generic")


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_each_dtype_in_both_byte_orders(dtype):
    x = sample(np.random.default_rng(0), 75, dtype)
    for given in (x, x.astype(x.dtype.newbyteorder())):
        for part in (given, given[::-2], given[:3]):
            np.testing.assert_array_equal(nk.conv1d(part, [1.0]), part.astype(float))


def gapped(rng, shape, dtype):
    """An array to write to, and the larger one that it lies in."""
    steps = [pick(rng, 1, 1, 2, -1) for _ in shape]
    whole = np.full(
        [size * abs(step) + 1 for size, step in zip(shape, steps, strict=True)], 7, dtype, pick(rng, "C", "C", "F")
    )
    return whole[tuple(slice(None, None, step) for step in steps)][tuple(map(slice, shape))], whole


def check_out(rng, call, scale=0.0):
    expected = call()
    out, whole = gapped(rng, expected.shape, expected.dtype)
    assert call(out=out) is out
    assert_close(out, expected, scale)
    out[...] = 7
    assert (whole == 7).all()


def check_mixed_convolution(rng, algorithm, channels_last):
    rank = pick(rng, 1, 2, 2, 3)
    x, weight, settings = random_conv(rng, algorithm, "f4", rank)
    x = sample(rng, x.shape, pick(rng, "f2", "u1", "f4"))
    weight /= np.abs(x).max() + 1.0
    if "residual" in settings:
        residual = settings["residual"].astype(pick(rng, "f2", "f4"))
        settings["residual"] = residual[tuple(pick(rng, slice(None), slice(None), slice(1)) for _ in x.shape)]
    check_conv(x, weight, settings, channels_last, algorithm, functools.partial(disguise, rng))
    if "residual" in settings:
        settings["residual"] = arrange(settings["residual"], channels_last)
    plan = nk.ConvPlan(
        weight,
        **{k: v for k, v in settings.items() if k != "residual"},
        layout=layout_of(rank, channels_last),
        algorithm=algorithm,
    )
    check_out(
        rng, functools.partial(plan, arrange(x, channels_last), residual=settings.get("residual")), sum_scale(x, weight)
    )


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_random_mixed_convolutions(algorithm, channels_last, any_candidate):
    for rng in seeded(15, "mixed", algorithm, channels_last):
        check_mixed_convolution(rng, algorithm, channels_last)


def other_calls(rng, dtype, channels_last):
    """Each takes an array of the returned one's shape, whose two batch axes no one stride covers."""
    channels, size = pick(rng, 1, 3, 20, 150), pick(rng, (9, 11), (40, 30), (1100, 3), (3, 1100))
    size = (9, 11) if channels > 20 else size
    shape = (2, 3, *size, channels) if channels_last else (2, 3, channels, *size)
    x, layout = sample(rng, shape, dtype)[:, :2], layout_of(2, channels_last)
    weight, kernel = sample(rng, (channels, 2, 3, 2), dtype), pick(rng, 1, 3, (2, 3), size)
    indices = nk.max_pool2d(x.real, 2, return_indices=True, layout=layout)[1]

    def fold(x, **more):
        return nk.col2im(
            disguise(rng, nk.im2col(x, 3, 1, 1, 2, layout=layout)), size, 3, 1, 1, 2, layout=layout, **more
        )

    def unpool(x, **more):
        values = x[tuple(map(slice, indices.shape))]
        return nk.max_unpool2d(
            values, indices.astype(pick(rng, "i8", "u2")), 2, output_size=size, layout=layout, **more
        )

    return x, [
        functools.partial(nk.conv2d, weight=weight[0, 0], padding=1, padding_mode="reflect", layout=layout),
        functools.partial(nk.conv_transpose2d, weight=weight, stride=(2, 3), layout=layout),
        functools.partial(nk.avg_pool2d, kernel_size=3, layout=layout),
        functools.partial(nk.adaptive_avg_pool2d, output_size=pick(rng, 1, (2, 2)), layout=layout),
        functools.partial(nk.im2col, kernel_size=kernel, bias_column=rng.random() < 0.3, layout=layout),
        fold,
        unpool,
    ]


def check_other_operations(rng, dtype, channels_last):
    x, calls = other_calls(rng, dtype, channels_last)
    for call in calls:
        assert_close(call(pick(rng, x, disguise(rng, x))), call(x.copy()))
        check_out(rng, functools.partial(call, x))


@pytest.mark.parametrize("dtype", ["f2", "f4", "i1", "c16"])
def test_random_other_operations(dtype, channels_last, any_candidate):
    for rng in seeded(5, "other", dtype, channels_last):
        check_other_operations(rng, dtype, channels_last)


@pytest.mark.parametrize("dtype", ["f2", ">f4"])
def test_windows_too_large_to_convert_at_once(dtype, channels_last):
    x = arrange(sample(np.random.default_rng(0), (1, 2, 2, 70, 2300), "f2"), channels_last).astype(dtype)
    clean, layout = x.astype("f4"), layout_of(3, channels_last)
    for pool in (nk.adaptive_avg_pool3d, functools.partial(nk.rms_pool3d, ceil_mode=True)):
        size = (1, 1, 2) if pool is nk.adaptive_avg_pool3d else (2, 69, 2200)
        assert_close(pool(x, size, layout=layout), pool(clean, size, layout=layout))
    results = [nk.max_pool3d(each, (2, 34, 1100), 20, 0, (1, 2, 2), False, True, layout=layout) for each in (x, clean)]
    for given, expected in zip(*results, strict=True):
        np.testing.assert_array_equal(given, expected)


def test_indices_ignore_the_strides_of_out():
    x = sample(np.random.default_rng(0), (2, 3, 8, 8), "f4")
    out = np.empty((2, 3, 4, 8), "f4")[..., ::2]
    assert_close(nk.max_pool2d(x, 2, return_indices=True, out=out)[1], nk.max_pool2d(x, 2, return_indices=True)[1])


INPUTS = {
    "float16": lambda x: x.astype("f2"),
    "uint8": lambda x: x.astype("u1"),
    "cropped": lambda x: x[:, 1:-1, 1:-1],
    "stepped": lambda x: x[..., ::2],
}


@pytest.mark.parametrize("kind", INPUTS)
def test_a_large_input_needs_no_memory_beyond_the_result(kind, channels_last):
    x, layout = INPUTS[kind](arrange(np.ones((10, 32, 112, 112), "f4"), channels_last)), layout_of(2, channels_last)
    channels, plane = x.shape[-1 if channels_last else 1], INPUTS[kind](np.ones((1, 2000, 2000), "f4"))[0]
    weight = np.ones((channels, channels, 3, 3), "f2" if kind == "float16" else "f4")
    calls = [
        *(functools.partial(nk.conv2d, x, weight, padding=1, layout=layout, algorithm=name) for name in ALGORITHMS[:3]),
        lambda: nk.conv2d(x, weight[:, :1], padding=1, groups=channels, residual=x, layout=layout),
        lambda: nk.conv_transpose2d(x, weight, stride=2, layout=layout),
        lambda: nk.max_pool2d(x, 2, layout=layout),
        lambda: nk.rms_pool2d(x, 2, layout=layout),
        lambda: nk.adaptive_avg_pool2d(x, 1, layout=layout),
        lambda: nk.im2col(x, 2, stride=2, layout=layout),
        lambda: nk.activate(x, "relu6"),
        lambda: ndimage.correlate(x, np.ones((1, 3, 3, 1)) / 9),
        lambda: ndimage.correlate1d(x, [1, 2, 1], axis=0),
        lambda: block_reduce(x, (2, 1, 1, 1), np.max),
        lambda: ndimage.uniform_filter(x, 5, axes=[2]),
        lambda: signal.convolve2d(plane, np.ones((3, 3), "u1" if kind == "uint8" else "f4")),
    ]
    for call in calls:
        call()  # compiles, and leaves the scratch with this thread
        tracemalloc.start()
        size = call().nbytes
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak - size < 100_000, calls.index(call)
