"""Filters that are a sequence of sums, means, maxima or minima over windows, such as a Gaussian or a box filter.

A *pass* applies one window to the image, such as a Gaussian's along one axis. A *sweep* is one loop over the strip, and
a pass takes one or more of them. Several passes run on the same strip where that saves trips through memory.
"""
