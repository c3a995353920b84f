"""`nan_policy="omit"` against plain NumPy, and `astropy.convolve` against Astropy."""

import math
import warnings

import astropy.convolution
import numpy as np
import pytest
from astropy import units

import numbakernels as nk
from numbakernels.compat import ndimage
from numbakernels.compat.astropy import convolve

from ..support import assert_close, disguise, numbers, pick, run_python, sample, seeded
from .kernels import check_means_of_valid, check_ranks_of_valid
from .support import peak_bytes


@pytest.mark.parametrize("check", [check_means_of_valid, check_ranks_of_valid])
def test_random_filters(check, any_tiles):
    for rng in seeded(100, check.__name__):
        check(rng, pick(rng, "f4", "f8"))


def test_known_values():
    x, omit = np.array([1, np.nan, 4, np.nan, np.nan, np.nan, 7]), {"nan_policy": "omit"}
    assert_close(ndimage.uniform_filter1d(x, 3, **omit), np.array([1, 2.5, 4, 4, np.nan, 7, 7]))
    assert_close(ndimage.median_filter(x, 3, **omit), np.array([1, 4, 4, 4, np.nan, 7, 7]))
    assert_close(ndimage.minimum_filter1d(x, 3, **omit), np.array([1, 1, 4, 4, np.nan, 7, 7]))
    assert_close(ndimage.maximum_filter1d(-x, 3, **omit), -np.array([1, 1, 4, 4, np.nan, 7, 7]))
    assert_close(ndimage.gaussian_filter1d(np.ones(5), 2, mode="constant", cval=np.nan, **omit), np.ones(5))
    without_padding = {"output": float, "mode": "constant", "cval": np.nan, **omit}
    assert_close(ndimage.uniform_filter([1, 2, 6], 3, **without_padding), np.array([1.5, 3, 4]))
    assert_close(ndimage.median_filter([1, 2, 6], 3, **without_padding), np.array([2.0, 2, 6]))
    assert ndimage.uniform_filter([1, 2, 6], 3, **omit).tolist() == [1, 3, 4]


@pytest.mark.parametrize(
    ("x", "settings", "message"),
    [
        (np.ones(3), {"nan_policy": "skip"}, "nan_policy"),
        (np.ones(3), {"order": 1}, "order=0"),
        (np.ones(3), {"output": int}, "result of floats"),
        (np.ones(3, complex), {}, "real input"),
        (np.ones(3, int), {"cval": np.nan}, "result of floats"),
    ],
)
def test_what_cannot_omit_is_refused(x, settings, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ndimage.gaussian_filter(x, 1, **{"nan_policy": "omit"} | settings)


def test_no_temporary_is_as_large_as_the_image():
    x = sample(np.random.default_rng(0), (2000, 2000), "f4")
    x[x > 1.5] = np.nan
    for call in (
        lambda: ndimage.gaussian_filter(x, 3, nan_policy="omit"),
        lambda: ndimage.median_filter(x, 3, nan_policy="omit"),
        lambda: convolve(x, np.ones((5, 5)), None, preserve_nan=True),
    ):
        with nk.options(threads=2):
            call()
            assert peak_bytes(call) < 1.2 * x.nbytes


def outcome(function, *args, **keywords):
    with warnings.catch_warnings(record=True, action="always") as caught, np.errstate(all="ignore"):
        try:
            return function(*args, **keywords), [each.category for each in caught]
        except (ValueError, astropy.convolution.utils.KernelSizeError) as error:
            return None, type(error)


def test_random_calls_are_astropys(any_tiles):
    for rng in seeded(200, "astropy"):
        ndim, dtype = pick(rng, 1, 2, 2, 3), pick(rng, "f4", "f8", "f8", "u1")
        x = sample(rng, numbers(rng, ndim, 2, (200, 40, 10)[ndim - 1]), dtype)
        holes = rng.random(x.shape) < pick(rng, 0, 0.1, 0.8)
        kernel = rng.random([2 * side + 1 for side in numbers(rng, ndim, 0, 3)]) - pick(rng, 0, 0, 0, 2)
        kernel *= rng.random(kernel.shape) < pick(rng, 1, 0.5)
        kernel = pick(rng, kernel, kernel, math.prod(np.ix_(*map(rng.random, kernel.shape))))  # one that separates
        settings = {
            "boundary": pick(rng, None, "fill", "extend", "wrap"),
            "fill_value": pick(rng, 0, 2.5, np.nan),
            "nan_treatment": pick(rng, "interpolate", "interpolate", "fill"),
            "normalize_kernel": pick(rng, True, False),
            "preserve_nan": pick(rng, True, False),
        }
        x, settings["mask"] = pick(
            rng,
            (disguise(rng, np.where(holes, np.nan, x)), None),
            (disguise(rng, x), holes),
            (np.ma.array(x, mask=holes), None),
        )
        (ours, our_signs), (theirs, their_signs) = (
            outcome(function, x, kernel, **settings) for function in (convolve, astropy.convolution.convolve)
        )
        assert our_signs == their_signs, settings
        if theirs is not None:
            assert ours.dtype == theirs.dtype
            assert_close(ours.astype(ours.dtype.name), theirs.astype(ours.dtype.name), 255, context=(x.shape, settings))


def test_kernel_objects_and_units():
    x, kernel = np.array([[1, np.nan, 3], [4, 5, 6]]) * units.m, astropy.convolution.Gaussian2DKernel(1)
    assert units.allclose(convolve(x, kernel, "wrap"), astropy.convolution.convolve(x, kernel, "wrap"))
    assert convolve(x.value.astype(np.longdouble), kernel).dtype == np.longdouble
    assert nk.explain(convolve, x.value, kernel).algorithm == "passes"


def test_a_zero_sum_kernel_is_checked_against_each_image():
    edges = np.array([1.0, 0, -1])
    assert convolve(np.array([1.0, 2, 4]), edges, normalize_kernel=False).tolist() == [2, 3, -2]
    with pytest.raises(ValueError, match="cannot interpolate"):
        convolve(np.array([1, np.nan, 4]), edges, normalize_kernel=False)


@pytest.mark.long
def test_astropys_own_tests_pass():
    """Our messages are in our own words, so only the types of errors and warnings count. One test wants 4-D refused."""
    source = """
        import os, sys, pytest, astropy.convolution, numbakernels as nk
        from numbakernels._backends import cache
        astropy.convolution.convolve = sys.modules["astropy.convolution.convolve"].convolve = nk.compat.astropy.convolve
        pytest.raises, pytest.warns = (lambda kind, match=None, of=of: of(kind) for of in (pytest.raises, pytest.warns))
        names = "convolve", "convolve_kernels", "convolve_nddata", "kernel_class"
        options = ["-q", "--tb=line", "-c", os.devnull, "-p", "no:cacheprovider", "--noconftest"]
        options += ["-k", "not NotImplementedError"]
        status = pytest.main(["--pyargs", *(f"astropy.convolution.tests.test_{name}" for name in names), *options])
        assert len(cache.programs._recent | cache.programs._older) > 50
        sys.exit(status)
    """
    assert " passed" in run_python(source).stdout
