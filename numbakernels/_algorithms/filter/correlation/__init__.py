"""Correlation with a long 1-D kernel, by direct sums whose order need not be SciPy's."""
