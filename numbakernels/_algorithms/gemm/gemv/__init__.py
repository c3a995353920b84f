"""Layers of one pixel, as dot products with the weights where they lie."""
