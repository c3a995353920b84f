import functools

import numpy as np
import pytest

import numbakernels as nk

from ..checks.patches import check_adjoint, check_im2col
from ..support import disguise, seeded


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "?", "i1", "u2", "c8", "c16", "g"])
def test_random_im2col(dtype, channels_last, any_candidate):
    for rng in seeded(60 if dtype == "f4" else 15, dtype, channels_last):
        check_im2col(rng, dtype, channels_last, functools.partial(disguise, rng))


@pytest.mark.parametrize("dtype", ["f4", "f8", "f2", "i1", "c8"])
def test_col2im_is_the_adjoint(dtype, channels_last):
    for rng in seeded(25, dtype, channels_last):
        check_adjoint(rng, dtype, channels_last, functools.partial(disguise, rng))


@pytest.mark.parametrize(("kernel", "path"), [(3, "3x3"), (1, "pointwise"), ((5, 6), "whole"), (2, "general")])
def test_fast_paths_need_every_side_unpadded(kernel, path):
    x = np.ones((2, 5, 6))
    assert nk.explain(nk.im2col, x, kernel).algorithm == path
    for side in np.eye(4, dtype=int):
        assert nk.explain(nk.im2col, x, kernel, padding=side.reshape(2, 2)).algorithm == "general"


@pytest.mark.parametrize("value", [0.5, 256, -1, np.nan, 1j, [1, 2]])
def test_pad_value_must_fit_the_dtype(value):
    with pytest.raises(ValueError, match="im2col: pad_value"):
        nk.im2col(np.ones((1, 3, 3), np.uint8), 2, padding=1, pad_value=value)
