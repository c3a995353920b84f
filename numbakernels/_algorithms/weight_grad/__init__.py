"""The gradient of a convolution with respect to its weights: a product whose depth is the pixels."""
