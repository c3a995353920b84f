"""Seeded calls that must give what SciPy and scikit-image give."""

import inspect
import warnings

import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import skimage.measure

from numbakernels.compat import ndimage, signal
from numbakernels.compat.skimage import block_reduce

from ..support import assert_close, disguise, numbers, pick, run_python, sample, seeded

MODES = "reflect", "constant", "nearest", "mirror", "wrap", "grid-constant", "grid-mirror", "grid-wrap"
NAMESAKES = [(signal, scipy.signal), (ndimage, scipy.ndimage)]


def assert_same(ours, theirs, *args, **keywords):
    expected, context = theirs(*args, **keywords), ([getattr(arg, "shape", arg) for arg in args], keywords)
    actual = ours(*args, **keywords)
    assert actual.dtype == expected.dtype.newbyteorder("="), context
    narrowest = min(
        np.finfo(a.dtype).precision
        for a in (actual, *args, np.zeros(0))
        if getattr(a, "dtype", np.dtype(int)).kind in "fc"
    )
    assert_close(
        actual, expected, np.nanmax(np.abs(args[0].astype(complex)), initial=1), 20 * 10.0**-narrowest, context
    )


@pytest.mark.parametrize(("ours", "theirs"), NAMESAKES)
def test_signatures(ours, theirs):
    for name in ours.__all__:
        described = [
            [(p.name, p.kind, p.default) for p in inspect.signature(getattr(module, name)).parameters.values()]
            for module in (ours, theirs)
        ]
        assert described[0] == described[1]


@pytest.mark.parametrize("name", signal.__all__)
def test_random_signal(name):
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


def random_image(rng, *dtypes):
    ndim, dtype = pick(rng, 1, 2, 2, 3, 4), pick(rng, "f4", "f8", "u1", "i2", *dtypes)
    shape = numbers(rng, ndim, 2, (300, 40, 20, 6)[ndim - 1])
    axes = pick(rng, None, tuple(rng.permutation(ndim)[: rng.integers(1, ndim + 1)].tolist()))
    settings = {"mode": pick(rng, *MODES), "cval": pick(rng, 0.0, 2.5), "axes": axes}
    settings["output"] = pick(rng, None, None, np.float64, np.int32) if dtype[0] != "c" else None
    return disguise(rng, sample(rng, shape, dtype)), numbers(rng, len(axes or shape), 1, 6 if ndim < 4 else 3), settings


