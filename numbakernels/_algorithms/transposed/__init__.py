"""Transposed convolution, in terms of the plain one's algorithms."""
