"""Backends bind arrays to Programs. Each is a module with `run`, `explain` and `own_copy`."""

import importlib
from typing import Any

from . import host
from .arrays import is_lazy, is_on_device


def backend_for(x: Any) -> Any:
    """Dask and CUDA are imported only when such an array arrives."""
    if is_lazy(x):
        return importlib.import_module(".dask", __package__)
    return importlib.import_module(".cuda.calls", __package__) if is_on_device(x) else host
