import functools
import os

import dask.array as da
import numpy as np
import pytest
import xarray

import numbakernels as nk

from .. import reference
from ..checks.gradients import GRADIENT, WEIGHT, X, every_call
from ..support import (
    arrange,
    assert_close,
    layout_of,
    pick,
    random_conv,
    random_pool,
    restore,
    run_python,
    sample,
    seeded,
    sum_scale,
)


def chunked(rng, x):
    """Some chunks are empty, as slicing and filtering leave them."""
    cuts = [np.sort(rng.integers(0, size + 1, pick(rng, 0, 1, 2, 3))) for size in x.shape]
    return da.from_array(
        x, tuple(tuple(np.diff([0, *at, size]).tolist()) for at, size in zip(cuts, x.shape, strict=True))
    )


@pytest.mark.parametrize("dtype", ["f4", "i1"])
def test_random_convolutions(dtype, channels_last):
    for rng in seeded(20, dtype, channels_last):
        rank = pick(rng, 1, 2, 2, 3)
        x, weight, settings = random_conv(rng, pick(rng, "direct", "depthwise"), dtype, rank)
        expected, residual = reference.conv(x, weight, **settings), settings.pop("residual", None)
        if residual is not None:
            residual = pick(rng, np.asarray, functools.partial(chunked, rng))(arrange(residual, channels_last))
        plan = nk.ConvPlan(weight, **settings, layout=layout_of(rank, channels_last))
        lazy = plan(chunked(rng, arrange(x, channels_last)), residual=residual)
        assert isinstance(lazy, da.Array)
        y = lazy.compute()
        assert (y.shape, y.dtype) == (lazy.shape, lazy.dtype)
        assert_close(restore(y, channels_last), expected, sum_scale(x, weight))


@pytest.mark.parametrize("kind", ["max", "avg", "rms"])
def test_random_pools(kind, channels_last):
    for rng in seeded(20, kind, channels_last):
        x, settings, windows = random_pool(rng, "f4")
        rules = {} if kind == "max" else {"count_include_pad": rng.random() < 0.5}
        extra = {"return_indices": True} if kind == "max" else {}
        lazy = getattr(nk, f"{kind}_pool2d")(
            chunked(rng, arrange(x, channels_last)), **settings, **rules, **extra, layout=layout_of(2, channels_last)
        )
        for result, expected in zip(lazy if extra else [lazy], reference.pool(x, kind, windows, **rules), strict=False):
            assert_close(restore(result.compute(), channels_last), expected, 1)


def test_empty_chunks():
    x = da.from_array(np.float32([1, 2]), ((1, 0, 1),))
    assert nk.conv1d(x, np.ones(3, "f4"), padding=1, padding_mode="reflect").compute().tolist() == [5, 4]
    x = da.from_array(np.ones((0, 4, 6), "f4"), ((0, 0), (4, 0), (6,)))
    assert nk.max_pool1d(x, 2).compute().shape == (0, 4, 3)
    x = da.from_array(np.arange(24.0).reshape(4, 6), ((4, 0), (0, 6)))
    assert nk.max_pool1d(x, 2).compute().ravel().tolist() == list(range(1, 24, 2))
    assert nk.activate(x, "relu").compute().sum() == 276


@pytest.mark.parametrize("shape", [(), (7,), (3, 1, 1), (2, 1, 9, 1)], ids=str)
@pytest.mark.parametrize("kind", [np.asarray, da.from_array], ids=["eager", "lazy"])
def test_a_residual_broadcasts(shape, kind):
    rng = np.random.default_rng(0)
    x, weight, residual = (np.asarray(sample(rng, each, "f8")) for each in ((2, 2, 9, 7), (3, 2, 3, 3), shape))
    y = nk.conv2d(da.from_array(x, (1, 1, 4, 3)), weight, padding=1, residual=kind(residual))
    assert_close(y.compute(), reference.conv(x, weight, padding="same", residual=residual))


NAMES = """
import dask.array as da, numpy as np, numbakernels as nk
x, weight = da.ones((2, 9, 9), chunks=4), np.ones((3, 2, 3, 3))
calls = [
    lambda: nk.conv2d(x, weight),
    lambda: nk.conv2d(x, 2 * weight),
    lambda: nk.conv2d(x, weight, np.ones(3)),
    lambda: nk.conv2d(x, weight, residual=2.0),
    lambda: nk.conv2d(x, weight, padding=1),
    lambda: nk.ConvPlan(weight, padding=1, padding_mode="reflect")(x),
    lambda: nk.max_pool2d(x, 2),
    lambda: nk.min_pool2d(x, 2),
    lambda: nk.max_pool2d(x, 2, return_indices=True)[1],
    lambda: nk.activate(x, "relu"),
    lambda: nk.activate(x, "tanh"),
]
names = [call().name for call in calls]
assert names == [call().name for call in calls] and len(set(names)) == len(calls)
print(names)
"""


def test_names_follow_from_the_call_alone():
    assert run_python(NAMES, PYTHONHASHSEED=1).stdout == run_python(NAMES, PYTHONHASHSEED=2).stdout


@pytest.mark.skipif("DASK_ARRAY__QUERY_PLANNING" in os.environ, reason="this is that run")
@pytest.mark.long
def test_under_query_planning():
    tests = "random or empty or broadcasts or names or lazy or nothing_runs or computes"
    source = f"import pytest; raise SystemExit(pytest.main([{__file__!r}, '-qk', {tests!r}, '-p', 'no:cacheprovider']))"
    assert " passed" in run_python(source, DASK_ARRAY__QUERY_PLANNING=True).stdout


