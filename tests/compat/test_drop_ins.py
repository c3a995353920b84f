"""What all drop-ins have in common: their names, their decisions, repeated calls and memory."""

import inspect

import astropy.convolution
import numpy as np
import pytest
import scipy.ndimage
import scipy.signal

import numbakernels as nk
from numbakernels._runtime import memory
from numbakernels.compat import ndimage, numpy, signal, skimage

from ..support import assert_close, run_python, sample
from .support import peak_bytes

NAMESAKES = [(signal, scipy.signal), (ndimage, scipy.ndimage), (numpy, np), (nk.compat.astropy, astropy.convolution)]


@pytest.mark.parametrize(("ours", "theirs"), NAMESAKES)
def test_signatures(ours, theirs):
    for name in ours.__all__:
        described = [
            [(p.name, p.kind, p.default) for p in inspect.signature(getattr(module, name)).parameters.values()]
            for module in (ours, theirs)
        ]
        assert [each for each in described[0] if each[0] != "nan_policy"] == described[1]


def test_other_names_are_scipys_and_no_import_of_ours_shows():
    for ours, theirs, name in (ndimage, scipy.ndimage, "label"), (signal, scipy.signal, "butter"):
        assert getattr(ours, name) is getattr(theirs, name)
        assert set(dir(ours)) == set(theirs.__all__)
        assert not hasattr(ours, "np")
    assert (dir(numpy), dir(skimage)) == (["convolve", "correlate"], ["block_reduce"])


def test_without_scipy():
    source = """
        import sys, numpy as np, pytest
        sys.modules["scipy"] = None
        import numbakernels as nk
        from numbakernels.compat import ndimage, signal
        with pytest.raises(AttributeError, match="no attribute 'label'.*pip install scipy"):
            ndimage.label
        with pytest.raises(ImportError, match="scipy"):
            nk.compat.patch()
        assert dir(signal) == signal.__all__
        assert signal.convolve([1, 2, 3], [1, 10], method="fft").tolist() == [1, 12, 23, 30]
        assert np.allclose(signal.correlate([[1j, 2], [3, 4]], np.eye(2), "valid", "fft"), 4 + 1j)
    """
    run_python(source)


@pytest.mark.parametrize(
    ("call", "algorithm"),
    [
        (lambda x: (ndimage.gaussian_laplace, x, 2), "passes"),
        (lambda x: (ndimage.white_tophat, x, 9), "passes"),
        (lambda x: (ndimage.median_filter, x, 5), "network"),
        (lambda x: (ndimage.median_filter, x, 101), "histogram"),
        (lambda x: (signal.medfilt2d, x.astype(float), 61), "ordinals"),
        (lambda x: (ndimage.binary_dilation, x, None, -1), "frontier"),
        (lambda x: (ndimage.uniform_filter, x, 1), "numpy"),
        (lambda x: (numpy.correlate, x[0], x[1]), "direct"),
        (lambda x: (skimage.block_reduce, x, 2, np.max), "vector"),
        (lambda x: (skimage.block_reduce, x, 2, lambda *_, **__: 1 / 0), "numpy"),
    ],
)
def test_explain(call, algorithm):
    decision = nk.explain(*call(np.zeros((500, 500), "u1")))
    assert decision.algorithm == algorithm
    assert algorithm in repr(decision)


def test_an_algorithm_says_why_it_declines():
    assert nk.explain(ndimage.median_filter, np.zeros((99, 99)), 33).rejected == {
        "network": "needs a window of at most 1024 cells, got 1089",
        "histogram": "needs 8-bit values, got float64",
    }
    with pytest.raises(TypeError, match="must offer a choice of algorithm"):
        nk.compare(ndimage.median_filter, np.zeros((9, 9)), 3)


def test_a_repeated_call_sees_what_changed():
    rng = np.random.default_rng(0)
    x, kernel, mask, out = sample(rng, (9, 9), "f8"), sample(rng, (3, 3), "f8"), np.ones((9, 9), bool), np.empty((9, 9))
    original = kernel.copy()
    for change in np.negative, np.negative, np.zeros_like, np.exp:
        for array in x, kernel:
            array[...] = change(array)
        mask[...] = x > 0
        for weights in kernel, original, kernel.tolist():
            assert_close(signal.correlate2d(x, weights), scipy.signal.correlate2d(x, weights))
            assert_close(signal.convolve(np.array(weights), x), scipy.signal.convolve(weights, x))
            assert ndimage.convolve(x, weights, out) is out
            assert_close(out, scipy.ndimage.convolve(x, weights))
            assert_close(ndimage.convolve(y := x.copy(), weights, y), out)
        assert_close(ndimage.binary_dilation(x > 1, mask=mask), scipy.ndimage.binary_dilation(x > 1, mask=mask))
    ndimage.rank_filter(x, 1, 3)
    with pytest.raises(TypeError):
        ndimage.rank_filter(x, 1.0, 3)
    out.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        ndimage.convolve(x, kernel, out)


