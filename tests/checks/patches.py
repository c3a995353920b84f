import numpy as np

import numbakernels as nk

from .. import reference
from ..support import arrange, layout_of, pick, random_windows, restore, sample


def as_columns(patches, channels_last, bias_column=False):
    """From the reference's (N, C, taps, L)."""
    n, _, _, count = patches.shape
    rows = (patches.swapaxes(1, 2) if channels_last else patches).reshape(n, -1, count)
    rows = np.concatenate([rows, np.ones_like(rows[:, :1])], 1) if bias_column else rows
    return rows.swapaxes(1, 2) if channels_last else rows


def random_patches(rng, dtype):
    rank = pick(rng, 1, 2, 2, 2, 3)
    sizes, kernel, settings = random_windows(rng, rank)
    if rng.random() < 0.4:  # the fast paths
        sizes = tuple(size + 2 for size in sizes)
        kernel = pick(rng, (1,) * rank, (3,) * rank, sizes if max(sizes) < 12 else (3,) * rank)
        settings |= {"padding": "valid", "dilation": (1,) * rank}
    return sample(rng, (pick(rng, 1, 2), pick(rng, 1, 3, 37), *sizes), dtype), kernel, settings


def check_im2col(rng, dtype, channels_last, wrap):
    x, kernel, settings = random_patches(rng, dtype)
    pad_value, bias_column = pick(rng, 0, sample(rng, 1, dtype)[0]), rng.random() < 0.3
    given, layout = wrap(arrange(x, channels_last)), layout_of(len(kernel), channels_last)
    columns = nk.im2col(given, kernel, **settings, layout=layout, pad_value=pad_value, bias_column=bias_column)
    expected = as_columns(reference.im2col(x, kernel, **settings, pad_value=pad_value), channels_last, bias_column)
    np.testing.assert_array_equal(columns, expected, strict=True, err_msg=str((x.shape, kernel, settings)))
    assert not np.shares_memory(columns, given)


def check_adjoint(rng, dtype, channels_last, wrap):
    """<im2col(x), c> == <x, col2im(c)>, on small whole numbers so that it is exact."""
    x, kernel, settings = random_patches(rng, "i1")
    patches = as_columns(reference.im2col(x.astype(np.int64), kernel, **settings), channels_last)
    columns = (rng.integers(-1, 2, patches.shape) * (1 + 2j if dtype == "c8" else 1)).astype(dtype)
    image = nk.col2im(wrap(columns), x.shape[2:], kernel, **settings, layout=layout_of(len(kernel), channels_last))
    assert image.dtype == (np.int64 if dtype == "i1" else dtype)
    assert (restore(image, channels_last) * x.astype(np.int64)).sum() == (patches * columns).sum()
