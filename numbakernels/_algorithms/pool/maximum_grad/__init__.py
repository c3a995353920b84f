"""The gradient of a pool that picks one cell of each window."""
