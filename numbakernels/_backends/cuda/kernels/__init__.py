"""CUDA kernels. Each is built for one geometry, so its sizes are constants; only the batch is not."""
