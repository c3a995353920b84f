"""Convolution as a matrix product (GEMM). The kernels differ in how they find the patches and fill the vectors.

K is the number of products in one sum. To *pack* the weights is to copy them into the order that the product reads.
"""
