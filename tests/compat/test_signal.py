"""Seeded calls that must give what `scipy.signal` and NumPy give."""

import numpy as np
import pytest
import scipy.signal

import numbakernels as nk
from numbakernels._algorithms.filter import spectra
from numbakernels.compat import numpy, signal

from ..support import assert_close, disguise, numbers, pick, sample, seeded
from .support import assert_same

PLANES = "convolve2d", "correlate2d"


@pytest.mark.parametrize("name", PLANES)
def test_random_planes(name):
    for rng in seeded(150, name):
        dtype, mode = pick(rng, "f4", "f8", "c8", "c16", "u1", "i2", "i8", "u8"), pick(rng, "full", "same", "valid")
        shapes = numbers(rng, 2, 1, pick(rng, 4, 40)), numbers(rng, 2, 1, 9)
        if mode == "valid":
            shapes = (np.maximum(*shapes), np.minimum(*shapes))[:: pick(rng, 1, -1)]
        x, kernel = disguise(rng, sample(rng, shapes[0], dtype)), sample(rng, shapes[1], pick(rng, dtype, dtype, "u1"))
        assert_same(
            getattr(signal, name),
            getattr(scipy.signal, name),
            x,
            kernel,
            mode,
            pick(rng, "fill", "wrap", "symm"),
            pick(rng, 0, 3),
        )


@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_any_rank_by_either_method(name, any_tiles):
    for rng in seeded(150, name):
        ndim, mode = pick(rng, 1, 1, 2, 3, 4), pick(rng, "full", "same", "valid")
        dtype, method = pick(rng, "f4", "f8", "c8", "u1", "i8"), pick(rng, "auto", "direct", "fft")
        shapes = [numbers(rng, ndim, 1, pick(rng, 3, (90, 40, 9, 5)[ndim - 1])) for _ in range(2)]
        if mode == "valid":
            shapes = (np.maximum(*shapes), np.minimum(*shapes))[:: pick(rng, 1, -1)]
        x, kernel = (sample(rng, shape, "i2" if dtype == "i8" else dtype).astype(dtype) for shape in shapes)
        kernel = kernel.real.astype(pick(rng, dtype, "f4")) if rng.random() < 0.2 else kernel
        wide = np.promote_types(np.result_type(x, kernel), "f8" if "f4" in (x.dtype, kernel.dtype) else "u1")
        expected = getattr(scipy.signal, name)(x.astype(wide), kernel.astype(wide), mode, "direct")
        actual = getattr(signal, name)(disguise(rng, x), disguise(rng, kernel), mode, method)
        assert actual.dtype == np.result_type(x, kernel)
        scale = float(np.abs(x).max()) * float(np.abs(kernel).max())
        assert_close(actual, expected, scale, context=(shapes, dtype, mode, method))


@pytest.mark.parametrize("name", ["fftconvolve", "oaconvolve"])
def test_the_convolutions_of_floats(name, any_tiles, monkeypatch):
    monkeypatch.setattr(spectra, "_SLICE_CELLS", 30)
    monkeypatch.setattr(spectra, "_LEAST_BLOCK", 4)
    monkeypatch.setattr(spectra, "_KERNELS_IN_A_BLOCK", 2)
    for rng in seeded(200, name):
        ndim, mode = pick(rng, 1, 2, 2, 3), pick(rng, "full", "same", "valid")
        shapes = np.array([numbers(rng, ndim, 1, pick(rng, 2, 5, (200, 60, 20)[ndim - 1])) for _ in range(2)])
        shapes = np.sort(shapes, 0)[:: pick(rng, 1, -1)] if mode == "valid" else shapes
        axes = pick(rng, None, rng.permutation(ndim)[: rng.integers(1, ndim + 1)].tolist())
        for axis in set(range(ndim)) - set(axes or range(ndim)):
            shapes[1, axis] = pick(rng, 1, shapes[0, axis])
        x, kernel = (sample(rng, tuple(shape), pick(rng, "f4", "f4", "f8", "c8", "u1")) for shape in shapes)
        expected = scipy.signal.fftconvolve(x, kernel, mode, axes)
        actual = getattr(signal, name)(disguise(rng, x), disguise(rng, kernel), mode, axes)
        assert actual.dtype == expected.dtype
        bound = 1e-5 if {"f", "F"} & {x.dtype.char, kernel.dtype.char} else 1e-12
        assert_close(
            actual, expected, float(np.abs(x).max()) * float(np.abs(kernel).max()), bound, (shapes, mode, axes)
        )


