"""Large inputs run band by band. `test_random_graphs.py` has the many small cases."""

import numpy as np
import pytest

import numbakernels as nk

from ..support import assert_close, sample, seeded
from .graphs import force_bands


def _weight(outputs, inputs, *kernel):
    return sample(np.random.default_rng(0), (outputs, inputs, *kernel), "f4") / (3 * inputs**0.5)


FIRST, MIDDLE, JOINED, LAST = (_weight(*pair, 3, 3) for pair in [(16, 1), (16, 16), (16, 32), (1, 16)])
UP = _weight(16, 16, 2, 2)


def denoiser(x):
    y = nk.conv2d(x, FIRST, padding=1, activation="relu")
    for _ in range(5):
        y = nk.conv2d(y, MIDDLE, padding=1, activation="relu")
    return x - nk.conv2d(y, LAST, padding=1)


def u_net(x):
    skip = nk.conv2d(x, FIRST, padding=1, activation="relu")
    deep = nk.conv2d(nk.max_pool2d(skip, 2), MIDDLE, padding=1, activation="relu")
    deeper = nk.conv2d(nk.avg_pool2d(deep, 2), MIDDLE, padding=1)
    deep = deep + nk.interpolate(deeper, scale_factor=2, mode="bilinear")
    joined = np.concatenate([skip, nk.conv_transpose2d(deep, UP, stride=2)], 1)
    return nk.conv2d(nk.conv2d(joined, JOINED, padding=1), LAST, padding=1)


@pytest.mark.long
@pytest.mark.parametrize("function", [denoiser, u_net])
def test_the_memory_does_not_grow_with_the_height(function):
    network = nk.compile(function)
    reports = [nk.explain(network, np.broadcast_to(np.float32(0), (1, 1, rows, 4096))) for rows in (8400, 9000)]
    assert reports[0].buffer_bytes == reports[1].buffer_bytes < 150e6  # one whole array has over 2,000 MB
    assert all("bands" in row.kernel for row in reports[1].rows)


@pytest.mark.long
@pytest.mark.parametrize("function", [denoiser, u_net])
def test_an_image_beyond_the_limit_equals_its_function(function):
    network, x = nk.compile(function), sample(np.random.default_rng(0), (1, 1, 1400, 1600), "f4")
    assert "bands" in nk.explain(network, x).rows[0].kernel
    assert_close(network(x), function(x), bound=1e-4)


def test_a_large_batch_is_cut_between_its_images():
    rows = nk.explain(nk.compile(denoiser), np.broadcast_to(np.float32(0), (64, 1, 256, 256))).rows
    assert all(row.kernel.endswith(" in 32 bands") for row in rows[:-1])


@pytest.mark.parametrize("rank", [1, 3])
def test_signals_and_volumes(monkeypatch, rank):
    convolve, pool = (getattr(nk, f"{name}{rank}d") for name in ("conv", "max_pool"))
    weight = _weight(16, 16, *[3] * rank)

    def function(x):
        return convolve(pool(np.tanh(convolve(x, weight, padding=1)), 2), weight, padding=2, dilation=2)

    for rng in seeded(4, rank):
        force_bands(monkeypatch, rng)
        network, x = nk.compile(function), sample(rng, (2, 16, 23, *[6] * (rank - 1)), "f4")
        assert_close(network(x), function(x), bound=1e-4)
        assert "bands" in nk.compare(network, x).rows[0].kernel