def test_a_repeated_call_warns_again():
    for _ in range(2):
        with pytest.warns(UserWarning, match="ignoring size") as caught:
            ndimage.grey_opening(np.ones(4), 2, [1, 1])
        assert [warning.filename for warning in caught] == [__file__]


def test_the_output_may_be_the_mask():
    x, mask = np.eye(300, dtype=bool), np.tri(300, dtype=bool)
    expected = scipy.ndimage.binary_closing(x, iterations=2, mask=mask)
    assert_close(ndimage.binary_closing(x, iterations=2, mask=mask, output=mask), expected)


@pytest.mark.parametrize(
    "shape",
    [(2000, 2000), (1200, 1200, 3), (100, 200, 200), (4_000_000,), (1, 2000, 2000), (2, 1000, 1000, 2)],
    ids=str,
)
def test_memory(shape):
    x, axes = sample(np.random.default_rng(0), shape, "u1"), {"axes": (0, 1) if shape[-1] == 3 else None}
    rank, truths = 2 if shape[-1] == 3 else len(shape), x > 99
    for call in (
        lambda: ndimage.gaussian_filter(x, 5),
        lambda: ndimage.gaussian_gradient_magnitude(x, 2),
        lambda: ndimage.correlate(x, np.ones((3,) * rank) / 9, **axes),
        lambda: ndimage.uniform_filter(x, 45, **axes),
        lambda: ndimage.uniform_filter(x, 5, mode="constant", cval=0.5),
        lambda: ndimage.black_tophat(x, 15, **axes),
        lambda: ndimage.median_filter(x, 3 if rank > 2 else 35, **axes),
        lambda: ndimage.binary_opening(truths, **axes),
        lambda: ndimage.binary_opening(truths, iterations=3, mask=truths, **axes),
    ):
        with nk.options(threads=2):
            call()  # compiles
            assert peak_bytes(call) <= 2.5 * x.nbytes, inspect.getsource(call)


def test_a_few_long_lines_take_little_memory():
    x = sample(np.random.default_rng(0), (3, 2, 700_000), "u1")
    with nk.options(threads=2):
        assert_close(ndimage.uniform_filter(x, 15), scipy.ndimage.uniform_filter(x, 15))
        assert peak_bytes(lambda: ndimage.uniform_filter(x, 15)) <= 2.5 * x.nbytes


@pytest.mark.parametrize(("shape", "sigma"), [((16,) * 3, 50), ((10,) * 4, 20), ((3,) * 10, 1)], ids=str)
def test_windows_far_larger_than_the_image_take_little_memory(shape, sigma):
    x = sample(np.random.default_rng(0), shape, "f8")
    memory.withhold()
    with nk.options(threads=2):
        assert_close(ndimage.gaussian_filter(x, sigma), scipy.ndimage.gaussian_filter(x, sigma))
    assert 0 < len(memory.withhold()) < 8 << 20


def test_the_output_may_be_the_weights():
    x = np.arange(9.0).reshape(3, 3)
    for weights in np.ones((3, 3)), np.eye(3):
        expected = scipy.ndimage.correlate(x, weights)
        assert_close(ndimage.correlate(x, weights, output=weights), expected)


def test_a_warning_from_within_a_program_names_the_caller():
    with pytest.warns(RuntimeWarning, match="All-NaN") as caught:
        skimage.block_reduce(np.full((4, 4), np.nan), 2, np.nanmax)
    assert [warning.filename for warning in caught] == [__file__]


@pytest.mark.parametrize("kind", [float, np.float64, np.float32])
def test_the_sign_of_a_zero_cval_is_not_remembered(kind):
    for cval in map(kind, (0.0, -0.0, 0.0)):
        edge = nk.compat.ndimage.minimum_filter(np.ones(20), 3, mode="constant", cval=cval)[0]
        assert np.signbit(edge) == np.signbit(cval)
