"""Chooses the backend for a call's arrays: NumPy on the host, Dask, CUDA, or the tracer of a network.

A backend is a module with the functions `run`, `explain` and `own_copy`.
"""

import functools
import importlib
from typing import Any

from numpy import ndarray

from . import host
from .arrays import Traced, is_lazy, is_on_device


@functools.cache
def _imported(name: str) -> Any:
    return importlib.import_module(name, __package__)


def backend_for(x: Any, *others: Any) -> Any:
    """The type of `x` decides, unless any operand is traced. Dask and CUDA are imported only when first needed."""
    for operand in (x, *others):
        if isinstance(operand, Traced):
            return operand.backend
    if type(x) is ndarray:
        return host
    if is_lazy(x):
        return _imported(".dask")
    return _imported(".cuda.calls") if is_on_device(x) else host