def origins(rng, sizes):
    return [int(rng.integers(-(size // 2), (size - 1) // 2 + 1)) for size in sizes]


@pytest.mark.parametrize("name", ["convolve", "correlate"])
def test_random_kernels(name):
    for rng in seeded(150, name):
        x, sizes, settings = random_image(rng, "c8")
        kernel = pick(rng, sample(rng, sizes, "f8") * (rng.random(sizes) < 0.7), np.full(sizes, 1 / np.prod(sizes)))
        if settings["output"] is None and x.dtype.kind in "fc":
            x = np.where(rng.random(x.shape) < pick(rng, 0, 0.02), np.nan, x)
            kernel = kernel * pick(rng, 1, 1 + 2j) if not np.isnan(x).any() else kernel
        shift = origins(rng, sizes) if settings["axes"] is None else 0
        assert_same(getattr(ndimage, name), getattr(scipy.ndimage, name), x, kernel, origin=shift, **settings)


@pytest.mark.parametrize("name", ["convolve1d", "correlate1d"])
def test_random_lines(name):
    for rng in seeded(150, name):
        x, _, settings = random_image(rng, "c16")
        del settings["axes"]
        line = sample(rng, int(rng.integers(1, 12)), "f8")
        line = pick(rng, line, line + line[::-1], line - line[::-1], np.ones(len(line)) / len(line))
        x = pick(rng, x, np.full_like(x, 100))  # on a flat image, truncation shows every difference in rounding
        settings["output"] = None if x.dtype.kind in "fc" else settings["output"]
        assert_same(
            getattr(ndimage, name),
            getattr(scipy.ndimage, name),
            x,
            line,
            int(rng.integers(x.ndim)),
            origin=origins(rng, line.shape)[0],
            **settings,
        )


@pytest.mark.parametrize("name", ["uniform_filter", "maximum_filter", "minimum_filter"])
def test_random_window_filters(name):
    for rng in seeded(150, name):
        x, sizes, settings = random_image(rng, "c8" if name == "uniform_filter" else "?")
        if name != "uniform_filter" and rng.random() < 0.5:
            settings["footprint"] = (rng.random(sizes) < 0.6) | (np.arange(np.prod(sizes)).reshape(sizes) == 0)
            settings["origin"] = origins(rng, sizes) if settings["axes"] is None else 0
        else:
            sizes = [size * pick(rng, 1, 1, 9) for size in sizes]
            settings |= {"size": sizes, "origin": origins(rng, sizes), "mode": [pick(rng, *MODES) for _ in sizes]}
        assert_same(getattr(ndimage, name), getattr(scipy.ndimage, name), x, **settings)


def test_known_values():
    assert signal.convolve2d([[1, 2]], np.ones((1, 5)), "same", "wrap").tolist() == [[7, 8]]
    assert np.isnan(ndimage.uniform_filter([1, np.nan, 1, 1, 1, 1], 3)).tolist() == [True] * 3 + [False] * 3
    assert ndimage.correlate(np.float32([[1, 1e8, 1, 1, 1, 1]] * 9), np.ones((3, 3)))[4, 4] == 9


def test_ndimage_sums_in_float64():
    assert ndimage.uniform_filter(np.full(3, 2e38, "f4"), 3).tolist() == [np.float32(2e38)] * 3
    flat, laplacian = np.full((9, 40), 60000, "f4"), np.array([[1, 4, 1], [4, -20, 4], [1, 4, 1]]) / 6
    assert np.abs(ndimage.convolve(flat, laplacian)).max() < 1e-9
    assert np.abs(ndimage.correlate(flat.astype("c8"), laplacian)).max() < 1e-9
    assert np.abs(ndimage.convolve1d(flat, [0.1, 0.2, -0.3])).max() < 1e-9


@pytest.mark.parametrize("dtype", ["i8", "u8", ">i8"])
@pytest.mark.parametrize("window", [{"size": (1, 3)}, {"footprint": [[1, 0, 1]]}], ids=["box", "footprint"])
def test_extremes_of_64_bit_integers_are_exact(dtype, window):
    most, taps = np.iinfo(dtype).max, [0, 1, 2] if "size" in window else [0, 2]
    assert ndimage.maximum_filter(np.array([0, most, 0], dtype), 3, cval=np.nan).tolist() == [most] * 3
    x = (most - np.random.default_rng(0).integers(0, 9, (5, 21)).astype(dtype)).astype(dtype)
    for cval, fill in ((most - 4, most - 4), (np.inf, most), (2.5, 2)):
        padded = np.pad(x, [(0, 0), (1, 1)])
        padded[:, [0, -1]] = fill
        windows = np.lib.stride_tricks.sliding_window_view(padded, 3, 1)[..., taps]
        assert_close(ndimage.maximum_filter(x, mode="constant", cval=cval, **window), windows.max(2))
        assert_close(ndimage.minimum_filter(x, mode="constant", cval=cval, **window), windows.min(2))


@pytest.mark.parametrize("name", signal.__all__)
@pytest.mark.parametrize(
    ("dtype", "fillvalue"), [("u1", -1), ("u1", 256), ("i1", 300.0), ("u8", [-1]), ("i8", 2**63), ("i4", np.nan)]
)
def test_a_fillvalue_that_the_dtype_lacks_is_refused(name, dtype, fillvalue):
    for module in (signal, scipy.signal):
        with pytest.raises(ValueError, match="could not cast `fillvalue`"):
            getattr(module, name)(np.ones((2, 2), dtype), np.ones((2, 2), dtype), fillvalue=fillvalue)


@pytest.mark.parametrize("dtype", ["?", "i2", "i8"])
def test_a_footprint_gives_the_constant_the_inputs_c_type(dtype):
    y = ndimage.maximum_filter(np.zeros(3, dtype), footprint=[1, 0, 1], output=float, mode="constant", cval=2.5)
    assert y.tolist() == [2, 0, 2]


def test_output_may_be_the_input():
    x = sample(np.random.default_rng(0), (30, 40), "f8")
    expected = scipy.ndimage.convolve(x, np.eye(3))
    assert ndimage.convolve(x, np.eye(3), output=x) is x
    assert_close(x, expected)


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


@pytest.mark.parametrize(
    ("module", "selection"),
    [
        ("scipy.signal.tests.test_signaltools", "Convolve2d or Correlate2d or correlate2d"),
        (
            "scipy.ndimage.tests.test_filters",
            "not hypothesis and not Vectorized and not test_multiple_modes_sequentially",
        ),
    ],
)
def test_scipys_own_tests_pass_with_ours_patched_in(module, selection):
    """Besides tests of other functions, one is left out: it wants the very bits of SciPy's running sum."""
    source = """
        import functools, os, sys, pytest, scipy.ndimage, scipy.signal
        from numbakernels.compat import ndimage, signal
        calls = []
        def patch(ours, theirs, name):
            original = getattr(theirs, name)
            def call(*args, **keywords):
                calls.append(name)
                return getattr(ours, name)(*args, **keywords)
            setattr(theirs, name, functools.wraps(original)(call))
            from scipy._lib._array_api import xp_capabilities_table as table
            table[getattr(theirs, name)] = table[original]
        for ours, theirs in ((signal, scipy.signal), (ndimage, scipy.ndimage)):
            for name in ours.__all__:
                patch(ours, theirs, name)
        options = ["-q", "--tb=line", "-c", os.devnull, "-p", "no:cacheprovider", "-m", "not xslow"]
        status = pytest.main(["--pyargs", sys.argv[1], "-k", sys.argv[2], *options])
        assert len(calls) > 20
        sys.exit(status)
    """
    assert " passed" in run_python(source, module, selection).stdout
