"""The kernels, by kind. Each has a `kernel.py`, which Numba compiles, and a `plan.py`, which `offer.py` describes.

A kernel copies a cache-sized block of the input, with its padding, into scratch memory that is its worker's own. The
copy is called a *strip*, and making it is *gathering*. The kernel computes there with no border cases, and then writes
the results out, which is *scattering*. An image is *planar* if its channels come first, as in NCHW.
"""
