"""The GPU backend. It lowers the host's Operations to kernels for Numba's CUDA target, and to cuBLAS products."""
