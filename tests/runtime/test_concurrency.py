"""Threads and processes. Each case could abort or hang, so each has a process of its own."""

import functools
import sys

import numpy as np
import pytest

import numbakernels as nk
from numbakernels._runtime import layout, threads

from ..support import check_conv, pick, random_conv, random_pool, run_python, seeded
from .scripts import FORK, LAYER, NATIVE_THREADS, USERS_FUNCTION, forks, has_tbb, linux

layers = pytest.mark.parametrize("layer", ["tbb"] * has_tbb + ["omp"] * (sys.platform == "linux") + ["workqueue"])
# Numba finds the wheel's TBB only once we have loaded it.
ON_LAYER = """
import os
if os.environ["NUMBA_THREADING_LAYER"] == "tbb":
    from numbakernels._runtime import prange_driver
    assert prange_driver._load_tbb()
"""


@layers
@pytest.mark.long
def test_eight_threads_make_the_first_call_beside_the_users_parallel_code(layer, tmp_path):
    source = """
import threading, numbakernels as nk
from concurrent.futures import ThreadPoolExecutor
plan, start, done = nk.ConvPlan(weight), threading.Barrier(8), threading.Event()
def call():
    start.wait()
    return all(right(plan(x)) for _ in range(40))
def keep_busy():
    while not done.wait(0.001):
        assert users(200_000) == 100_000
with ThreadPoolExecutor(8) as pool:
    busy, calls = pool.submit(keep_busy), [pool.submit(call) for _ in range(7)]
    try:
        assert call() and all(each.result() for each in calls)
    finally:
        done.set()
    busy.result()
print(numba.threading_layer())
"""
    result = run_python(
        ON_LAYER + LAYER + USERS_FUNCTION + source,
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
@pytest.mark.parametrize("driver", ["prange", "helpers"])
def test_same_bits_on_any_number_of_threads(algorithm, driver, channels_last, monkeypatch):
    if driver == "helpers":
        monkeypatch.setattr(threads._process, "prange_is_safe", False)
    monkeypatch.setattr(layout, "_CYCLES_PER_WORKER", 1)
    for rng in seeded(10, "bits", algorithm):
        if algorithm == "pool":
            x, settings, _ = random_pool(rng, "f4")
            call = functools.partial(pick(rng, nk.avg_pool2d, nk.rms_pool2d), x, **settings)
        else:
            call = functools.partial(check_conv, *random_conv(rng, algorithm, np.float32), channels_last, algorithm)
        results = set()
        for count in (1, 2, 3, 7, 16):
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
    run_python(ON_LAYER + LAYER + FORK + source, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=2)


@forks
@layers
@pytest.mark.parametrize("parent", ["", "import numbakernels"], ids=["only the child imports", "the parent imports"])
def test_fork_after_the_users_parallel_call(layer, parent):
    source = f"{parent}\nusers(1000)\nin_child(lambda: right(__import__('numbakernels').conv2d(x, weight)))"
    run_python(ON_LAYER + LAYER + USERS_FUNCTION + FORK + source, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=2)


@linux
def test_a_thread_that_cannot_start_leaves_its_share_to_the_caller():
    source = """
import threading, numbakernels as nk
plan = nk.ConvPlan(weight)
with nk.options(threads=1):
    plan(x)
before = native_threads()
with nk.options(threads=3):
    threading.stack_size(1 << 46)
    assert right(plan(x)) and native_threads() == before
    threading.stack_size(0)
    assert all(right(plan(x)) for _ in range(200)) and native_threads() == before + 2
"""
    run_python(LAYER + NATIVE_THREADS + source, NUMBA_NUM_THREADS=2)


@linux
def test_a_forked_worker_keeps_a_fixed_number_of_threads_which_sleep_when_idle():
    source = """
import time, numbakernels as nk
plan, small = nk.ConvPlan(weight), x[:1, :, :20, :20]
plan(x)
def loop():
    assert right(plan(x))
    count = native_threads()
    for _ in range(5000):
        plan(small)
    time.sleep(0.2)
    start = time.process_time()
    time.sleep(0.2)
    return native_threads() == count == 2 and time.process_time() - start < 0.05
in_child(loop)
"""
    run_python(LAYER + FORK + NATIVE_THREADS + source, NUMBA_NUM_THREADS=2, OPENBLAS_NUM_THREADS=1)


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
