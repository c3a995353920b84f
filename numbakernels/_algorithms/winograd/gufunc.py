"""The generalised ufunc behind the public Winograd transforms."""

import functools
from collections.abc import Callable

import numba
import numpy as np

from ..._codegen import interrupts
from ..._codegen.numba_internals import compiler_lock


def _sandwich(left: np.ndarray, tile: np.ndarray, right: np.ndarray, result: np.ndarray) -> None:
    """`left @ tile @ right.T`, summed in float64."""
    for i in range(left.shape[0]):
        for j in range(right.shape[0]):
            total = 0.0
            for k in range(left.shape[1]):
                for m in range(right.shape[1]):
                    if left[i, k] and right[j, m]:
                        total += left[i, k] * right[j, m] * tile[k, m]
            result[i, j] = total


@functools.cache
def sandwich() -> Callable[..., np.ndarray]:
    """Built on first use and never cached on disk, where Numba's gufuncs are unsafe to share."""
    signatures = [f"void(f8[:, :], {kind}[:, :], f8[:, :], {kind}[:, :])" for kind in ("f4", "f8")]
    with interrupts.held(), compiler_lock:
        return numba.guvectorize(signatures, "(a,b),(b,c),(d,c)->(a,d)", target="cpu", fastmath=False)(_sandwich)
