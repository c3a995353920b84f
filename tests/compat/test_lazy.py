"""Drop-ins on Dask arrays give lazy results, with the bits of the same call in memory."""

import math
import warnings

import dask.array as da
import numpy as np
import pytest

import numbakernels as nk
from numbakernels.compat import astropy, ndimage, numpy, signal
from numbakernels.compat.skimage import block_reduce

from ..support import assert_close, numbers, pick, run_python, sample, seeded

MODES = "reflect", "constant", "nearest", "mirror", "wrap"


def chunked(rng, x):
    """Chunks of any size, some of them empty or narrower than a window."""
    cuts = [np.sort(rng.integers(0, size + 1, rng.integers(4))) for size in x.shape]
    return da.from_array(
        x, tuple(tuple(np.diff([0, *each, size]).tolist()) for each, size in zip(cuts, x.shape, strict=True))
    )


def assert_same_bits(rng, function, x, *args, **keywords):
    lazy = function(chunked(rng, x), *args, **keywords)
    expected, context = function(x, *args, **keywords), (function.__name__, lazy.chunks, args, keywords)
    assert (type(lazy), lazy.shape, lazy.dtype) == (da.Array, expected.shape, expected.dtype), context
    np.testing.assert_array_equal(lazy.compute(scheduler="sync"), expected, str(context), strict=True)


