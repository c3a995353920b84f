"""The GPU backend. It lowers the host's Operations to kernels for Numba's CUDA target, and to cuBLAS products."""

from . import device as device  # first, since it is what names a missing extra
