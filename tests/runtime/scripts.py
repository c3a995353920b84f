"""Parts of the scripts that run in processes of their own."""

import importlib.metadata
import os
import sys

import pytest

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
NATIVE_THREADS = """
import os
def native_threads():
    return len(os.listdir("/proc/self/task"))
"""
has_tbb = any(importlib.metadata.distributions(name="tbb"))
forks = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
