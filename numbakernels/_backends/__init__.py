"""Picks the module that serves an array. Dask and CUDA are imported only when such an array arrives."""

import importlib
from types import SimpleNamespace
from typing import Any

import numpy as np

from .._lowering import convolution, patches, pooling
from .._operations.arrays import as_array, is_lazy, is_on_device, own_copy

HOST = SimpleNamespace(
    as_array=as_array,
    own_copy=own_copy,
    convolve=convolution.convolve,
    pool=pooling.pool,
    im2col=patches.im2col,
    col2im=patches.col2im,
)


def backend_for(x: Any) -> Any:
    """Each has the functions of `HOST`."""
    if type(x) is np.ndarray:
        return HOST
    if is_lazy(x):
        return importlib.import_module(".dask", __package__)
    return importlib.import_module(".cuda.calls", __package__) if is_on_device(x) else HOST
