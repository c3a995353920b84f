"""What a process looks like to other libraries after our calls."""

import importlib.util

import pytest

from ..support import run_python
from .scripts import FORK, LAYER, NATIVE_THREADS, USERS_FUNCTION, forks, has_tbb, linux

CALL = LAYER + "import numbakernels as nk\nassert right(nk.conv2d(x, weight))\n"
STARTED_LAYER = """
import numba
try:
    print(numba.threading_layer())
except ValueError:
    print(None)
"""
WITHOUT_TBB = "import sys\nsys.modules['numba.np.ufunc.tbbpool'] = None\n"
needs_torch = pytest.mark.skipif(not importlib.util.find_spec("torch"), reason="needs PyTorch")


def run(source, **environment):
    result = run_python(source, NUMBA_NUM_THREADS=2, **environment)
    assert not result.stderr
    return result.stdout.strip()


@linux
@pytest.mark.parametrize(
    ("before", "environment", "layer"),
    [
        ("", {}, "tbb" if has_tbb else "None"),
        (WITHOUT_TBB, {}, "None"),
        (WITHOUT_TBB, {"NUMBA_THREADING_LAYER": "threadsafe"}, "None"),
        (WITHOUT_TBB, {"NUMBA_THREADING_LAYER": "tbb"}, "None"),
        ("", {"NUMBA_THREADING_LAYER": "omp"}, "omp"),
        ("", {"NUMBA_THREADING_LAYER_PRIORITY": "omp tbb workqueue"}, "omp"),
        ("", {"NUMBA_THREADING_LAYER": "workqueue"}, "None"),
        (WITHOUT_TBB + USERS_FUNCTION + "users(9)", {}, "omp"),
    ],
    ids=["default", "no tbb", "threadsafe", "tbb is missing", "omp", "omp first", "workqueue", "already started"],
)
def test_openmp_is_the_users_to_start(before, environment, layer):
    assert run(before + CALL + STARTED_LAYER, **environment) == layer


def test_the_start_method_is_still_unset_and_numbas_thread_count_unchanged():
    source = """
import multiprocessing, numba
multiprocessing.set_start_method("spawn")
with nk.options(threads=2):
    assert right(nk.conv2d(x, weight))
assert numba.get_num_threads() == 3
"""
    run_python(CALL + source, NUMBA_NUM_THREADS=3)


@needs_torch
@pytest.mark.parametrize("layer", ["default", "omp"])
def test_pytorchs_thread_count_is_unchanged(layer):
    source = "import torch\ntorch.set_num_threads(1)\n" + CALL + "print(torch.get_num_threads())"
    assert run(source, NUMBA_THREADING_LAYER=layer) == "1"


@forks
@pytest.mark.parametrize("before", ["", WITHOUT_TBB], ids=["default", "no tbb"])
def test_a_forked_child_runs_its_own_parallel_code_whichever_threads_called(before):
    source = """
from concurrent.futures import ThreadPoolExecutor
with ThreadPoolExecutor(1) as pool:
    assert right(pool.submit(nk.conv2d, x, weight).result())
    assert right(nk.conv2d(x, weight))
    in_child(lambda: users(1000) == 500)
"""
    script = before + LAYER + USERS_FUNCTION + FORK + "import numbakernels as nk" + source
    assert not run(script, PYTHONWARNINGS="ignore::DeprecationWarning")


@forks
@needs_torch
def test_a_forked_child_runs_pytorch():
    source = "in_child(lambda: right(torch.conv2d(torch.from_numpy(x), torch.from_numpy(weight)).numpy()))"
    run_python("import torch\n" + CALL + FORK + source, NUMBA_NUM_THREADS=2)


@linux
@pytest.mark.parametrize(
    ("omp", "numbas", "count"), [("1", None, 1), ("1,4", None, 1), ("1", "2", 2), ("many", "2", 2)]
)
def test_omp_num_threads_holds_unless_numbas_is_set(omp, numbas, count, monkeypatch):
    monkeypatch.delenv("NUMBA_NUM_THREADS", raising=False)
    environment = {"OMP_NUM_THREADS": omp, "OPENBLAS_NUM_THREADS": 1} | (
        {"NUMBA_NUM_THREADS": numbas} if numbas else {}
    )
    source = CALL + NATIVE_THREADS + "print(nk.info()['threads'], native_threads())"
    assert run_python(source, **environment).stdout.split() == [str(count)] * 2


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
