"""`compat.patch`, and what other projects' own code makes of it."""

import inspect
import pickle
import sys
import warnings
from collections import Counter
from types import ModuleType

import dask.array
import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import skimage.data
import skimage.feature
import skimage.filters
import skimage.morphology

import numbakernels as nk
from numbakernels._backends import host
from numbakernels.compat import _scipy_patch, ndimage

from ..support import ROUNDS, run_python


@pytest.fixture
def runs(monkeypatch):
    """A count of our Programs' runs, which each look resets."""
    seen, run = [], host.BoundProgram.run
    monkeypatch.setattr(host.BoundProgram, "run", lambda *args: seen.append(0) or run(*args))

    def count():
        total = len(seen)
        seen.clear()
        return total

    yield count
    nk.compat.unpatch()


def test_it_acts_at_once_and_is_undone_for_names_imported_meanwhile(runs):
    x, original = np.ones((4, 4)), scipy.ndimage.convolve
    nk.compat.patch()
    from scipy.ndimage import convolve

    assert pickle.loads(pickle.dumps(convolve)) is convolve
    convolve(x, x), scipy.signal.convolve2d(x, x), original(x, x)
    assert runs() == 2
    nk.compat.unpatch()
    nk.compat.unpatch()
    convolve(x, x), scipy.signal.convolve2d(x, x)
    assert (runs(), scipy.ndimage.convolve) == (0, original)
    with nk.compat.patch():
        convolve(x, x)
    assert runs() == 1


def test_it_reaches_names_that_were_imported_earlier(runs, monkeypatch):
    monkeypatch.setitem(sys.modules, "script", script := ModuleType("script"))
    script.blur = script.other = original = scipy.ndimage.gaussian_filter
    skimage.filters.sobel(np.eye(3))
    with nk.compat.patch():
        script.blur(np.eye(3), 1), skimage.filters.sobel(np.eye(3))
        script.other = print
    assert (runs(), script.blur, script.other) == (3, original, print)
    assert skimage.filters.edges.convolve is scipy.ndimage.convolve


def test_it_waits_for_the_program_to_import_scipy():
    source = """
        import sys, numbakernels as nk
        nk.compat.patch  # loads Numba, which looks at SciPy's version
        finders, loaded = sys.meta_path.copy(), set(sys.modules)
        with nk.compat.patch():
            assert not [name for name in sys.modules.keys() - loaded if name.startswith("scipy")]
            from scipy.ndimage import sobel
            import scipy.ndimage
            assert "scipy.signal" not in sys.modules and type(scipy.ndimage.__loader__).__name__ == "SourceFileLoader"
        assert sobel is not scipy.ndimage.sobel and sobel.__wrapped__ is scipy.ndimage.sobel
        assert sys.meta_path == finders
    """
    run_python(source)


@pytest.mark.parametrize("value", [0.5, 256])
def test_a_mask_that_scipy_reads_otherwise_goes_to_it(value):
    seeds = np.eye(800, dtype=bool)
    assert_unchanged(scipy.ndimage, "binary_dilation", seeds, None, 3, np.full(seeds.shape, value))


def test_it_adds_no_parameter():
    with nk.compat.patch(), pytest.raises(TypeError, match="nan_policy"):
        scipy.ndimage.gaussian_filter(np.ones(3), 1, nan_policy="omit")


def test_a_block_undoes_only_its_own_patch(runs):
    original = scipy.ndimage.sobel
    with pytest.raises(ZeroDivisionError), nk.compat.patch():
        with nk.compat.patch():
            pass
        scipy.ndimage.sobel(np.ones(3))
        raise ZeroDivisionError
    assert (runs(), scipy.ndimage.sobel) == (1, original)


