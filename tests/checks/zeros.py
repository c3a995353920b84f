import contextlib

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._algorithms.gemm.sparse import plan

from .. import reference
from ..conftest import forget_programs
from ..support import check_conv, disguise, pick, random_windows, sample

PATTERNS = "anywhere", "whole channels", "whole pixels", "one side", "negative zeros"


@contextlib.contextmanager
def skipping_zeros_from(share):
    """Every layer that can skip zeros does so from this share on, however small it is."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(plan, "_LEAST_CYCLES", 0)
        patch.setattr(plan, "_break_even", lambda *_: share)
        forget_programs(patch)
        yield


def with_zeros(rng, x, share, pattern):
    shape = {"whole channels": (1, x.shape[1], *(1,) * (x.ndim - 2)), "whole pixels": (len(x), 1, *x.shape[2:])}
    is_zero = rng.random(shape.get(pattern, x.shape)) < share
    if pattern == "one side":
        is_zero = np.arange(x.shape[-1]) < share * x.shape[-1]
    return np.where(is_zero, -0.0 if pattern == "negative zeros" else 0, x).astype(x.dtype)


def random_sparse_layer(rng, dtype, vectors=None):
    """`x`, `weight` and the other arguments. Each number of `vectors` of outputs may need code of its own."""
    rank, lanes = pick(rng, 1, 2, 2, 2, 3), nk.info()["lanes"] * 4 // max(4, np.dtype(dtype).itemsize)
    kernel = pick(rng, (1,) * rank, (1,) * rank, (3,) * rank, (1, 2, 3)[-rank:])
    sizes, kernel, settings = random_windows(rng, rank, (150, 17, 6)[rank - 1], kernel, plain=rng.random() < 0.3)
    inputs = pick(rng, 32, 64, 128, int(rng.integers(33, 200)))
    outputs = (vectors or pick(rng, 8, 16, 20, 32)) * lanes - pick(rng, 0, 0, int(rng.integers(lanes)))
    x, weight = sample(rng, (pick(rng, 1, 1, 2), inputs, *sizes), dtype), sample(rng, (outputs, inputs, *kernel), dtype)
    x = with_zeros(rng, x, pick(rng, 0, 1, rng.random(), rng.random()), pick(rng, *PATTERNS))
    settings |= {"padding_mode": pick(rng, "zeros", *reference.PAD_MODES)}
    if rng.random() < 0.5:
        settings["residual"] = sample(rng, reference.conv(x, weight, **settings).shape, dtype)
    bias, activation = pick(rng, None, sample(rng, outputs, dtype)), pick(rng, None, "relu", "gelu")
    return x, weight, settings | {"bias": bias, "activation": activation}


def check_skipped_zeros(rng, dtype, channels_last, vectors=None):
    x, weight, settings = random_sparse_layer(rng, dtype, vectors)
    for array in x, weight:
        array.flat[rng.integers(array.size)] = pick(rng, 1, 1, 1, np.nan, np.inf)
    wrap = pick(rng, np.asarray, np.asarray, lambda array: disguise(rng, array))
    with skipping_zeros_from(pick(rng, 0, 0, 0.4)), np.errstate(invalid="ignore"):
        check_conv(x, weight, settings, channels_last, pick(rng, "auto", "direct"), wrap)
