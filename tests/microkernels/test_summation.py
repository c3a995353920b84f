"""Sums of very many equal terms, whose rounding errors all lean the same way."""

import numpy as np
import pytest

import numbakernels as nk
from numbakernels.compat import ndimage, signal

from .. import reference
from ..checks.summation import check_banked_sums
from ..support import arrange, assert_close, layout_of, sample

floats = pytest.mark.parametrize("dtype", ["f4", "f8"])


def assert_all(y, value):
    assert_close(y, np.full(y.shape, value))


def test_a_box_mean_as_large_as_the_plane():
    x = 1000 + sample(np.random.default_rng(0), (1001, 1001), "f4")
    box = np.full(x.shape, 1 / x.size, "f4")
    assert_all(nk.conv2d(x, box), x.mean(dtype=float))
    assert_all(signal.convolve2d(x, box, "valid"), x.mean(dtype=float))


@floats
@pytest.mark.parametrize(
    ("algorithm", "kernel"),
    [("depthwise", (1, 150_000)), ("depthwise", (20_000, 3)), ("direct", (1, 1_500_000)), ("im2col", (1, 1_500_000))],
)
def test_convolutions(algorithm, kernel, dtype, channels_last, any_candidate):
    x, weight = np.full((1, 2, kernel[0], kernel[1] + 2), 1.1, dtype), np.ones((2, 1, *kernel), dtype)
    for _ in range(3):
        y = nk.conv2d(
            arrange(x, channels_last), weight, groups=2, algorithm=algorithm, layout=layout_of(2, channels_last)
        )
        assert_all(y, x.item(0) * weight[0].size)


@floats
@pytest.mark.parametrize("shape", [(1, 3_000_000), (3_000_000, 1), (1500, 1500)], ids=str)
def test_pools(shape, dtype, channels_last):
    x, layout = arrange(np.full((1, 2, *shape), 1.1, dtype), channels_last), layout_of(2, channels_last)
    for given in (x, x.astype(x.dtype.newbyteorder())):
        for algorithm in ("vector", "general"):
            assert_all(nk.adaptive_avg_pool2d(given, 1, layout=layout, algorithm=algorithm), x.item(0))
    assert_all(nk.rms_pool2d(x, shape, layout=layout), x.item(0))


def test_a_dilated_average_on_the_stencil():
    assert_all(nk.avg_pool1d(np.full(400_000, 1.1), 200_000, 1, dilation=2, algorithm="vector"), 1.1)


def test_col2im(channels_last):
    side = 70
    columns = np.full((2 * side**2, side**2), 1.1, "f4")
    y = nk.col2im(
        columns.T if channels_last else columns, 1, side, padding=side - 1, layout=layout_of(2, channels_last)
    )
    assert_all(y, columns.item(0) * side**2)


def test_uniform_filter():
    assert_all(ndimage.uniform_filter(np.full(300_000, 1.1), 200_001), 1.1)


def test_banked_sums_of_random_data(channels_last, any_candidate):
    for seed in range(3):
        check_banked_sums(np.random.default_rng(seed), channels_last)


def test_winograd_over_many_blocks_of_channels():
    rng = np.random.default_rng(0)
    x, weight = sample(rng, (1, 2200, 12, 12), "f4"), sample(rng, (16, 2200, 3, 3), "f4")
    x[0, 5, 0, 0] = np.nan
    assert_close(nk.conv2d(x, weight, algorithm="winograd"), reference.conv(x, weight))