def test_other_arrays_go_to_scipy(runs):
    with nk.compat.patch():
        assert scipy.ndimage.maximum_filter(dask.array.arange(3), 3).tolist() == [1, 2, 2]
        assert scipy.signal.convolve2d([[1]], in2=np.ones((1, 1), np.longdouble)).tolist() == [[1]]
        assert scipy.signal.convolve([2**70, 1], [1, 2]).tolist() == [2**70, 2**71 + 1, 2]
        assert runs() == 0
        scipy.ndimage.maximum_filter([1.0, 2], np.int64(3), output=np.float64)
        assert runs() == 1


def assert_unchanged(module, name, *args, **keywords):
    with np.errstate(all="ignore"):
        expected = getattr(module, name)(*args, **keywords)
        with nk.compat.patch():
            actual = getattr(module, name)(*args, **keywords)
    assert type(actual) is type(expected)
    np.testing.assert_array_equal(actual, expected, name, strict=True)


def image_with(value, dtype="f8"):
    x = np.random.default_rng(0).integers(0, 99, (12, 13)).astype(dtype)
    x[::5, ::4] = value
    return x


def window_of(name):
    """The drop-in's arguments that follow the image, if it has a window of some size or weights."""
    parameters = inspect.signature(getattr(ndimage, name)).parameters
    known = {"size": 3, "rank": 2, "percentile": 30, "sigma": 1, "weights": [1, 0, 2] if "1d" in name else np.eye(3)}
    return {key: value for key, value in known.items() if key in parameters}


ORDER_FILTERS = [name for name in ndimage.__all__ if "size" in window_of(name) and "uniform" not in name]
IMAGES = {
    "nan": image_with(np.nan),
    "nan in float32": image_with(np.nan, "f4").T,
    "nan in a list": image_with(np.nan).tolist(),
    "masked nan": np.ma.masked_invalid(image_with(np.nan)),
    "masked": np.ma.masked_less(image_with(-9999), 0),
    "infinity": image_with(np.inf),
    "fill": image_with(1e20),
}


@pytest.mark.parametrize("name", [name for name in ndimage.__all__ if "uniform" not in name])
def test_results_are_scipys_on_data_with_gaps(name):
    for image in IMAGES.values():
        assert_unchanged(scipy.ndimage, name, image, **window_of(name))
    assert_unchanged(scipy.ndimage, name, input=IMAGES["nan"], **window_of(name))


@pytest.mark.parametrize("name", ORDER_FILTERS)
def test_other_ways_to_order_otherwise(name, runs):
    for x in image_with(2**60 + 1, "i8"), image_with(-(2**60) - 1, "i8"), image_with(2**63 + 1, "u8"):
        assert_unchanged(scipy.ndimage, name, x, **window_of(name))
    assert_unchanged(scipy.ndimage, name, image_with(0), mode="constant", cval=np.nan, **window_of(name))
    if "structure" in inspect.signature(getattr(ndimage, name)).parameters:
        for height in np.nan, -np.inf:
            assert_unchanged(scipy.ndimage, name, image_with(np.inf), None, None, [[0, height, 1]])
    assert runs() == 0


@pytest.mark.parametrize("name", ["medfilt", "medfilt2d"])
def test_signals_medians_are_scipys(name):
    for image in IMAGES.values():
        assert_unchanged(scipy.signal, name, image, 3)


@pytest.mark.parametrize("place", [0, 5000, -1])
def test_one_nan_is_found_in_a_large_image(place):
    x = np.zeros((1449, 1451), "f4", "F")
    x.flat[place] = np.nan
    assert_unchanged(scipy.ndimage, "maximum_filter1d", x, 3, axis=0)


def test_only_those_calls_are_left_to_scipy(runs):
    with nk.compat.patch():
        for name in "masked", "infinity", "fill":
            scipy.ndimage.maximum_filter(IMAGES[name], 3)
        scipy.ndimage.gaussian_filter(IMAGES["nan"], 1)
        assert np.isnan(scipy.ndimage.uniform_filter([1, np.nan, 1, 1, 1], 3)).sum() == 3
    assert runs() == 5


