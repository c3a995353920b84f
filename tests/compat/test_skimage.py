"""`block_reduce` gives what scikit-image's gives."""

import warnings

import numpy as np
import pytest
import skimage.measure

from numbakernels.compat.skimage import block_reduce

from ..support import assert_close, disguise, numbers, pick, sample, seeded
from .support import assert_same

FUNCTIONS = np.sum, np.mean, np.max, np.min, np.nansum, np.nanmean, np.nanmax, np.nanmin, np.median, np.std


@pytest.mark.parametrize("func", FUNCTIONS)
def test_random_block_reduce(func):
    for rng in seeded(30, func.__name__):
        ndim, dtype = pick(rng, 1, 2, 2, 3, 4), pick(rng, "f4", "f8", "u1", "?", "i4", "i8")
        x = sample(rng, numbers(rng, ndim, 1, (200, 40, 14, 6)[ndim - 1]), dtype)
        if x.dtype.kind == "f":
            x[rng.random(x.shape) < pick(rng, 0, 0.3)] = np.nan
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            assert_same(
                block_reduce,
                skimage.measure.block_reduce,
                disguise(rng, x),
                pick(rng, 2, 4, numbers(rng, ndim, 1, 5)),
                func,
                pick(rng, 0, 1),
            )


@pytest.mark.parametrize("func", [np.mean, np.median, np.max])
def test_block_reduce_edges(func):
    x = sample(np.random.default_rng(0), (7, 10), "f8")
    expected = np.array([[func(x[i : i + 3, j : j + 4]) for j in range(0, 10, 4)] for i in range(0, 7, 3)])
    assert_close(block_reduce(x, (3, 4), func, edge="partial"), expected)
    assert_close(block_reduce(x, (3, 4), func, edge="trim"), expected[:2, :2])
    assert block_reduce(x, 2, np.sum, func_kwargs={"dtype": np.float32}).dtype == np.float32
