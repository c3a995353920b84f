import numpy as np

import numbakernels as nk

from .. import reference
from ..support import arrange, assert_close, layout_of, numbers, pick, restore, sample


def random_case(rng, dtype):
    """The positions are exact in any float type, and many lie on a cell or halfway between two."""
    rank, images = pick(rng, 1, 2, 2, 2, 3), pick(rng, 1, 2)
    longest = {1: 300, 2: 24, 3: 6}[rank]
    x = sample(rng, (images, pick(rng, 1, 3, 16, 37, 70), *numbers(rng, rank, 1, longest)), dtype)
    steps, reach = pick(rng, 4, 64), pick(rng, 1, 2, 7)
    grid = rng.integers(-steps * reach, steps * reach + 1, (images, *numbers(rng, rank, 1, longest), rank)) / steps
    settings = {
        "mode": pick(rng, "nearest", "bilinear", "bicubic"),
        "padding_mode": pick(rng, "zeros", "border", "reflection"),
        "align_corners": pick(rng, False, True),
    }
    return x, grid.astype(dtype if x.dtype.kind == "f" else "f4"), settings


def check_grid_sampling(rng, dtype, channels_last, wrap=np.asarray):
    x, grid, settings = random_case(rng, dtype)
    given, expected = wrap(arrange(x, channels_last)), reference.grid_sample(x, grid, **settings)
    out = wrap(arrange(np.zeros(expected.shape, np.result_type(x, grid)), channels_last))
    out = out if out.flags.writeable and out.dtype.isnative and rng.random() < 0.5 else None
    y = nk.grid_sample(given, wrap(grid), **settings, layout=layout_of(x.ndim - 2, channels_last), out=out)
    assert y.dtype == np.result_type(x, grid)
    assert out is None or y is out
    assert_close(restore(y, channels_last), expected, 1, context=(x.shape, grid.shape, settings))


def check_wild_positions(channels_last):
    """They read nothing outside the image."""
    x, values = np.ones((1, 3, 4, 5), "f4"), np.float32([np.nan, np.inf, -np.inf, 1e38, -1e20, 3e9, 12345.678])
    grid = np.stack(np.meshgrid(values, values), -1)[None]
    has_nan, overflows = np.isnan(grid).any(-1), ~(np.abs(grid) < 1e37).all(-1)
    for mode in "nearest", "bilinear", "bicubic":
        for padding, value, is_nan in ("zeros", 0, has_nan), ("border", 1, has_nan), ("reflection", 1, overflows):
            expected = np.where(is_nan, np.nan, value)
            y = nk.grid_sample(arrange(x, channels_last), grid, mode, padding, layout=layout_of(2, channels_last))
            assert_close(restore(y, channels_last), np.stack([expected] * 3, 1), context=(mode, padding))
