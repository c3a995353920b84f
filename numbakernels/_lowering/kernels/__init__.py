"""The tables of the host's kernels. Each family of operations has its own, which is imported on first use."""
