"""Operations for use inside your own `@njit` functions and `prange` loops.

They take the positional arguments of their namesakes, plus `out` and a constant `layout`, and run on
the calling thread. Called from Python, they are the ordinary functions.
"""

from collections.abc import Callable
from typing import Any

from numba.extending import overload as _overload

from ._api import conv as _conv
from ._api import patches as _patches
from ._api import pool as _pool
from ._backends.nopython.conv import conv2d_for as _conv2d_for
from ._backends.nopython.geometry import ALLOCATING as _OPTIONS
from ._backends.nopython.windows import avg_pool2d_for as _avg_pool2d_for
from ._backends.nopython.windows import im2col_for as _im2col_for
from ._backends.nopython.windows import max_pool2d_for as _max_pool2d_for

__all__ = ["avg_pool2d", "conv2d", "im2col", "max_pool2d"]


def _compilable(function: Callable[..., Any], implementation_for: Callable[..., Any]) -> Callable[..., Any]:
    _overload(function, jit_options=_OPTIONS, prefer_literal=True)(implementation_for)
    return function


conv2d = _compilable(_conv.conv2d, _conv2d_for)
max_pool2d = _compilable(_pool.max_pool2d, _max_pool2d_for)
avg_pool2d = _compilable(_pool.avg_pool2d, _avg_pool2d_for)
im2col = _compilable(_patches.im2col, _im2col_for)
