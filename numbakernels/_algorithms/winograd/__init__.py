"""Winograd convolution, which computes a *tile* of outputs with fewer multiplications than direct sums take.

The input under a tile and the filter are both transformed into *points*. Each point is a matrix product over the
channels, and the products are transformed back. A *guard* then estimates each tile's rounding error (`error.py`), and
the tiles that fail are *mended*: summed again directly.
"""