def test_wiener():
    for rng in seeded(40, "wiener"):
        ndim = pick(rng, 1, 2, 3)
        x = sample(rng, numbers(rng, ndim, 5, 20), pick(rng, "f8", "f8", "u1", "c16"))
        arguments = pick(rng, None, 5, numbers(rng, ndim, 2, 4)), pick(rng, None, 0.5)
        assert_close(signal.wiener(disguise(rng, x), *arguments), scipy.signal.wiener(x, *arguments), bound=1e-9)


def test_ffts_get_our_thread_count(monkeypatch):
    counts, executor, results = [], spectra.ThreadPool, []
    monkeypatch.setattr(spectra, "ThreadPool", lambda count: counts.append(count) or executor(count))
    x = sample(np.random.default_rng(0), (600, 600), "f4")
    for threads in 1, 3:
        with nk.options(threads=threads):
            results.append(signal.fftconvolve(x, x[:200, :200]).tobytes())
    assert (set(counts), results[0]) == ({1, 3}, results[1])


def test_the_cost_model_chooses_the_method():
    x = np.ones((600, 600), "f4")
    assert nk.explain(signal.convolve, x, x[:5, :5]).algorithm == "direct"
    assert nk.explain(signal.convolve, x, x[:200, :200]).algorithm == "fft"
    assert nk.explain(signal.convolve, x, x[:200, :200], method="direct").algorithm == "direct"
    assert nk.explain(signal.convolve2d, x, x[:200, :200]).algorithm == "direct"
    assert nk.explain(numpy.convolve, x.ravel(), x.ravel()).algorithm == "direct"


def test_integers_take_an_fft_only_while_it_is_exact():
    kernel = np.random.default_rng(0).integers(0, 99, 3000)
    for x in kernel[::-1].copy(), kernel[::-1] << 40:  # the same shape, dtype and kernel
        assert nk.explain(signal.convolve, x, kernel).algorithm == ("fft" if x.max() < 99 else "direct")
        assert_close(signal.convolve(x, kernel), np.convolve(x, kernel))


def test_nan_in_an_fft_warns_and_zero_taps_pass_it_on():
    with pytest.warns(RuntimeWarning, match="Use method='direct'"):
        assert np.isnan(signal.convolve([1, np.nan, 1, 1], [1.0, 2], method="fft")).all()
    for convolve in signal.convolve, numpy.convolve:
        assert np.isnan(convolve([1, np.nan, 1, 1], [1.0, 0])).tolist() == [False, True, True, False, False]


def test_floats_take_no_fft_where_scipy_takes_none():
    taken = 0
    for rng in seeded(200, "methods"):
        ndim, mode = pick(rng, 1, 1, 2, 4), pick(rng, "full", "same", "valid")
        shapes = [np.exp(rng.uniform(0, {1: 12, 2: 5, 4: 2}[ndim], ndim)).astype(int) for _ in range(2)]
        shapes = (np.maximum(*shapes), np.minimum(*shapes)) if mode == "valid" else shapes
        x, kernel = (np.ones(shape, "c16") for shape in shapes)
        if "fft" not in nk.explain(signal.convolve, x, kernel, mode).rejected:
            assert scipy.signal.choose_conv_method(x, kernel, mode) == "fft", (shapes, mode)
            taken += 1
    assert taken > 30


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e20])
def test_an_outlier_in_a_line_lands_where_the_plain_sum_puts_it(value):
    x, ones = np.ones(2000), np.ones(2000)
    x[5] = value
    for pair in (x, ones), (ones, x):
        np.testing.assert_allclose(signal.convolve(*pair), np.convolve(*pair), rtol=1e-12)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["f4", "f8", "c16"])
