"""Operands of their own dtypes and strides give what clean copies give, and are never copied whole."""

import functools
import tracemalloc

import numpy as np
import pytest

import numbakernels as nk
from numbakernels.compat import ndimage, signal
from numbakernels.compat.skimage import block_reduce

from ..checks.conv import ALGORITHMS
from ..checks.conversion import (
    check_every_half,
    check_mixed_convolution,
    check_other_operations,
)
from ..support import (
    arrange,
    assert_close,
    layout_of,
    run_python,
    sample,
    seeded,
)

REAL_DTYPES = "?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"


def test_every_half_is_read_and_rounded_as_numpy_does():
    check_every_half()


def test_halves_without_the_cpus_help():
    source = "from tests.checks.conversion import check_every_half; check_every_half()"
    run_python(source, NUMBAKERNELS_ISA="generic", NUMBA_CPU_NAME="generic")


@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_each_dtype_in_both_byte_orders(dtype):
    x = sample(np.random.default_rng(0), 75, dtype)
    for given in (x, x.astype(x.dtype.newbyteorder())):
        for part in (given, given[::-2], given[:3]):
            np.testing.assert_array_equal(nk.conv1d(part, [1.0]), part.astype(float))


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_random_mixed_convolutions(algorithm, channels_last, any_candidate):
    for rng in seeded(15, "mixed", algorithm, channels_last):
        check_mixed_convolution(rng, algorithm, channels_last)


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