def test_a_peak_beside_nan_is_found():
    image = np.zeros((9, 9))
    image[4, 4], image[3, 5] = 1, np.nan
    with nk.compat.patch():
        assert skimage.feature.peak_local_max(image, threshold_abs=0.5).tolist() == [[4, 4]]


def test_what_we_refuse_gets_scipys_result_or_error():
    assert_unchanged(scipy.signal, "correlate", np.ones((0, 2)), np.ones((3, 2)), "same", "direct")
    with pytest.raises(ValueError) as theirs:
        scipy.ndimage.maximum_filter1d([1.0, 2], 3, origin=5)
    with pytest.raises(ValueError) as patched, nk.compat.patch():
        scipy.ndimage.maximum_filter1d([1.0, 2], 3, origin=5)
    assert str(patched.value) == str(theirs.value)


@pytest.mark.parametrize(
    ("name", "dtype"), [("convolve", "u1"), ("correlate", "i2"), ("binary_erosion", "?"), ("binary_closing", "f4")]
)
def test_a_small_call_goes_to_scipy_where_the_bits_are_equal(name, dtype, runs):
    rng = np.random.default_rng(0)
    x, window = (120 * rng.random((800, 800)) ** 9).astype(dtype), rng.integers(0, 3, (3, 3))
    with nk.compat.patch():
        function = getattr(scipy.ndimage, name)
        small = function(x[:30, :30], window)
        assert runs() == 0
        function(x, window), function(x[:30, :30], window, output=dtype)
        assert runs() == 2
    assert small.tobytes() == getattr(ndimage, name)(x[:30, :30], window).tobytes()


def test_a_larger_call_goes_to_scipy_until_planning_its_size_class_has_paid(monkeypatch, runs):
    monkeypatch.setattr(_scipy_patch, "_products_so_far", Counter())
    x = np.random.default_rng(0).random((310, 310)) > 0.1
    with nk.compat.patch():
        results = [scipy.ndimage.binary_erosion(x) for _ in range(8)]
    assert runs() == 3
    np.testing.assert_array_equal(results[0], results[-1], strict=True)


def test_a_small_call_stays_ours_where_scipy_differs():
    picture = np.full((6, 100), 100, np.int16)
    picture[2:4] = 1
    with nk.compat.patch():
        assert (scipy.ndimage.convolve(picture[2:4], np.ones((17, 17))) == 289).all()
        assert scipy.ndimage.convolve(np.ones(4, bool), np.ones(3)).tobytes() == bytes([1] * 4)
        assert scipy.ndimage.convolve(np.full(4, 2**31 - 1, "i4"), np.ones(3))[0] == 2**31 - 3


def test_a_window_may_be_an_object_whose_size_is_no_number():
    window = type("Tensor", (), {"size": lambda self: 3, "__array__": lambda self, *_, **__: np.ones(3)})()
    with nk.compat.patch():
        assert scipy.ndimage.convolve(np.ones(4, "u1"), window).tolist() == [3] * 4


def test_a_small_image_keeps_our_results_too():
    line = np.array([1, np.nan, 1, 1, 1, 1])
    with nk.compat.patch():
        assert scipy.ndimage.uniform_filter(line, 3)[3:].tolist() == [1, 1, 1]
        assert scipy.ndimage.gaussian_filter(np.ones(4, "f2"), 1).tolist() == [1, 1, 1, 1]
        assert scipy.ndimage.convolve(np.ones(4, "f2"), np.ones(3)).tolist() == [3, 3, 3, 3]


def test_an_error_during_a_call_is_not_taken_for_a_refusal(monkeypatch):
    def interrupted(*args):
        raise RuntimeError("out of time")

    monkeypatch.setattr(host.BoundProgram, "run", interrupted)
    with pytest.raises(RuntimeError, match="out of time"), nk.compat.patch():
        scipy.ndimage.maximum_filter([1.0, 2], 3)