@pytest.mark.parametrize("values", [[np.nan], [np.inf], [1e20, 1e17], [-9999], [1e6, 300], [9.96921e30]], ids=str)
@pytest.mark.parametrize("columns", [5, 250])
def test_outliers_stay_in_their_windows_where_other_images_take_an_fft(columns, values, dtype):
    x, kernel = np.ones((400, 400), dtype), np.ones((120, 120), dtype)
    assert nk.explain(signal.convolve, x, kernel, "valid").algorithm == "fft"
    signal.convolve(x, kernel, "valid")
    for i, value in enumerate(values):
        x[:, i * columns // len(values) : columns] = value
    row = np.convolve(x[0].real.astype(float), np.full(120, 120), "valid")
    y = signal.convolve(x, kernel, "valid")
    np.testing.assert_allclose(y.real, np.broadcast_to(row, y.shape), rtol=1e-5 if dtype == "f4" else 1e-9)


def test_a_kernel_that_is_not_finite_takes_no_fft():
    x, kernel = np.ones((400, 400)), np.ones((120, 120))
    kernel[0, 0] = np.inf
    assert nk.explain(signal.convolve, x, kernel).algorithm == "direct"


def test_nan_in_an_image_smaller_than_its_kernel():
    x, kernel = np.ones((20, 2)), np.ones((3, 30))
    x[0, 0] = np.nan
    assert np.isnan(signal.convolve(x, kernel, "same")).tolist() == [[True] * 2] * 2 + [[False] * 2] * 18


@pytest.mark.parametrize("dtype", ["g", "G"])
def test_long_doubles_keep_their_digits(dtype):
    for rng in seeded(40, dtype):
        name, mode = pick(rng, "convolve", "correlate", *PLANES), pick(rng, "full", "same", "valid")
        shapes = [numbers(rng, 2, 1, 6) for _ in range(2)]
        shapes = (np.maximum(*shapes), np.minimum(*shapes)) if mode == "valid" else shapes
        x, kernel = (rng.integers(1, 9, shape).astype(dtype) / 7 for shape in shapes)
        more = (pick(rng, "fill", "wrap", "symm"), 2) if name in PLANES else ("direct",)
        expected, actual = (getattr(module, name)(x, kernel, mode, *more) for module in (scipy.signal, signal))
        np.testing.assert_allclose(actual, expected, rtol=20 * np.finfo(dtype).eps, strict=True)
    line, taps = np.ones(3, dtype).real, [np.inf, 1]
    np.testing.assert_array_equal(numpy.convolve(line, taps), np.convolve(line, taps), strict=True)


@pytest.mark.parametrize("name", numpy.__all__)
def test_numpys(name):
    for rng in seeded(150, name):
        dtype = pick(rng, "f4", "f8", "c16", "u1", "i8", "?")
        a, v = (sample(rng, int(rng.integers(1, pick(rng, 9, 400))), pick(rng, dtype, dtype, "u1")) for _ in range(2))
        for line in (a, v) if dtype[0] == "f" else ():
            if line.dtype.kind == "f" and rng.random() < 0.3:
                line[rng.integers(len(line))] = pick(rng, np.nan, np.inf)
        expected = getattr(np, name)(a, v, mode := pick(rng, "full", "same", "valid", 0, 1, 2))
        actual = getattr(numpy, name)(disguise(rng, a), disguise(rng, v), mode)
        assert actual.dtype == expected.dtype
        assert_close(actual, expected, 255 if "u1" in (a.dtype, v.dtype) else 1, context=(len(a), len(v), mode))


@pytest.mark.parametrize("name", numpy.__all__)
@pytest.mark.parametrize("arguments", [([], [1]), ([1], []), ([[1]], [1]), ([1], [1], "half"), ([1], [1], None)])
def test_numpys_refusals(name, arguments):
    with pytest.raises((ValueError, TypeError)) as theirs:
        getattr(np, name)(*arguments)
    with pytest.raises(theirs.type):
        getattr(numpy, name)(*arguments)


@pytest.mark.filterwarnings("ignore:kernel_size exceeds")
@pytest.mark.parametrize("name", ["medfilt", "medfilt2d"])
def test_medians(name):
    for rng in seeded(40, name):
        ndim = 2 if name == "medfilt2d" else pick(rng, 1, 2, 3)
        x = sample(rng, numbers(rng, ndim, 3, (200, 30, 9)[ndim - 1]), pick(rng, "f4", "f8", "u1", "u2"))
        size = pick(rng, None, 1, 5, [2 * side + 1 for side in numbers(rng, ndim, 0, 3)])
        np.testing.assert_array_equal(getattr(signal, name)(x, size), getattr(scipy.signal, name)(x, size), strict=True)


def test_known_values():
    assert np.isnan(signal.convolve([1, np.nan, 1, 1, 1], np.ones(8))).tolist() == [False] + [True] * 8 + [False] * 3
    assert signal.convolve2d([[1, 2]], np.ones((1, 5)), "same", "wrap").tolist() == [[7, 8]]
    assert signal.correlate(2j, 3j) == 6


@pytest.mark.parametrize("name", PLANES)
@pytest.mark.parametrize(
    ("dtype", "fillvalue"), [("u1", -1), ("u1", 256), ("i1", 300.0), ("u8", [-1]), ("i8", 2**63), ("i4", np.nan)]
)
def test_a_fillvalue_that_the_dtype_lacks_is_refused(name, dtype, fillvalue):
    for module in (signal, scipy.signal):
        with pytest.raises(ValueError, match="could not cast `fillvalue`"):
            getattr(module, name)(np.ones((2, 2), dtype), np.ones((2, 2), dtype), fillvalue=fillvalue)