def random_image(rng, *dtypes):
    ndim = pick(rng, 1, 2, 2, 3)
    x = sample(rng, numbers(rng, ndim, 7, (300, 100, 12)[ndim - 1]), pick(rng, *dtypes))
    sizes = numbers(rng, ndim, 1, 6)
    return x, sizes, [int(rng.integers(-(size // 2), (size - 1) // 2 + 1)) for size in sizes]


def check_ndimage(rng):
    (x, sizes, origin), mode = random_image(rng, "f4", "u1"), pick(rng, *MODES)
    modes, omit = [pick(rng, *MODES) for _ in sizes], {"nan_policy": pick(rng, "propagate", "omit")}
    if x.dtype.kind == "f":
        x[x > 2] = np.nan
    function, argument, keywords = pick(
        rng,
        (ndimage.gaussian_filter, pick(rng, 0.7, 3), {"mode": modes, **omit}),
        (ndimage.gaussian_laplace, 1, {"mode": modes}),
        (ndimage.uniform_filter, sizes, {"mode": modes, "origin": origin, "cval": 0.5, **omit}),
        (ndimage.median_filter, sizes, {"mode": mode, "origin": origin, **omit}),
        (ndimage.white_tophat, sizes, {"mode": mode, "origin": origin}),
        (ndimage.convolve, rng.random(sizes), {"mode": mode, "origin": origin, "output": np.float64}),
        (ndimage.sobel, 0, {"mode": modes}),
    )
    assert_same_bits(rng, function, x, argument, **keywords)


def check_binary(rng):
    x, sizes, origin = random_image(rng, "f4")
    mask = pick(rng, None, x < 1, chunked(rng, x < 1))
    settings = {"iterations": pick(rng, 1, 3, 0), "mask": mask, "border_value": pick(rng, 0, 1), "origin": origin}
    assert_same_bits(rng, ndimage.binary_closing, x > 0.5, np.ones(sizes), **settings)
    assert_same_bits(
        rng, pick(rng, ndimage.binary_hit_or_miss, ndimage.binary_fill_holes, ndimage.distance_transform_edt), x > 0
    )


def check_signal(rng):
    (x, sizes, _), mode = random_image(rng, "f4", "f8", "u1"), pick(rng, "full", "same", "valid")
    kernel = sample(rng, sizes, x.dtype)
    if x.ndim == 2:
        assert_same_bits(rng, signal.convolve2d, x, kernel, mode, pick(rng, "fill", "wrap", "symm"))
    assert_same_bits(rng, numpy.correlate if x.ndim == 1 else signal.correlate, x, kernel, mode)
    assert_same_bits(rng, signal.medfilt, x, 3)
    assert_same_bits(rng, signal.wiener, x, sizes, pick(rng, 0.5, rng.random(x.shape)))


def check_astropy(rng):
    x, sizes, _ = random_image(rng, "f4", "f8")
    x[x > 1] = np.nan
    settings = {"boundary": pick(rng, None, "fill", "extend", "wrap"), "mask": pick(rng, None, x < -1)}
    assert_same_bits(
        rng, astropy.convolve, x, 0.1 + rng.random([size | 1 for size in sizes]), preserve_nan=True, **settings
    )


def check_blocks(rng):
    x, sizes, _ = random_image(rng, "f4", "u1")
    func = pick(rng, np.max, np.median, np.mean)
    assert_same_bits(rng, block_reduce, x, sizes, func, edge=pick(rng, "pad", "trim", "partial"))


def check_block_sums(rng):
    """Unlike those of `sample`, these values round differently in each order of summing."""
    ndim = pick(rng, 1, 2, 2, 3, 3)
    block = [pick(rng, 1, 1, 2, 2, 3, 4, 9, 20) for _ in range(ndim)]
    shape = [int(rng.integers(side, (2000, 300, 90)[ndim - 1])) for side in block]
    x = rng.standard_normal(shape).astype(pick(rng, "f4", "f4", "f8"), order=pick(rng, "C", "C", "F"))
    func = pick(rng, np.sum, np.mean, np.nansum, np.nanmean)
    if func in (np.nansum, np.nanmean) and math.prod(block) > 1:
        x.flat[rng.integers(x.size)] = np.nan
    if rng.random() < 0.2:
        x = np.ma.masked_greater(x, 3.5)
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a partial block may be all NaN
        assert_same_bits(rng, block_reduce, x, block, func, edge=pick(rng, "pad", "trim", "partial"))


@pytest.mark.parametrize(
    "check", [check_ndimage, check_binary, check_signal, check_astropy, check_blocks, check_block_sums]
)
def test_random_calls(check):
    for rng in seeded(60 if check is check_ndimage else 20, check.__name__):
        check(rng)


def never(block):
    raise AssertionError("a chunk was computed")


def test_nothing_is_computed_and_the_chunks_stay():
    x = da.zeros((10**6, 10**6), chunks=250_000).map_blocks(never, meta=np.empty((0, 0)))
    for y in (
        ndimage.gaussian_filter(input=x, sigma=9),
        signal.convolve(x, np.ones((99, 99)), "same"),
        signal.fftconvolve(x, np.ones((99, 99)), "same"),
        astropy.convolve(x, np.ones((9, 9)), mask=x > 0),
    ):
        assert y.chunks == x.chunks
    with pytest.raises(RuntimeError, match="boundary mode"):
        ndimage.sobel(x, mode="bounce")


def test_an_output_array_is_filled_at_once():
    x, out = da.arange(4.0, chunks=2), np.empty(4)
    assert ndimage.maximum_filter(x, 3, output=out) is out
    assert out.tolist() == [1, 2, 3, 3]
    ndimage.distance_transform_edt(x, distances=out)
    assert out.tolist() == [0, 1, 2, 3]


def test_a_later_edit_to_the_kernel_changes_nothing():
    kernel, x = np.ones(3), da.ones(6, chunks=2)
    results = ndimage.convolve(x, kernel), astropy.convolve(x, kernel, "wrap", normalize_kernel=False)
    kernel[:] = 2
    assert [y.compute().tolist() for y in results] == [[3] * 6] * 2


@pytest.mark.parametrize("chunks", [(10, 400), 133])
def test_blocks_that_suit_another_kernel_have_the_same_bits(chunks):
    x = sample(np.random.default_rng(0), (400, 400), "f8")
    lazy = signal.convolve2d(da.from_array(x, chunks), x[:3, :3], "same")
    np.testing.assert_array_equal(lazy.compute(), signal.convolve2d(x, x[:3, :3], "same"))


def test_masked_chunks_are_gaps_to_astropy():
    x = da.ma.masked_equal(da.from_array([1.0, -9, 3], 1), -9)
    assert_close(nk.compat.astropy.convolve(x, [1, 1, 1], "extend").compute(), np.array([1.0, 2, 3]))


@pytest.mark.long
def test_on_a_cluster():
    source = """
        import dask.array as da, numpy as np
        from dask.distributed import Client, LocalCluster
        from numbakernels.compat import astropy, ndimage, skimage
        x = np.random.default_rng(0).random((600, 700), np.float32)
        x[x < 0.1] = np.nan
        calls = (
            lambda x: ndimage.gaussian_filter(x, 3, mode="wrap", nan_policy="omit"),
            lambda x: astropy.convolve(x, np.ones((5, 5))),
            lambda x: skimage.block_reduce(x, 7, np.max),
        )
        expected, local = [call(x) for call in calls], {"host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=2, threads_per_worker=1, **local) as cluster, Client(cluster):
            np.testing.assert_equal([call(da.from_array(x, 200)).compute() for call in calls], expected)
    """
    run_python(source)
