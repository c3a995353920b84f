"""Pooling, unpooling and the gradients of pools."""