@pytest.mark.parametrize(
    ("modules", "selection"),
    [
        ("signal.tests.test_signaltools", "convolve or correlate or medfilt or wiener"),
        ("ndimage.tests.test_morphology", "not distance_transform_bf and not distance_transform_cdt"),
        ("ndimage.tests.test_filters", "not vectorized and not test_gaussian_filter_float16"),
    ],
    ids=["signal", "morphology", "filters"],
)
@pytest.mark.long
def test_scipys_own_tests_pass(modules, selection):
    """Besides tests of other functions, one is left out: it wants float16 to be refused."""
    source = """
        import os, sys, pytest, scipy.ndimage, scipy.signal, numbakernels as nk
        from numbakernels._backends import cache
        from scipy._lib._array_api import xp_capabilities_table as table
        nk.compat.patch()
        from numbakernels.compat import _scipy_patch
        _scipy_patch._MOST_PRODUCTS_FOR_SCIPY = _scipy_patch._PRODUCTS_FOR_A_PLAN = -1  # their images are tiny
        for function in (*vars(scipy.ndimage).values(), *vars(scipy.signal).values()):
            if getattr(function, "__wrapped__", None) in table:
                table[function] = table[function.__wrapped__]
        options = ["-q", "--tb=line", "-c", os.devnull, "-p", "no:cacheprovider", "-m", "not xslow"]
        status = pytest.main(["--pyargs", f"scipy.{sys.argv[1]}", "-k", sys.argv[2], *options])
        assert len(cache.programs._recent | cache.programs._older) > 100
        sys.exit(status)
    """
    assert " passed" in run_python(source, modules, selection).stdout


def calls_of(module, image):
    """Each public function that takes an image, with what else it needs."""
    truths, disk = image > np.median(image), skimage.morphology.disk(2)
    required = {
        "low_sigma": 1.5, "frequency": 0.3, "low": np.percentile(image, 40), "high": np.percentile(image, 70),
        "h": np.ptp(image) // 5 or 0.2, "seed_point": (5, 5), "new_value": 1, "tolerance": None, "radius": 2,
        "kernel": disk, "min_distance": 3, "seed": image // 2, "mask": image,
        "impulse_response": lambda r, c: np.exp(-np.hypot(r, c)),
    }  # fmt: skip
    for name in module.__all__:
        if not inspect.isfunction(function := getattr(module, name)):
            continue
        first, *others = inspect.signature(function).parameters.values()
        if first.name not in ("image", "data", "ar", "label_image", "seed"):
            continue
        needs_truths = name.startswith(("binary", "isotropic", "remove", "convex", "skeleton", "thin", "medial"))
        x = (
            truths.astype(int)
            if first.name == "label_image"
            else truths
            if needs_truths
            else required.get(first.name, image)
        )
        keywords = {p.name: required[p.name] for p in others if p.default is p.empty and p.name in required}
        keywords |= {
            p.name: value
            for p in others
            if (value := {"rng": 0, "verbose": False, "impulse_response": required["impulse_response"]}.get(p.name))
            is not None
        }
        if name != "try_all_threshold":
            yield name, function, x, keywords
        if "footprint" in [p.name for p in others] and not name.startswith(("flood", "local")):
            yield name, function, x, keywords | {"footprint": disk}


@pytest.mark.parametrize("module", [skimage.filters, skimage.morphology], ids=["filters", "morphology"])
def test_scikit_image_gives_the_same(module, runs):
    """Bit for bit, but for means of floats and for convolutions by `signal`."""
    part = np.s_[:] if ROUNDS > 1 else np.s_[100:170, 100:190]
    images = [skimage.data.camera()[part], skimage.data.coins()[part] / 255, skimage.data.moon()[part].astype("f4")]
    for image in images:
        for name, function, x, keywords in calls_of(module, image):
            with warnings.catch_warnings(action="ignore"):
                expected = function(x, **keywords)
                with nk.compat.patch():
                    actual = function(x, **keywords)
            np.testing.assert_equal(actual, expected, name)
    assert runs() > 50