def test_layers_that_read_one_weight_in_two_ways_share_a_graph():
    x, weight = (sample(np.random.default_rng(0), shape, "f8") for shape in [(9, 9, 3), (3, 3, 3, 3)])
    calls = [{"layout": "NHWC", "weight_layout": name} for name in ("OIHW", "HWIO")]
    results = da.compute(*(nk.conv2d(da.from_array(x, 5), weight, **call) for call in calls))
    for y, oihw in zip(results, (weight, weight.transpose(3, 2, 0, 1)), strict=True):
        assert_close(y, reference.conv(x.transpose(2, 0, 1)[None], oihw)[0].transpose(1, 2, 0))


def test_an_operation_without_blocks_computes_its_input():
    assert nk.adaptive_avg_pool1d(da.from_array(np.arange(6.0), 4), 2).tolist() == [1, 4]


def test_an_activation_stays_lazy():
    x = sample(np.random.default_rng(0), (9, 30), "f4")
    lazy = nk.activate(da.from_array(x, 7), "gelu")
    assert isinstance(lazy, da.Array)
    assert_close(lazy.compute(), reference.activate(x, "gelu"))


def test_nothing_runs_until_it_is_asked_for():
    def explode(block):
        raise AssertionError

    x = da.zeros((10**6, 10**6), chunks=10**5).map_blocks(explode, meta=np.empty((0, 0)))
    assert nk.conv2d(x, np.ones((3, 3)), padding=1).chunks[0] == (10**5 + 1, *[10**5] * 8, 10**5 - 1)
    assert nk.explain(nk.conv2d, x, np.ones((3, 3))).algorithm == "depthwise"
    assert nk.explain(nk.adaptive_avg_pool2d, x, 1).algorithm == "vector"
    assert nk.explain(nk.conv_transpose2d, x[:9, :9], x[:3, :3]).algorithm
    with pytest.raises(ValueError, match="max_pool2d: out cannot"):
        nk.max_pool2d(x, 2, out=np.empty(1))


def test_only_an_addend_that_stays_lazy_widens_8_bit_sums_by_its_dtype():
    x, weight, ones = np.ones((1, 4), "u1"), np.ones((1, 1, 1), "u1"), da.ones(1, dtype="i4")
    assert nk.conv1d(x, weight, ones).dtype == nk.conv1d(da.from_array(x), weight, ones).dtype == np.int32
    assert nk.conv1d(x, weight, residual=ones).dtype == np.int32
    assert nk.conv1d(da.from_array(x), weight, residual=ones).compute().dtype == np.int64


def test_blocks_run_on_one_thread(monkeypatch):
    from numbakernels._runtime import threads

    counts, team = set(), threads.team
    monkeypatch.setattr(threads, "team", lambda useful, limit, main: counts.add(limit) or team(useful, limit, main))
    nk.conv2d(da.ones((600, 600), chunks=300), np.ones((5, 5))).compute()
    assert counts == {1}


def test_xarray_apply_ufunc():
    x = sample(np.random.default_rng(0), (3, 20, 30), "f8")
    grid, dims = xarray.DataArray(x, dims=("time", "y", "x")).chunk(y=8), [["y", "x"]]
    result = xarray.apply_ufunc(
        nk.conv2d,
        grid,
        kwargs={"weight": np.eye(3), "padding": "same"},
        input_core_dims=dims,
        output_core_dims=dims,
        dask="allowed",
    )
    assert_close(result.values, reference.conv(x[:, None], np.eye(3)[None, None], padding="same")[:, 0])


@pytest.mark.long
def test_an_array_larger_than_the_clusters_memory():
    source = """
        import dask.array as da, numpy as np, numbakernels as nk
        from dask.distributed import Client, LocalCluster
        side, limit = 26_000, 1e9
        nk.max_pool2d(nk.conv2d(np.ones((2000, 2000), "f4"), np.ones((3, 3), "f4")), 2)
        local = {"host": "127.0.0.1", "dashboard_address": None}
        with LocalCluster(n_workers=2, threads_per_worker=1, memory_limit=limit, **local) as cluster, Client(cluster):
            x = (da.ones((side, side), "f4", chunks=2000) * np.float32(2)).map_blocks(np.copy)
            assert x.nbytes > 2 * limit
            y = nk.conv2d(x, np.ones((3, 3), "f4"), padding=1)
            total, pooled = da.compute(y.sum(dtype=float), nk.max_pool2d(y, 2).min())
        assert (total, pooled) == (2 * (3 * side - 2) ** 2, 18), (total, pooled)
    """
    run_python(source)


def test_gpu_chunks_are_refused():
    class OnDevice(np.ndarray):
        __cuda_array_interface__ = None

    x = da.from_array(np.ones((4, 4)).view(OnDevice), asarray=False)
    for call in (nk.max_pool2d, functools.partial(nk.explain, nk.max_pool2d), nk.adaptive_avg_pool2d):
        with pytest.raises(nk.UnsupportedError, match="Dask array of GPU chunks"):
            call(x, 2)


@every_call
def test_gradients_compute_their_operands(call):
    assert_close(call(da.from_array), call(np.asarray))


def test_compare_refuses_a_lazy_gradient():
    with pytest.raises(TypeError, match="grad_output must be in the host's memory"):
        nk.compare(nk.grad.conv2d_input, X.shape, WEIGHT, da.from_array(GRADIENT))
