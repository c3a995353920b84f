"""Threads and processes. Each case could abort or hang, so each has a process of its own."""

import functools
import os
import sys

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._runtime import executor, memory, threads

from ..support import check_conv, pick, random_conv, random_pool, run_python, seeded

LAYER = """
import numpy as np
x, weight = np.ones((4, 32, 40, 40), "f4"), np.ones((32, 32, 3, 3), "f4")
def right(y):
    return y.shape == (4, 32, 38, 38) and np.allclose(y, 288, rtol=1e-4)
"""
USERS_FUNCTION = """
import numba
@numba.njit(parallel=True, nogil=True)
def users(n):
    total = 0
    for i in numba.prange(n):
        total += i % 2
    return total
"""
FORK = """
import os
def in_child(check):
    if (child := os.fork()) == 0:
        import signal
        signal.alarm(200)
        os._exit(0 if check() else 1)
    assert os.waitpid(child, 0)[1] == 0
"""
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
layers = pytest.mark.parametrize("layer", ["omp", "workqueue"] if sys.platform == "linux" else ["workqueue"])


@layers
def test_eight_threads_make_the_first_call_beside_the_users_parallel_code(layer, tmp_path):
    source = """
import threading, numbakernels as nk
from concurrent.futures import ThreadPoolExecutor
plan, start, done = nk.ConvPlan(weight), threading.Barrier(8), threading.Event()
def call(_):
    start.wait()
    return all(right(plan(x)) for _ in range(40))
def keep_busy():
    while not done.wait(0.001):
        assert users(200_000) == 100_000
with ThreadPoolExecutor(9) as pool:
    busy = pool.submit(keep_busy)
    try:
        assert all(pool.map(call, range(8)))
    finally:
        done.set()
    busy.result()
print(numba.threading_layer())
"""
    result = run_python(
        LAYER + USERS_FUNCTION + source,
        NUMBA_THREADING_LAYER=layer,
        NUMBAKERNELS_CACHE_DIR=tmp_path,
        NUMBA_NUM_THREADS=2,
    )
    assert result.stdout.strip() == layer


def test_kernels_release_the_gil():
    """Another thread sees the result half written, which it could not if the call held the lock."""
    source = """
        import threading, numpy as np, numbakernels as nk
        x, plan = np.ones((1, 2000, 200, 32), "f4"), nk.ConvPlan(np.ones((32, 32, 3, 3), "f4"), layout="NHWC")
        def run():
            with nk.options(threads=1):
                plan(x, out=out)
        out, halfway = plan(x), False
        for _ in range(20):
            out[...] = 0
            thread = threading.Thread(target=run)
            thread.start()
            while thread.is_alive():
                halfway |= bool(out.flat[0] and not out.flat[-1])
            if halfway:
                break
        assert halfway
    """
    run_python(source)


@pytest.mark.parametrize("algorithm", ["auto", "winograd", "direct", "im2col", "depthwise", "pool"])
def test_same_bits_on_any_number_of_threads(algorithm, channels_last, monkeypatch):
    monkeypatch.setattr(executor, "_CYCLES_PER_WORKER", 1)
    for rng in seeded(10, "bits", algorithm):
        if algorithm == "pool":
            x, settings, _ = random_pool(rng, "f4")
            call = functools.partial(pick(rng, nk.avg_pool2d, nk.rms_pool2d), x, **settings)
        else:
            call = functools.partial(check_conv, *random_conv(rng, algorithm, np.float32), channels_last, algorithm)
        results = set()
        for count in (1, 2, 3, 7):
            with nk.options(threads=count):
                results.add(call().tobytes())
        assert len(results) == 1


@forks
@layers
def test_fork_after_our_parallel_call(layer):
    source = """
import numbakernels as nk
plan = nk.ConvPlan(weight)
assert right(plan(x))
in_child(lambda: right(plan(x)))
assert right(plan(x))
"""
    run_python(LAYER + FORK + source, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=2)


@forks
@layers
@pytest.mark.parametrize("parent", ["", "import numbakernels"], ids=["only the child imports", "the parent imports"])
def test_fork_after_the_users_parallel_call(layer, parent):
    source = f"{parent}\nusers(1000)\nin_child(lambda: right(__import__('numbakernels').conv2d(x, weight)))"
    run_python(LAYER + USERS_FUNCTION + FORK + source, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=2)


def test_a_helper_that_was_queued_but_got_no_thread_never_runs_later(monkeypatch):
    queued, x = [], np.ones((4, 32, 40, 40), "f4")

    def submit(*call):
        queued.append(functools.partial(*call))
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads._process, "prange_is_safe", False)
    monkeypatch.setattr(threads._process.pool, "submit", submit)
    with nk.options(threads=3):
        y = nk.max_pool2d(x, 3, 1)
    assert (y == 1).all()
    y[...] = 0
    memory.scratch(0)[:] = 0  # as the next call would reset the counters
    queued.pop()()
    assert not y.any()


def test_spawn_with_pickled_plans_and_functions():
    source = """
import multiprocessing, numbakernels as nk
plan = nk.ConvPlan(weight)
assert right(plan(x))
with multiprocessing.get_context("spawn").Pool(2) as pool:
    assert all(map(right, pool.map(plan, [x, x])))
    assert right(pool.apply(nk.conv2d, (x, weight)))
"""
    run_python(LAYER + source)


def test_import_has_no_side_effects(tmp_path):
    source = """
        import os, sys, threading, numba, pytest
        from numba.core import event
        def state():
            native = os.listdir("/proc/self/task") if sys.platform == "linux" else None
            settings = {k: repr(v) for k, v in vars(numba.config).items() if k.isupper()}
            return dict(os.environ), settings, threading.active_count(), native
        before = state()
        with event.install_recorder("numba:run_pass") as compiler:
            import numbakernels as nk
            nk.info()
        assert state() == before and not compiler.buffer
        pytest.raises(ValueError, numba.threading_layer)
        assert not {"dask", "cupy", "torch", "matplotlib", "numba.cuda"} & sys.modules.keys()
    """
    run_python(source, NUMBAKERNELS_CACHE_DIR=tmp_path)
    assert not list(tmp_path.iterdir())
