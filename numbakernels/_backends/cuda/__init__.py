"""The GPU path: the same problems and decisions as on the host, with kernels for Numba's CUDA target."""
