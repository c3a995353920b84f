"""A call is planned for its size class, and that Program is bound to each shape."""

import gc
import itertools
import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest
import scipy.ndimage

import numbakernels as nk
from numbakernels._backends import cache, host
from numbakernels._lowering import choice
from numbakernels._lowering.rewrites import transposed
from numbakernels.compat import ndimage

from .. import reference
from ..checks.size_classes import CALLS, CHANNELS, bits, check_shuffled_shapes
from ..conftest import forget_programs
from ..support import assert_close, run_python, sample, seeded


@pytest.fixture
def plannings(monkeypatch):
    forget_programs(monkeypatch)
    with mock.patch.object(host, "lower", wraps=host.lower) as lower:
        yield lower


@pytest.mark.parametrize("name", CALLS)
def test_the_bits_do_not_depend_on_the_shapes_that_came_before(name):
    for rng in seeded(2, name):
        check_shuffled_shapes(rng, name, 12)


@pytest.mark.long
@pytest.mark.parametrize("name", CALLS)
def test_the_same_holds_in_wide_classes(name, wide_classes):
    for rng in seeded(2, name, "wide"):
        check_shuffled_shapes(rng, name, 12)


def test_a_fresh_process_gives_the_same_bits(tmp_path):
    rng, names = np.random.default_rng(0), ["plan", "gradients", "max pool", "Gaussian"]
    *earlier, x = (sample(rng, (1, CHANNELS, side, 80 - side), "f4") for side in (41, 39, 40, 38, 37))
    results = [[bits(CALLS[name](each)) for name in names] for each in (*earlier, x)]
    (tmp_path / "case").write_bytes(pickle.dumps((names, x, results[-1])))
    source = """
        import pathlib, pickle, sys
        from tests.checks.size_classes import CALLS, bits
        names, x, expected = pickle.loads(pathlib.Path(sys.argv[1]).read_bytes())
        assert [bits(CALLS[name](x)) for name in names] == expected
    """
    run_python(source, tmp_path / "case")


@pytest.mark.parametrize("name", ["plan", "channels last", "depthwise", "max pool", "Gaussian", "maximum"])
def test_a_class_is_planned_only_a_few_times(name, plannings):
    for sides in itertools.product(range(41, 49), range(57, 65)):
        CALLS[name](np.ones((1, CHANNELS, *sides), "f4"))
    assert 1 <= plannings.call_count <= 6


def test_new_weights_of_a_drop_in_need_no_planning(plannings):
    rng = np.random.default_rng(0)
    for sigma in np.linspace(1.9, 2.1, 5):
        x, weights = rng.random((30, 40)), rng.random((3, 4))
        assert np.allclose(ndimage.gaussian_filter(x, sigma), scipy.ndimage.gaussian_filter(x, sigma))
        assert np.allclose(ndimage.correlate(x, weights), scipy.ndimage.correlate(x, weights))
    assert plannings.call_count == 2


def test_a_shape_is_still_checked_when_its_class_is_known():
    x, weight = np.ones((2, 40, 40), "f4"), np.ones((2, 2, 38, 3), "f4")
    assert nk.conv2d(x, weight).shape == (2, 3, 38)
    with pytest.raises(ValueError, match="37"):
        nk.conv2d(x[:, :37].copy(), weight)
    nk.activate(x, "relu", out=np.empty_like(x))
    with pytest.raises(ValueError, match="39"):
        nk.activate(x, "relu", out=np.empty((2, 40, 39), "f4"))
    ndimage.sobel(x, output=np.empty_like(x))
    with pytest.raises(RuntimeError, match="output shape"):
        ndimage.sobel(x, output=np.empty((2, 40, 39), "f4"))


@pytest.mark.long
def test_memory_stays_flat_over_10_000_shapes(monkeypatch):
    forget_programs(monkeypatch)
    plan, values, held = nk.ConvPlan(np.ones((2, 2, 3, 3), "f4")), np.ones(2 * 140 * 140, "f4"), []
    shapes = np.random.default_rng(0).permutation(np.mgrid[41:141, 41:141].reshape(2, -1).T)
    plan(values.reshape(2, 140, 140))
    tracemalloc.start()
    for half in np.split(shapes, 2):
        for rows, columns in half:
            assert plan(values[: 2 * rows * columns].reshape(2, rows, columns))[0, 0, 0] == 18
        gc.collect()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] < held[0] + cache.LIMIT_BYTES / 8 < cache.LIMIT_BYTES


@pytest.mark.parametrize("wrap", [lambda function: function, nk.compile], ids=["plain", "network"])
@pytest.mark.parametrize("padding", ["same", "same_lower", ((2, 2), (2, 2))])
@pytest.mark.parametrize("kernel", ["along_rows", "direct", "im2col_planes"])
def test_a_phase_may_be_longer_than_that_of_the_representative(kernel, padding, wrap, monkeypatch):
    """The padding follows the size's remainder by the stride, so a smaller image can have the longer phase."""

    def by_phases(eligible, place):
        return min(eligible, key=lambda each: (each.row is not transposed.REWRITES[0], each.offer.name != kernel))

    monkeypatch.setattr(choice, "_take", by_phases)
    forget_programs(monkeypatch)
    rng = np.random.default_rng(0)
    weight, settings = sample(rng, (4, 2, 5, 6), "f4"), {"stride": (3, 4), "padding": padding, "groups": 2}
    backward = wrap(lambda x, gradient: nk.grad.conv2d_input(x.shape, weight, gradient, **settings))
    for rows in *range(17, 25), 46, 47, 48:
        x, gradient = np.ones((2, 4, rows, 78), "f4"), sample(rng, (2, 4, -(-rows // 3), 20), "f4")
        expected = reference.conv_gradients(x, weight, gradient, dilation=(1, 1), **settings)[0]
        assert_close(backward(x, gradient), expected)
