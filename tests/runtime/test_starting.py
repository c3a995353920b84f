"""A script imports only what it uses, and compiles on several threads wherever it runs."""

import gc
import sys

import pytest

from numbakernels._codegen.collector import paused_collector
from numbakernels._codegen.imports import importing
from numbakernels._lowering.registry import kernels_for
from numbakernels._lowering.variants import ALL_KERNELS

from ..support import run_python

POOL = """
import threading, numpy as np, numbakernels as nk
from numbakernels._codegen import machine_code

compilers, object_code = set(), machine_code.Compilation.object_code
machine_code.Compilation.object_code = lambda self: compilers.add(threading.current_thread().name) or object_code(self)

def call():
    with nk.options(threads=2):
        assert nk.max_pool2d(np.arange(16, dtype="f4").reshape(4, 4), 2).tolist() == [[5, 7], [13, 15]]
    assert threading.active_count() == 1
    print("side by side" if compilers - {"MainThread"} else "alone")
"""
NO_THREADS = """
def refuse(thread):
    raise RuntimeError("can't start new thread")
threading.Thread.start = refuse
call()
"""
IN_A_DAEMON = """
import multiprocessing
(worker := multiprocessing.get_context("fork").Process(target=call, daemon=True)).start()
worker.join()
"""


def test_a_script_imports_only_what_it_uses():
    source = """
        import sys, numbakernels as nk
        assert "numba" not in sys.modules
        import numpy as np
        nk.explain(nk.conv2d, np.ones((1, 8, 9, 9)), np.ones((8, 8, 3, 3)))
        print(*sys.modules)
    """
    modules = run_python(source).stdout
    assert "kernels.convolutions" in modules
    unused = "numbakernels._graph", "_algorithms.pool", "_algorithms.weight_grad", "numbakernels.compat"
    assert [name for name in unused if name in modules] == []


def test_every_kernel_is_in_the_table_of_its_family():
    assert [row for row in ALL_KERNELS if not any(row is each for each in kernels_for(row.operation))] == []


def test_a_block_that_imports_nothing_leaves_young_objects_young():
    with paused_collector():
        young = []
        with importing():
            pass
        assert any(each is young for each in gc.get_objects(0))


def test_a_fork_waits_for_another_threads_import():
    source = """
        import os, signal, threading, time, numbakernels as nk
        threading.Thread(target=lambda: nk.max_pool2d).start()
        time.sleep(0.05)
        if (child := os.fork()) == 0:
            signal.alarm(60)
            os._exit(not callable(nk.max_pool2d))
        print(os.waitpid(child, 0)[1])
    """
    assert run_python(source).stdout.strip() == "0"


@pytest.mark.long
@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("call()", "side by side"),
        (IN_A_DAEMON, "side by side"),
        ("import atexit; atexit.register(call)", "side by side" if sys.version_info < (3, 12) else "alone"),
        (NO_THREADS, "alone"),
    ],
    ids=["unguarded script", "daemon worker", "at exit", "no threads"],
)
def test_compiling_leaves_nothing_running(ending, expected, tmp_path):
    assert run_python(POOL + ending, NUMBAKERNELS_CACHE_DIR=tmp_path).stdout.strip() == expected
