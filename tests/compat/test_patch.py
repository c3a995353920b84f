"""`compat.patch`, and what other projects' own code makes of it."""

import inspect
import pickle
import warnings

import dask.array
import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import skimage.data
import skimage.filters
import skimage.morphology

import numbakernels as nk
from numbakernels._backends import host

from ..support import ROUNDS, run_python


@pytest.fixture
def runs(monkeypatch):
    """A count of our Programs' runs, which each look resets."""
    seen, run = [], host.HostProgram.run
    monkeypatch.setattr(host.HostProgram, "run", lambda *args: seen.append(0) or run(*args))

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


@pytest.mark.parametrize(
    ("modules", "selection"),
    [
        ("signal.tests.test_signaltools", "(convolve or correlate or medfilt) and not (fftconvolve or oaconvolve)"),
        ("ndimage.tests.test_morphology", "not distance_transform"),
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
