"""Weights packed for the matrix product, which the dense convolutions share."""
