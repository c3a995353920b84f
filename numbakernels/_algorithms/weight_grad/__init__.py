"""The gradient of a convolution with respect to its weights, which is a matrix product that sums over the pixels."""
