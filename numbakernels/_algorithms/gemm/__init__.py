"""Convolution as a matrix product: the kernels differ in how they find the patches and fill the vectors."""
