"""Backends bind arrays to Programs. Each is a module with `run`, `explain` and `own_copy`."""

import importlib
from typing import Any

from numpy import ndarray

from . import host
from .arrays import Traced, is_lazy, is_on_device


def backend_for(x: Any, *others: Any) -> Any:
    """By `x`, unless any operand is traced. Dask and CUDA are imported only when such an array arrives."""
    for operand in (x, *others):
        if isinstance(operand, Traced):
            return operand.backend
    if type(x) is ndarray:
        return host
    if is_lazy(x):
        return importlib.import_module(".dask", __package__)
    return importlib.import_module(".cuda.calls", __package__) if is_on_device(x) else host
