"""Convolutions with one output pixel for each image, which are matrix-vector products."""
