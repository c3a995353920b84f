"""The kernels, by kind. Each has a `kernel.py`, which Numba compiles, and a `plan.py`, which `offer.py` describes.

A kernel copies a cache-sized block of the input, with its padding, into scratch memory. We call that copy a *strip*. It
computes there with no border cases, and then writes the results out.
"""
