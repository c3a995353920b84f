"""Ctrl-C. No test here reads a clock: a call that ignored the signal would run for hours, and so time out."""

import shutil
import sys

import pytest

from ..support import run_python
from .scripts import LAYER

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
drivers = pytest.mark.parametrize("layer", ["default", "workqueue"], ids=["prange", "helpers"])

# `interrupt` repeats a call until a real SIGINT ends it.
CTRL_C = """
import os, signal, sys, threading, time, numbakernels as nk
from concurrent.futures import ThreadPoolExecutor
swallowed = []
sys.unraisablehook = swallowed.append
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt(call, delay):
    start = threading.Lock()
    start.acquire()
    def send():
        start.acquire()
        time.sleep(delay)
        os.kill(os.getpid(), signal.SIGINT)
    sender = threading.Thread(target=send)
    sender.start()
    try:
        start.release()
        while not swallowed:
            call()
    except KeyboardInterrupt:
        sender.join()
    assert not swallowed, swallowed[0]
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
def check_next_calls():
    with ThreadPoolExecutor(1) as pool:
        assert right(pool.submit(nk.conv2d, x, weight).result())
    assert right(nk.conv2d(x, weight))
"""
# Arrays that take no memory. `size` 1 compiles the same kernels in a moment.
ENDLESS = """
from numbakernels.compat import ndimage
def ones(*shape, dtype="f4"):
    return np.broadcast_to(np.ones((), dtype), shape)
def endless_calls(size):
    long, side = 10 ** (3 * size + 4), 100 * 100**size
    yield lambda: nk.conv2d(ones(side, side), np.ones((20 * 50**size,) * 2, "f4"))
    yield lambda: nk.conv1d(ones(long), np.ones(long // 10, "f4"), algorithm="direct")
    yield lambda: nk.lp_pool2d(ones(100 * side, side), 3, (100 * side, side))
    yield lambda: nk.adaptive_max_pool2d(ones(10 * side**size * 100, side), 1, True)
    yield lambda: nk.adaptive_avg_pool2d(ones(10 * side**size * 100, side), 1)
    yield lambda: nk.adaptive_avg_pool2d(ones(10 * side**size * 100, side, 9), 1, layout="NHWC")
    yield lambda: nk.col2im(ones(long * 10**size, 4096), 4096, long * 10**size, padding="same", layout="NCW")
    yield lambda: ndimage.correlate(ones(side, side, dtype="u1"), np.ones((20 * 50**size,) * 2))
"""


@drivers
def test_a_long_call_ends(layer):
    source = """
for warm_up, call in zip(endless_calls(0), endless_calls(1)):
    warm_up()
    for threads in (1, 2):
        with nk.options(threads=threads):
            interrupt(call, 0.4)
    check_next_calls()
"""
    run_python(LAYER + CTRL_C + ENDLESS + source, timeout=400, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=2)


@drivers
def test_a_handler_that_does_not_raise_runs_during_the_call_and_may_make_one(layer):
    source = """
import signal, numbakernels as nk
image, box, seen = np.ones((1500, 1500), "f4"), np.ones((101, 101), "f4"), []
out = nk.conv2d(image, box)
assert right(nk.conv2d(x, weight))
signal.signal(signal.SIGALRM, lambda *_: seen.append((right(nk.conv2d(x, weight)), out[0, 0], out.min())))
signal.setitimer(signal.ITIMER_REAL, 0.05, 0.05)
while (True, 101**2, 0) not in seen:
    out[...] = 0
    assert (nk.conv2d(image, box, out=out) == 101**2).all()
    image = np.ones((len(image) + 500, 1500), "f4")
    out = np.empty((len(image) - 100, 1400), "f4")
signal.setitimer(signal.ITIMER_REAL, 0)
assert all(each[0] for each in seen)
"""
    run_python(LAYER + source, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=2)


def test_holding_leaves_the_handlers_as_the_user_set_them():
    source = """
import faulthandler, os, signal
from concurrent.futures import ThreadPoolExecutor
from numbakernels._codegen.interrupts import held
def first_press(*_):
    signal.signal(signal.SIGINT, signal.SIG_IGN)
def childs_status():
    if (child := os.fork()) == 0:
        os._exit(signal.getsignal(signal.SIGINT) is not first_press)
    return os.waitpid(child, 0)[1]
signal.signal(signal.SIGINT, first_press)
faulthandler.register(signal.SIGINT, chain=True)
with held():
    assert ThreadPoolExecutor(1).submit(childs_status).result() == 0
with held():
    with held():
        signal.raise_signal(signal.SIGINT)
        assert signal.getsignal(signal.SIGINT) is not signal.SIG_IGN
assert signal.getsignal(signal.SIGINT) is signal.SIG_IGN
"""
    assert "most recent call first" in run_python(source).stderr


def interrupt_loops(layer, count):
    source = f"""
rng, plan, small = np.random.default_rng(0), nk.ConvPlan(weight), x[:1, :, :12, :12]
new_shape = lambda: nk.conv2d(x[..., : rng.integers(3, 41)], weight, algorithm="direct")
calls = lambda: plan(x), lambda: plan(small), new_shape
for turn in range({count}):
    interrupt(calls[turn % 3], rng.uniform(0, 0.005))
    check_next_calls()
"""
    run_python(LAYER + CTRL_C + "check_next_calls()" + source, NUMBA_THREADING_LAYER=layer, NUMBA_NUM_THREADS=2)


@drivers
def test_a_loop_of_calls(layer):
    interrupt_loops(layer, 150)


@drivers
@pytest.mark.slow
def test_thousands_of_loops(layer):
    interrupt_loops(layer, 4000)


def interrupt_first_calls(count, longest, **environment):
    """Each child of a fork starts with nothing loaded."""
    source = f"""
import gc, numba
numba.njit(lambda: 0)()  # Numba's own imports, which would take up most of the time
gc.collect()  # or each child would collect that function, in callbacks that swallow an interrupt
rng = np.random.default_rng(0)
for delay in rng.uniform(0, {longest}, {count}):
    if (child := os.fork()) == 0:
        signal.alarm(100)
        interrupt(lambda: nk.conv2d(x, weight), delay)
        check_next_calls()
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0, delay
"""
    run_python(LAYER + CTRL_C + source, timeout=3000, NUMBA_NUM_THREADS=2, **environment)


def test_while_cached_kernels_load():
    interrupt_first_calls(40, 0.05)


@pytest.mark.slow
def test_thousands_of_loads():
    interrupt_first_calls(2000, 0.05)


def interrupt_compiles(seed, cache):
    """An interrupt keeps the units that are ready, so a compile that keeps being interrupted still gets somewhere."""
    source = f"""
from numbakernels._codegen import units
rng = np.random.default_rng({seed})
for _ in range(12):
    interrupt(lambda: nk.conv2d(x, weight), rng.uniform(0, 0.3))
assert units.compilations
check_next_calls()
"""
    run_python(LAYER + CTRL_C + source, NUMBAKERNELS_CACHE_DIR=cache, NUMBA_NUM_THREADS=2)
    shutil.rmtree(cache)


def test_while_kernels_compile(tmp_path):
    interrupt_compiles(0, tmp_path / "cache")


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(1, 30))
def test_many_compiles(seed, tmp_path):
    interrupt_compiles(seed, tmp_path / "cache")
